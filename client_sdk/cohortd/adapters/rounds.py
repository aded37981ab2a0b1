"""A job's rounds as a framework runs them: wait for a cohort, then report it or let it go."""

import inspect
import random
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from cohortd.adapters.roster import Ask, Node, Roster, log
from cohortd.answers import Cohort
from cohortd.client import Job
from cohortd.columns import ClientId, Outcome, unknown_name
from cohortd.errors import CohortdError, InvalidRequest, NotEnoughClients
from cohortd.inputs import Results

_METRIC_NAMES = {
    "loss": ("train_loss", "loss"),
    "num_samples": ("num-examples", "num_examples", "num_samples"),
    "duration_seconds": ("duration_seconds",),
    "reward": (),
}
_SIZE_OPTIONS = {"count", "fraction", "concurrency"}
_REFUSED_OPTIONS = {"request_id": "each round needs its own", "dry_run": "the cohort would train unleased"}
_LONGEST_PAUSE = 1.0


@dataclass(frozen=True, kw_only=True)
class Demand:
    """The cohort that the framework's own settings ask for: the largest of the three sizes."""

    count: int = 0
    fraction: float = 0.0
    minimum: int = 1
    """The fewest clients worth a round."""
    connected: int = 1
    """How many nodes must be connected, free or not, before a round starts."""


@dataclass(frozen=True)
class Reply:
    outcome: Outcome
    seconds: float | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)


def check_settings(options: Mapping[str, Any], metric_keys: Mapping[str, str] | None) -> None:
    """Refuses a mistake when the adapter is made, rather than after the wait for nodes."""
    known = list(inspect.signature(Job.select).parameters)[2:]
    for name in options:
        if name in _REFUSED_OPTIONS:
            raise InvalidRequest(f"an adapter takes no {name}: {_REFUSED_OPTIONS[name]}")
        if name not in known:
            raise unknown_name("option", name, set(known) - _REFUSED_OPTIONS.keys())
    for name in metric_keys or ():
        if name not in _METRIC_NAMES:
            raise unknown_name("result column", name, _METRIC_NAMES)


