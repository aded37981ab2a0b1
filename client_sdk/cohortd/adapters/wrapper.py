"""What the wrappers for Flower's two strategy APIs have in common."""

import inspect
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

from cohortd.adapters import assumptions
from cohortd.adapters.assumptions import Assumptions
from cohortd.adapters.metrics import MetricReader
from cohortd.adapters.outbox import Outbox
from cohortd.adapters.roster import AskNodes, Describe, Node, Roster
from cohortd.adapters.rounds import LEASE_OPTIONS, STRAGGLER_SECONDS, Rounds
from cohortd.adapters.shadow import ShadowRounds
from cohortd.answers import Cohort
from cohortd.client import Job
from cohortd.errors import InvalidRequest

_CALLERS_SEARCHED = 16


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
        straggler_seconds: float = STRAGGLER_SECONDS,
        deadline: bool | None = None,
        private: bool = False,
        shadow: bool = False,
        **options: Any,
    ) -> None:
        """`job` picks the nodes that `strategy` trains on. `options` go to each `job.select`.

        `describe` supplies stable ids and resource reports. `metric_keys` names the metric that holds a
        result column, as in `{"loss": "ce"}`. With too few clients a round waits, for ever or until
        `wait_seconds` have passed and `NotEnoughClients` is raised. A node that is still training when its
        round ends stays leased for at most `straggler_seconds` more. With `deadline`, a round ends at the
        cohort's `deadline_seconds`, which is the default except in Flower's simulation. `private` declares
        differential privacy that the server cannot see, such as noise that clients add.

        Evaluation is left to the strategy, unless a second job is given as `evaluation`. That job then
        selects and leases the evaluating nodes, and is told no results. Under the strategy `representative`
        it also sets how many evaluate, and its weights replace their sizes in the aggregate.

        With `shadow`, the strategy samples and waits as it would unwrapped, and the job only observes.
        """
        self.strategy, self._private, self._deadline = strategy, private, deadline
        self._has_begun = False
        if not hasattr(strategy, self._configure_hook):
            raise InvalidRequest(
                f"{type(strategy).__name__} has no {self._configure_hook}: use cohortd.adapters.flower for a "
                "strategy from flwr.serverapp, and cohortd.adapters.flower_legacy for one from flwr.server"
            )
        hints = {
            "num_samples": self._setting("weighted_by_key", ""),
            "loss": self._setting("train_loss_key", ""),
        }
        self._metrics, roster = MetricReader(metric_keys, hints), Roster(describe)
        rounds = partial(
            ShadowRounds if shadow else Rounds,
            outbox=Outbox(),
            wait_seconds=wait_seconds,
            straggler_seconds=straggler_seconds,
        )
        assumed = assumptions.of_flower(self._layers(), private)
        self._training = rounds(
            job, roster, options, metrics=self._metrics, assumed=assumed, deadline=deadline is not False
        )
        self._evaluation = None
        if evaluation and not shadow:
            leases = {name: options[name] for name in LEASE_OPTIONS if name in options}
            self._evaluation = rounds(evaluation, roster, leases, metrics=None, assumed=Assumptions())
            if (evaluation.population, evaluation.name) == (job.population, job.name):
                raise InvalidRequest(
                    f"evaluation would count as training in {job.name!r}: give it another name"
                )

    @property
    def cohort(self) -> Cohort | None:
        """The latest training cohort, in stable ids."""
        return self._training.latest

    @property
    def options(self) -> dict[str, Any]:
        """The options of `select`. They may be changed between rounds."""
        return self._training.options

    def close(self) -> None:
        """End a round that is still open, blaming nobody. Nodes that are still training stay leased."""
        self._training.end()
        if self._evaluation:
            self._evaluation.end()

    def __getattr__(self, name: str) -> Any:
        if name == "strategy":  # not set yet, as while being copied
            raise AttributeError(name)
        return getattr(self.strategy, name)

    def _layers(self) -> list[Any]:
        return assumptions.layers(self.strategy, without=self)

    def _setting(self, name: str, default: Any) -> Any:
        return next((getattr(layer, name) for layer in self._layers() if hasattr(layer, name)), default)

    def _stragglers(self) -> set[Node]:
        return self._training.stragglers | (self._evaluation.stragglers if self._evaluation else set())

    def _read_assumptions(self) -> None:
        """A workflow or an outer wrapper holds this one, and can be found only among its callers."""
        layers, callers = self._layers(), _callers()
        for caller in callers:
            is_outer = assumptions.is_strategy(caller) and not any(caller is own for own in (self, *layers))
            if is_outer and any(layer is self for layer in assumptions.layers(caller)):
                needs = assumptions.of_flower(assumptions.layers(caller, without=self))
                if not (needs.allows_plan or isinstance(self._training, ShadowRounds)):
                    raise InvalidRequest(
                        f"{type(caller).__name__} wraps CohortdStrategy, which then cannot keep its "
                        "guarantees: make CohortdStrategy the outermost wrapper"
                    )
        workflows = filter(assumptions.is_secure_aggregation, callers)
        self._training.assumed = assumptions.of_flower([*layers, *workflows], self._private)

    @contextmanager
    def _new_round(self, training: bool) -> Iterator[None]:
        self.close()  # a custom loop or secure aggregation can give a round up without aggregating
        try:
            if training:
                self._read_assumptions()
                if not self._has_begun and _in_simulation():
                    # The first round waits for Ray to start. Nodes then queue for its workers, so a late one
                    # is mostly the last in line, and to cut it off would lose its update and save no time.
                    self._training.current.timed, self._training.deadline = False, bool(self._deadline)
                self._has_begun = True
            yield
        except BaseException:
            self.close()
            raise


def _in_simulation() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return any(module.startswith("flwr.simulation.") for module in modules)


def _callers() -> list[Any]:
    """The objects whose methods are running nearest above this call."""
    frame, found = inspect.currentframe(), []
    for _ in range(_CALLERS_SEARCHED):
        if not (frame := frame and frame.f_back):
            break
        if frame.f_code.co_varnames[:1] == ("self",):
            found.append(frame.f_locals.get("self"))
    return found


@contextmanager
def overridden(target: Any, values: Mapping[str, Any]) -> Iterator[None]:
    """Shadows those of the attributes that `target` has, for a while."""
    own = vars(target)
    values = {name: value for name, value in values.items() if hasattr(target, name)}
    before = {name: own[name] for name in values if name in own}
    own.update(values)
    try:
        yield
    finally:
        for name in values:
            del own[name]
        own.update(before)
