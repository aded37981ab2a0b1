"""What the wrappers for Flower's two strategy APIs have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from cohortd.adapters.roster import AskNodes, Describe, Roster
from cohortd.adapters.rounds import Rounds
from cohortd.answers import Cohort
from cohortd.client import Job
from cohortd.errors import InvalidRequest

_LEASE_OPTIONS = ("exclusive", "lease_seconds", "keep_alive")


class StrategyWrapper:
    _configure_hook: ClassVar[str]

    def __init__(
        self,
        strategy: Any,
        job: Job,
        *,
        describe: Describe | AskNodes | None = None,
        evaluation: Job | None = None,
        metric_keys: Mapping[str, str] | None = None,
        wait_seconds: float | None = None,
        **options: Any,
    ) -> None:
        """`job` picks the nodes that `strategy` trains on. `options` go to each `job.select`.

        `describe` supplies stable ids and resource reports. `metric_keys` names the metric that holds a
        result column, as in `{"loss": "ce"}`. With too few clients a round waits, for ever or until
        `wait_seconds` have passed and `NotEnoughClients` is raised.

        Evaluation is left to the strategy, unless a second job is given as `evaluation`. That job then
        selects and leases the evaluating nodes, and is told no results.
        """
        self.strategy = strategy
        if not hasattr(strategy, self._configure_hook):
            raise InvalidRequest(
                f"{type(strategy).__name__} has no {self._configure_hook}: use cohortd.adapters.flower for a "
                "strategy from flwr.serverapp, and cohortd.adapters.flower_legacy for one from flwr.server"
            )
        roster = Roster(describe)
        self._training = Rounds(job, roster, options, wait_seconds, metric_keys)
        leases = {name: options[name] for name in _LEASE_OPTIONS if name in options}
        self._evaluation = Rounds(evaluation, roster, leases, wait_seconds) if evaluation else None
        if evaluation and (evaluation.population, evaluation.name) == (job.population, job.name):
            raise InvalidRequest(f"evaluation would count as training in {job.name!r}: give it another name")

    @property
    def cohort(self) -> Cohort | None:
        """The latest training cohort, in stable ids."""
        return self._training.latest

    @property
    def options(self) -> dict[str, Any]:
        """The options of `select`. They may be changed between rounds."""
        return self._training.options

    def close(self) -> None:
        """Free the clients of a round that is still open, blaming none."""
        self._training.cancel()
        if self._evaluation:
            self._evaluation.cancel()

    def __getattr__(self, name: str) -> Any:
        if name == "strategy":  # not set yet, as while being copied
            raise AttributeError(name)
        return getattr(self.strategy, name)

    def _layers(self) -> Iterator[Any]:
        """The strategy and those within it: Flower's own wrappers keep theirs as `strategy` too."""
        layer = self.strategy
        while hasattr(layer, "configure_evaluate"):
            yield layer
            layer = getattr(layer, "strategy", None)

    def _setting(self, name: str, default: Any) -> Any:
        return next((getattr(layer, name) for layer in self._layers() if hasattr(layer, name)), default)

    def _privacy_minimum(self) -> int:
        """Flower's privacy wrappers size their noise for so many clients. Fewer would get too little."""
        return int(self._setting("num_sampled_clients", 0))

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise
