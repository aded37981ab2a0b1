"""A job's rounds as a framework runs them: wait for a cohort that keeps its promises, and open a round."""

import dataclasses
import math
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from cohortd.adapters import log, sizing
from cohortd.adapters.assumptions import Assumptions
from cohortd.adapters.metrics import MetricReader, Reply
from cohortd.adapters.open_round import OpenCohort, OpenRound
from cohortd.adapters.outbox import Outbox
from cohortd.adapters.queueing import LookAgain, Queueing, reachable
from cohortd.adapters.roster import Node, NodeLink, Roster
from cohortd.adapters.sizing import WantedSize
from cohortd.answers import Cohort
from cohortd.client import Job
from cohortd.columns import ClientId, Outcome, label_text
from cohortd.errors import InvalidRequest, NotEnoughClients, RoundClosed, Unavailable
from cohortd.fallback import SELF_SIZING
from cohortd.inputs import Candidates, Results

STRAGGLER_SECONDS = 3600.0
LEASE_OPTIONS = ("exclusive", "lease_seconds", "keep_alive")
_LONGEST_PAUSE = 1.0
_HOPELESS_SECONDS = 60.0
_SHORTEST_DEADLINE = 1.0  # a shorter one would cut clients off for the framework's own jitter
# Reasons for exclusion that neither time nor a rival's end removes.
_LASTING = ("banned", "blocked", "not_listed", "at_cap", "too_soon", "attribute:", "few_samples", "no_data")


def check_seconds(**limits: float | None) -> None:
    for name, seconds in limits.items():
        if seconds is not None and not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
            raise InvalidRequest(f"{name} is {seconds!r}: give a number of seconds, 0 or more")