class Rounds:
    """One framework round at a time. That may be several cohorts, if its strategy samples more than once."""

    def __init__(
        self,
        job: Job,
        roster: Roster,
        options: Mapping[str, Any],
        wait_seconds: float | None = None,
        metric_keys: Mapping[str, str] | None = None,
    ) -> None:
        check_settings(options, metric_keys)
        if not isinstance(job, Job):
            raise InvalidRequest(f"job is {job!r}: give a handle from cohortd.Client(...).job(name)")
        self.job, self.options = job, dict(options)
        self.latest: Cohort | None = None
        self._roster, self._wait_seconds = roster, wait_seconds
        self._metric_names = _METRIC_NAMES | {name: (key,) for name, key in (metric_keys or {}).items()}
        self._open: list[tuple[Cohort, dict[Node, ClientId]]] = []

    def select(
        self,
        connected: Callable[[], list[Node]],
        demand: Demand,
        ask: Ask | None = None,
        pause: Callable[[float], None] = time.sleep,
    ) -> list[Node]:
        """The nodes to invite, backups included. Waits while too few are connected, eligible or free."""
        started, delay, told = time.monotonic(), 0.05, ""
        while True:
            try:
                return self._select_now(connected(), demand, ask)
            except NotEnoughClients as error:
                if self._wait_seconds is not None and time.monotonic() - started >= self._wait_seconds:
                    raise
                if str(error) != told:
                    told = str(error)
                    log.warning("job %r is waiting for clients: %s", self.job.name, told)
            pause(delay * random.uniform(0.5, 1))  # uneven, so that runs that wait together take turns
            delay = min(2 * delay, _LONGEST_PAUSE)

    def _select_now(self, nodes: list[Node], demand: Demand, ask: Ask | None) -> list[Node]:
        if len(nodes) < (needed := max(1, demand.connected)):
            raise NotEnoughClients(f"{len(nodes)} of {needed} needed are connected")
        candidates, node_of = self._roster.look(nodes, ask)
        options = self._sized(demand, len(candidates)) | self.options
        if self._open:
            options["overlap"] = True
        self.latest = cohort = self.job.select(candidates, **options)
        for warning in cohort.warnings:
            log.warning("%s", warning)
        members = {id_ if node_of is None else node_of[id_]: id_ for id_ in cohort.primary + cohort.backup}
        if cohort.round_id or cohort.fallback:
            self._open.append((cohort, members))
        return list(members)

    def _sized(self, demand: Demand, listed: int) -> dict[str, Any]:
        """Defaults for `select`. Backups train too, so they are there only if the user asks."""
        given = {name for name in _SIZE_OPTIONS if self.options.get(name) is not None}
        if given - {"count"} or self.job.strategy == "poisson":  # which draws its own size
            return {"backups": 0}
        asked = max(1, demand.count, demand.minimum, int(listed * demand.fraction))
        count = self.options["count"] if given else max(asked, self.options.get("min_count", 0))
        return {"backups": 0, "count": count, "min_count": max(1, min(demand.minimum, count))}

    def keep_only(self, invited: Collection[Node]) -> None:
        """Frees the members that the framework's strategy chose not to invite."""
        leased = {node for _, members in self._open for node in members}
        if strangers := set(invited) - leased:
            raise InvalidRequest(
                f"the strategy addressed node {min(strangers)}, which cohortd did not select: "
                "have it sample each round's nodes from the grid or client manager that it is given"
            )
        if not invited:
            self.cancel()
        for cohort, members in self._open:
            if unused := [members.pop(node) for node in members.keys() - invited]:
                log.warning(
                    "the strategy left out %d selected node(s), which still count as selected: "
                    "give count=%d to select no more than it uses",
                    len(unused),
                    len(invited),
                )
                self._send(cohort, Results(unused, outcome=Outcome.CANCELLED), final=False)

    def report(self, replies: Mapping[Node, Reply], silent: Reply) -> None:
        """Ends the round. `silent` stands for each member that is not in `replies`."""
        while self._open:
            cohort, members = self._open.pop()
            results = self._results({id_: replies.get(node, silent) for node, id_ in members.items()})
            if not self._send(cohort, results, final=True):
                self._release(cohort)

    def cancel(self) -> None:
        """Ends the round, if there is one, and blames nobody."""
        while self._open:
            self._release(self._open.pop()[0])

    def _results(self, replies: Mapping[ClientId, Reply]) -> Results:
        columns: dict[str, Any] = {}
        for name, keys in self._metric_names.items():
            values = [_number(reply.metrics, keys) for reply in replies.values()]
            if name == "duration_seconds":
                values = [
                    reply.seconds if own is None else own
                    for own, reply in zip(values, replies.values(), strict=True)
                ]
            if any(value is not None for value in values):
                columns[name] = values
        return Results(list(replies), outcome=[reply.outcome for reply in replies.values()], **columns)

    def _send(self, cohort: Cohort, results: Results, final: bool) -> bool:
        """A round's training is worth more than its statistics, so a failure here is only logged."""
        try:
            receipt = self.job.report(cohort, results, final=final)
        except CohortdError as error:
            log.warning("could not report round %s: %s", cohort.round_id, error)
            return False
        for warning in receipt.warnings:
            log.warning("%s", warning)
        return True

    def _release(self, cohort: Cohort) -> None:
        try:
            self.job.cancel(cohort)
        except CohortdError as error:
            log.warning("round %s is left for its lease to run out: %s", cohort.round_id, error)


def _number(metrics: Mapping[str, Any], keys: tuple[str, ...]) -> float | None:
    for key in keys:
        try:
            return float(metrics[key])
        except (KeyError, TypeError, ValueError, OverflowError):
            continue
    return None
