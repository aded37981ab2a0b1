"""One round of a framework, from its selection until the last of its clients is free."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from cohortd.adapters import log
from cohortd.adapters.metrics import Reply
from cohortd.adapters.roster import Node
from cohortd.answers import Cohort
from cohortd.columns import ClientId, Outcome

WORK_KEY = "work"
"""Under which a client finds its multiple of the usual local training."""

_MARGIN = 1.1
_POLLING_SECONDS = 4.0  # Flower's nodes may start a task this far apart

Report = Callable[[Cohort, Mapping[ClientId, Reply], bool], None]
"""Hands in some of a cohort's replies, and says whether they are its last."""


def pause_after(seconds: float) -> float:
    """How long to wait before looking again for what has already taken so many seconds."""
    return min(max(0.05, seconds / 20), 3.0)


@dataclass
class OpenCohort:
    """A cohort, by the nodes of its members that have yet to be reported."""

    cohort: Cohort
    ids: dict[Node, ClientId]
    missing: int
    """How many more must complete for its quorum."""
    required: set[Node] = field(default_factory=set)
    """Those that the quorum still waits for in any case."""
    deadline_seconds: float = math.inf
    """If there is none though some are dispensable, it is set once the others have completed."""
    dispensable: int = 0
    """How many of the quorum the round can do without, once they are past the deadline."""

    def completed(self, node: Node, seconds: float) -> None:
        self.missing -= 1
        self.required.discard(node)
        if self.missing == self.dispensable > 0 and self.deadline_seconds == math.inf:
            self.deadline_seconds = max(_MARGIN * seconds, seconds + _POLLING_SECONDS)


class OpenRound:
    """Hears of tasks and replies from any thread. A node that is still training at the end is a straggler.

    A straggler stays leased until it answers, leaves, or `straggler_seconds` have passed.
    """

    def __init__(self, report: Report, straggler_seconds: float, observed: bool = False) -> None:
        self.observed = observed
        """Whether the framework alone decides when to stop waiting."""
        self.straggler_seconds = straggler_seconds
        self.changed = threading.Condition()
        self.ended = False
        self.timed = True
        """Whether the times that are measured here say anything of the clients."""
        self.has_spares = False
        """Whether the quorum is fewer than those invited."""
        self.members: dict[Node, OpenCohort] = {}
        self.connected: Callable[[], Iterable[Node]] = self.members.keys
        self.poll: Callable[[], object] = lambda: None
        """Fetches the stragglers' replies, for a framework that does not deliver them."""
        self._report = report
        self.parts: list[OpenCohort] = []
        self._training_since: dict[Node, float] = {}
        self._replies: dict[Node, Reply] = {}

    def add(self, part: OpenCohort) -> None:
        self.parts.append(part)
        self.members |= dict.fromkeys(part.ids, part)
        self.has_spares |= part.missing < len(part.ids)

    def release(self, nodes: Collection[Node]) -> None:
        """Frees members that will not be invited."""
        self._hand_in(dict.fromkeys(nodes, Reply(Outcome.CANCELLED)))
        for node in nodes:
            del self.members[node]

    @property
    def training(self) -> list[Node]:
        with self.changed:
            return list(self._training_since)

    def is_training(self, node: Node) -> bool:
        return node in self._training_since

    @property
    def quorum(self) -> int:
        """How many more results the round needs."""
        return sum(max(part.missing, len(part.required)) for part in self.parts)

    @property
    def at_quorum(self) -> bool:
        """Whether the round may end without those that are still training."""
        return self.has_spares and not self.quorum

    @property
    def can_end_early(self) -> bool:
        return self.has_spares or any(part.dispensable for part in self.parts)

    def seconds_left(self, node: Node) -> float:
        """Until the round stops waiting for a node that is training. Infinite while it lacks results."""
        part = self.members[node]
        if self.at_quorum:
            return 0.0
        if not part.dispensable or part.missing > part.dispensable or node in part.required:
            return math.inf
        return self._training_since[node] + part.deadline_seconds - time.monotonic()

    @property
    def may_end(self) -> bool:
        """Whether it can do without all that are still training, by its quorum or its deadline."""
        with self.changed:
            training = self._training_since
            return self.at_quorum or (
                bool(training) and all(self.seconds_left(node) <= 0 for node in training)
            )

    def work(self) -> dict[Node, float]:
        """Each member's multiple of its usual local training, if that is planned. Backups do the usual."""
        work: dict[Node, float] = {}
        for part in self.parts:
            if part.cohort.work:
                by_id = dict(zip(part.cohort.primary, part.cohort.work, strict=True))
                work |= {node: by_id.get(id_, 1.0) for node, id_ in part.ids.items()}
        return work

    def started(self, nodes: Iterable[Node]) -> None:
        """These have been sent a task."""
        with self.changed:
            self._training_since |= dict.fromkeys(nodes, time.monotonic())

    def answered(self, node: Node, reply: Reply | None) -> None:
        """The node is idle. None stands for an answer that is no result, such as a step of a protocol.

        A later reply replaces an earlier one, but keeps its `seconds` if it has none of its own.
        """
        with self.changed:
            since, late = self._training_since.pop(node, None), self.ended
            if node not in self.members or (late and since is None):
                return
            earlier = self._replies.get(node)
            if reply and earlier and reply.seconds is None:
                reply = reply.timed(earlier.seconds)
            if reply and not late:
                self._replies[node] = reply
                if reply.outcome == Outcome.COMPLETED and not (earlier and earlier.outcome == reply.outcome):
                    self.members[node].completed(node, 0 if since is None else time.monotonic() - since)
            self.changed.notify_all()
            if late:  # under the lock, so that the next selection finds the node either busy or reported
                self._hand_in({node: reply or Reply(Outcome.CANCELLED)})

    def end(self, silent: Outcome = Outcome.CANCELLED) -> None:
        """Reports all but the stragglers. `silent` stands for a member that is idle and gave no result."""
        with self.changed:
            if self.ended:
                return
            self.ended = True
            idle = [node for node in self.members if node not in self._training_since]
            self._hand_in({node: self._replies.get(node) or Reply(silent) for node in idle})
            self._replies = {}
            self.changed.notify_all()
            if self._training_since:
                threading.Thread(target=self._watch, name="cohortd-stragglers", daemon=True).start()

    def give_up(self, outcome: Outcome, nodes: Iterable[Node] | None = None) -> None:
        """Stops waiting for these, or for all that are training."""
        with self.changed:
            for node in self.training if nodes is None else self._training_since.keys() & nodes:
                self.answered(node, Reply(outcome, time.monotonic() - self._training_since[node]))

    def _hand_in(self, replies: Mapping[Node, Reply]) -> None:
        if not self.timed:
            replies = {node: reply.timed(None) for node, reply in replies.items()}
        for part in list(self.parts):
            own = {part.ids.pop(node): reply for node, reply in replies.items() if node in part.ids}
            if not part.ids:
                self.parts.remove(part)
            if own or not part.ids:
                self._report(part.cohort, own, not part.ids)

    def _watch(self) -> None:
        ended_at = time.monotonic()
        while (stragglers := self.training) and (
            waited := time.monotonic() - ended_at
        ) < self.straggler_seconds:
            try:
                self.poll()
                self.give_up(Outcome.FAILED, set(stragglers).difference(self.connected()))
            except Exception as error:  # the framework's connection may be down, or closed with its run
                log.debug("could not look for the stragglers' replies: %s", error)
            time.sleep(min(max(0.1, pause_after(waited)), self.straggler_seconds - waited))
        self.give_up(Outcome.TIMED_OUT)