class Rounds:
    """One framework round at a time. That may be several cohorts, if its strategy samples more than once.

    Without `metrics` the rounds are for evaluation: they lease their nodes, and report no results.
    """

    def __init__(
        self,
        job: Job,
        roster: Roster,
        options: Mapping[str, Any],
        *,
        metrics: MetricReader | None,
        assumed: Assumptions,
        outbox: Outbox,
        wait_seconds: float | None,
        straggler_seconds: float,
        deadline: bool = False,
    ) -> None:
        if not isinstance(job, Job):
            raise InvalidRequest(f"job is {job!r}: give a handle from cohortd.Client(...).job(name)")
        sizing.check_names(options)
        sizing.check_kept(assumed, job.strategy, options)
        check_seconds(wait_seconds=wait_seconds, straggler_seconds=straggler_seconds)
        self.job, self.options, self.assumed = job, dict(options), assumed
        self.latest: Cohort | None = None
        self._roster, self._metrics, self._outbox = roster, metrics, outbox
        self._wait_seconds, self._straggler_seconds = wait_seconds, straggler_seconds
        self.deadline = deadline
        self._ended: list[OpenRound] = []
        self._told: set[str] = set()
        self.current = self._new_round()

    @property
    def stragglers(self) -> set[Node]:
        self._ended = [round_ for round_ in self._ended if round_.training]
        return {node for round_ in self._ended for node in round_.training}

    @property
    def is_steered(self) -> bool:
        """Whether the user has said how to choose, or how many."""
        return bool(self.job.strategy) or any(self.options.get(name) for name in sizing.SIZES)

    def select(self, link: NodeLink, wanted: WantedSize) -> list[Node]:
        """The nodes to invite, backups included. Waits while too few are connected, eligible or free."""
        options = {name: value for name, value in self.options.items() if value is not None}
        sizing.check_kept(self.assumed, self.job.strategy, options)
        if not self.assumed.allows_plan and options.pop("work", None):
            self._tell_once(
                "work is not applied: the strategy's guarantees assume that all clients train alike"
            )
        return self._waiting(link, partial(self._select_now, link, wanted, options))

    def lease(self, link: NodeLink, nodes: Collection[Node], wait: bool) -> list[Node]:
        """Those of the strategy's own choice that are eligible and free. `wait` waits for a rival's."""
        others = set(nodes) - self.current.members.keys()

        def attempt() -> list[Node]:
            candidates, node_of, _ = self._look(dataclasses.replace(link, among=others), link.connected())
            if not len(candidates):
                return []
            options = {
                name: value
                for name, value in self.options.items()
                if name not in (*sizing.SIZES, "min_count", "quorum", "backups", "work")
            } | {"count": len(candidates), "min_count": 0}
            return self._open(link, candidates, node_of, options, whole=len(candidates) if wait else 0)

        return self._waiting(link, attempt) if others else []

    def keep_only(self, invited: Collection[Node]) -> None:
        """Frees the members that the framework's strategy chose not to invite."""
        if strangers := set(invited) - self.current.members.keys():
            raise InvalidRequest(
                f"the strategy addressed node {min(strangers)}, which cohortd did not select: "
                "have it sample each round's nodes from the grid or client manager that it is given"
            )
        if not invited:
            self.end()
        elif len(invited) < (least := self.assumed.min_results):
            raise InvalidRequest(
                f"the strategy invited {len(invited)} node(s), but {self.assumed.needed_by} needs {least}"
            )
        elif unused := self.current.members.keys() - invited:
            self._tell_once(
                "the strategy left out %d selected node(s), which still count as selected: "
                "give count=%d to select no more than it uses",
                len(unused),
                len(invited),
            )
            self.current.release(unused)

    def size_factors(self) -> dict[Node, float]:
        """If the draw favoured some, what to multiply sizes by so that a weighted mean is unbiased."""
        chances: dict[Node, float] = {}
        for part in self.current.parts:
            exact = part.cohort.inclusion_probability or []
            if len(set(exact)) > 1:
                by_id = dict(zip(part.cohort.primary, exact, strict=True))
                chances |= {node: by_id[id_] for node, id_ in part.ids.items()}
        typical = sum(chances.values()) / max(len(chances), 1)  # keeps the sizes near their own scale
        return {node: typical / chance for node, chance in chances.items()}

    def resizer(self) -> Callable[[Node, float], float] | None:
        """From the size that a node reports, the one to weigh it by. None if that is the same for all.

        A sample with a margin of error keeps it only under its own weights, so those replace the sizes.
        """
        factors, weights = self.size_factors(), dict[Node, float]()
        for part in self.current.parts:
            if part.cohort.weights and part.cohort.margin_of_error is not None:
                by_id = dict(zip(part.cohort.primary, part.cohort.weights, strict=True))
                weights |= {node: by_id[id_] for node, id_ in part.ids.items()}
        if not (factors or weights):
            return None
        return lambda node, size: weights.get(node, size * factors.get(node, 1))

    def may_aggregate(self, results: int) -> bool:
        least = self.assumed.min_results
        if results >= least or self.assumed.accounted:
            return True
        log.warning(
            "the round is skipped: it has %d result(s), but %s needs %d. Invite more clients than that",
            results,
            self.assumed.needed_by,
            least,
        )
        return False

    def end(self, silent: Outcome = Outcome.CANCELLED) -> None:
        """Ends the round, if there is one. Its stragglers stay leased."""
        ended, self.current = self.current, self._new_round()
        ended.end(silent)
        self._ended = [round_ for round_ in (*self._ended, ended) if round_.training]

    def free_stragglers(self) -> None:
        """For when the framework has stopped their training."""
        for round_ in self._ended:
            round_.give_up(Outcome.CANCELLED)

    def part(self) -> None:
        """For the end of a run, before its connection closes: waits a while for the last reports."""
        self._outbox.flush(self._outbox.parting_seconds)

    def _new_round(self) -> OpenRound:
        return OpenRound(self._report, self._straggler_seconds)

    def _waiting(self, link: NodeLink, attempt: Callable[[], list[Node]]) -> list[Node]:
        """The service's queue waits for rivals. This loop waits for nodes to connect or become eligible."""
        self._queueing = queueing = Queueing(self.job.name, link, self._wait_seconds)
        delay, told_at = 0.05, time.monotonic()
        while True:
            try:
                return attempt()
            except LookAgain:
                self._roster.expire_soon()
                continue
            except (NotEnoughClients, _Behind) as error:
                if queueing.out_of_time:
                    raise
                stragglers = len(self.stragglers)
                reason = f"{error}; {stragglers} still training for an earlier round" if stragglers else error
                if queueing.tell(str(reason)):
                    told_at = time.monotonic()
                if not stragglers and time.monotonic() - told_at > _HOPELESS_SECONDS:
                    self._refuse_if_lasting(error)
            self._roster.expire_soon()
            link.pause(delay)
            delay = min(2 * delay, _LONGEST_PAUSE)

    def _refuse_if_lasting(self, error: Exception) -> None:
        excluded = getattr(error, "excluded", {})
        if self._wait_seconds is None and excluded and all(why.startswith(_LASTING) for why in excluded):
            raise NotEnoughClients(
                f"{error}, and waiting will not change that: loosen the constraints or filters, "
                "lower min_count, or give wait_seconds to wait for new clients",
                excluded,
            ) from None

    def _select_now(self, link: NodeLink, wanted: WantedSize, options: dict[str, Any]) -> list[Node]:
        nodes = link.connected()
        if len(nodes) < (needed := max(1, wanted.connected)):
            raise NotEnoughClients(f"{len(nodes)} of {needed} needed are connected")
        candidates, node_of, listed = self._look(link, nodes)
        if not len(candidates):
            raise NotEnoughClients(f"0 of {listed} connected are free")
        if self.job.strategy in SELF_SIZING:
            return self._open(link, candidates, node_of, options)
        chosen = sizing.sized(wanted, self.assumed, options, listed)
        if "concurrency" in options:
            places = options["concurrency"] - len(self.stragglers)
            if places < (needed := min(chosen["min_count"], options["concurrency"])):
                raise NotEnoughClients(f"{max(places, 0)} of {needed} needed places are free")
        whole = 0
        if self.assumed.whole and not options.keys() & {"min_count", "quorum"}:
            whole = chosen.get("count") or int(chosen.get("fraction", 0) * len(candidates))
        members = self._open(link, candidates, node_of, chosen, whole)
        if self._metrics and len(members) == listed and not self.current.has_spares:
            self._tell_once(
                "all %d connected clients train, so cohortd has nothing to choose: give count, or lower "
                "fraction_train, fraction_fit or num_clients",
                listed,
            )
        return members

    def _look(
        self, link: NodeLink, nodes: list[Node]
    ) -> tuple[Candidates, Mapping[ClientId, Node] | None, int]:
        stragglers = self.stragglers
        # Until its report is in, the service takes a client for busy. A local draw need not wait for that.
        if not self._outbox.flush() and not self.job.fallback:
            raise _Behind("cohortd has yet to take the last round's report")
        return self._roster.look(link, nodes, busy=stragglers | self.current.members.keys())

    def _open(
        self,
        link: NodeLink,
        candidates: Candidates,
        node_of: Mapping[ClientId, Node] | None,
        options: Mapping[str, Any],
        whole: int = 0,
    ) -> list[Node]:
        """Opens a cohort. It has `whole` members, or as many as it would have if no rival held any."""
        # Backups train too, so they are there only if the user asks.
        options = {"backups": 0, **options, "overlap": True}
        try:
            least = {"min_count": whole} if whole > options.get("min_count", 0) else {}
            cohort = self._ask_service(link, candidates, options | least)
        except NotEnoughClients as error:
            most = reachable(len(candidates), error.excluded)
            if not least or most >= whole:
                raise
            return self._open(link, candidates, node_of, options, most)
        for warning in cohort.warnings:
            log.warning("%s", warning)
        ids = {id_ if node_of is None else node_of[id_]: id_ for id_ in cohort.primary + cohort.backup}
        quorum = options.get("quorum") or len(cohort.primary)
        self.latest, self.current.connected = cohort, link.connected
        part = OpenCohort(cohort, ids, quorum, self._required(ids, options))
        may_cut = cohort.deadline_seconds or self._is_first_trial(cohort, len(candidates), options)
        if may_cut and self._keeps_deadline(cohort) and "quorum" not in options:
            # Half are waited for in any case, lest a round that slows everyone down rest on very few.
            share = max(self.assumed.min_share, 0.5)
            part.deadline_seconds = max(cohort.deadline_seconds or math.inf, _SHORTEST_DEADLINE)
            part.dispensable = max(0, quorum - max(options.get("min_count", 1), math.ceil(share * quorum)))
        self.current.add(part)
        favours_size = self.job.strategy == "data_weighted" and not cohort.fallback
        if favours_size and (cohort.backup or cohort.inclusion_probability is None):
            raise InvalidRequest(
                "'data_weighted' would count each client's size twice: the weights can be corrected only "
                "with no backups, bandwidth budget, groups, or required or preferred clients"
            )
        return list(ids)

    def _is_first_trial(self, cohort: Cohort, candidates: int, options: Mapping[str, Any]) -> bool:
        """The default strategy tries unknown clients without waiting for the slower half of them.

        The service cannot say how long that is before it has timed any, so the first round has to find out.
        """
        constrained = self.job.constraints or options.get("constraints")
        has_choice = 2 * len(cohort.primary) <= candidates and "concurrency" not in options
        return self.job.strategy in (None, "adaptive") and has_choice and not (constrained or cohort.fallback)

    def _keeps_deadline(self, cohort: Cohort) -> bool:
        """Clients that time themselves leave out the way there and back, and so would the deadline."""
        self_timed = self._metrics is None or self._metrics.self_timed
        exact = cohort.inclusion_probability is not None
        return self.deadline and self.assumed.allows_plan and not (exact or self_timed)

    def _ask_service(self, link: NodeLink, candidates: Candidates, options: Mapping[str, Any]) -> Cohort:
        """A service that has answered before is waited for. The request id keeps that to one cohort."""
        job, queueing = self._selecting_job(), self._queueing
        while True:
            try:
                waiting = queueing.options(len(candidates), options)
                return job.select(candidates, request_id=queueing.request_id, **options, **waiting)
            except RoundClosed:
                queueing.renew_request_id()
            except Unavailable as outage:
                if not (self.latest or self._outbox.has_delivered) or queueing.out_of_time:
                    raise
                log.warning("job %r is waiting for the service: %s", job.name, outage)
                link.pause(_LONGEST_PAUSE)

    def _selecting_job(self) -> Job:
        """The default strategy follows what clients report. Where that would do harm, the draw is uniform."""
        if self.job.strategy or (self._metrics and not self.assumed.distrust):
            return self.job
        if self._metrics:
            self._tell_once(
                "job %r draws uniformly, since %s: name a strategy to choose otherwise",
                self.job.name,
                self.assumed.distrust,
            )
        return dataclasses.replace(self.job, strategy="uniform")

    def _required(self, ids: Mapping[Node, ClientId], options: Mapping[str, Any]) -> set[Node]:
        given = filter(None, (self.job.constraints, options.get("constraints")))
        names = {label_text(id_) for constraints in given for id_ in constraints.required}
        return {node for node, id_ in ids.items() if label_text(id_) in names} if names else set()

    def _report(self, cohort: Cohort, replies: Mapping[ClientId, Reply], final: bool) -> None:
        if self._metrics is None:
            replies = dict.fromkeys(replies, Reply(Outcome.CANCELLED))
        nothing_ran = len(replies) == len(cohort.primary) + len(cohort.backup) and all(
            reply == Reply(Outcome.CANCELLED) for reply in replies.values()
        )
        withhold = self.assumed.private and not self.job.strategy
        results = None if nothing_ran else (self._metrics or MetricReader(None)).results(replies, withhold)
        self._post(cohort, results, final)

    def _post(self, cohort: Cohort, results: Results | None, final: bool) -> None:
        self._outbox.post(self.job, cohort, results, final)

    def _tell_once(self, message: str, *args: object) -> None:
        if message not in self._told:
            self._told.add(message)
            log.warning(message, *args)


class _Behind(Unavailable):
    """Reports are still on their way to the service."""
