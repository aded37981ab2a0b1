"""One try at a selection among other jobs: what it must leave, and the note that it leaves."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np

from cohortd.columns import Array
from cohortd_server.selection import filters
from cohortd_server.selection.filters import Screening
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.rules.exclusions import AT_CAPACITY
from cohortd_server.selection.sharing import order
from cohortd_server.selection.sharing.note import (
    NO_PRINTS,
    PLACE_MS,
    Note,
    Requirements,
    fingerprints,
    within,
)
from cohortd_server.selection.sharing.supply import Busy, Supply
from cohortd_server.selection.state.population import Population
from cohortd_server.selection.state.shares import Standing

HELD_BACK = "held_back"
_LEASED, _RESTING = (filters.LEASED, AT_CAPACITY), ("resting", "over_budget")
TAKEN = HELD_BACK, *_LEASED, *_RESTING  # the reasons that are other rounds' and jobs' doing
_CLOSED = "outside_window", "maintenance"

_MEMORY_MS = 1_800_000, 86_400_000
_MOST_NAMED = 16_384
_MOST_MARGIN = 32
_SCARCE = 4


class Attempt:
    """The stage `share` fills in what it saw. `name` is the population's."""

    screening: Screening | None = None
    count = least = 0
    held_for: Sequence[str] = ()
    generous = True
    gave_way = False
    """Whether it left scarce clients that it had the right to take."""
    supply: Supply | None = None
    cohort_if_alone: Pool | None = None
    """For a selection with quotas that was left too few: a cohort that meets them, if there is one."""

    def __init__(
        self, population: Population, name: str, request: SelectRequest, ticket: str, notes: Sequence[Note]
    ) -> None:
        self.population, self.name, self.request = population, name, request
        self.ticket, self.notes = ticket, notes

    @cached_property
    def busy(self) -> Busy:
        return Busy(self.population, self.name)

    @cached_property
    def earlier(self) -> Note | None:
        """This selection's own note, or else that of its coordinator's last."""
        own = self.request.job, self.request.server
        found = {note.ticket: note for note in self.notes if (note.job, note.server) == own}
        return found.get(self.ticket) or found.get("")

    @cached_property
    def caller(self) -> Note:
        """As it stands in the order of service. One that asks again soon goes on with its wait."""
        request, now_ms = self.request, self.population.now_ms
        earlier = self.earlier or Note(job=request.job, server=request.server, tried_ms=now_ms)
        gap_ms = earlier.gap_ms if earlier.ticket else now_ms - earlier.tried_ms
        caller = msgspec.structs.replace(
            earlier,
            ticket=self.ticket,
            priority=request.priority,
            weight=request.weight,
            gap_ms=gap_ms,
            tried_ms=now_ms,
            until_ms=now_ms + round(1000 * (request.wait_seconds or 0)),
            rounds_started=self.population.catalog.rounds_started,
            returns=False,
        )
        if not earlier.since_ms or (self.ticket and not earlier.ticket and gap_ms > PLACE_MS):
            caller.since_ms, caller.rounds_before = now_ms, caller.rounds_started
            caller.betters, caller.essential = {}, NO_PRINTS
        return caller

    def usable(self) -> Array:
        """Positions of the eligible, and after them of those that only other rounds and jobs keep from it."""
        assert self.screening
        eligible = self.screening.eligible
        taken = [np.flatnonzero(mask) for rule, mask in self.screening.failed if rule.reason in TAKEN]
        return np.concatenate([eligible.positions(np.arange(len(eligible))), *taken])

    def behind(self) -> list[str]:
        """The jobs that keep clients from it."""
        assert self.screening
        jobs = set[str]()
        for reason in _LEASED:
            if leased := self.screening.excluded_as(reason):
                jobs.update(round_.job for round_ in self.population.open.leasing(leased.rows))
        return list(dict.fromkeys([*self.held_for, *sorted(jobs)]))

    def standing(self) -> Standing | None:
        """What a round that starts now changes in its job's share, if anything."""
        request, supply = self.request, self.supply
        share, least = order.share_of(self.population, request.job), 0.0
        if supply:
            waiting = (it for it in self.notes if it.since_ms and it.feasible and it.job != request.job)
            rivals = [
                it for it in waiting if it.priority == request.priority and supply.among(it.usable).any()
            ]
            least = order.least_charge(self.population, request.job, rivals)
        same = share.priority == request.priority and share.weight == request.weight and least <= share.charge
        return None if same else Standing(request.priority, request.weight, least)

    def goal(self) -> int:
        """How many primaries it waits for: all that it asked for, if that many can come."""
        assert self.screening
        request = self.request
        if request.strategy.evaluates:
            return max(self.least, self._most_if_alone(), 1)
        if request.concurrency or request.strategy.sizes_itself:
            return min(max(self.least, 1), self.count) if request.concurrency else max(self.least, 1)
        return max(
            self.least, self.count if self._more_may_come() else min(self.count, self._most_if_alone())
        )

    def may_improve(self) -> bool:
        """Whether a wait could end in a cohort. It cannot if too few of the candidates would ever do."""
        if self.screening is None:
            return False
        return self._more_may_come() or (self.is_crowded() and self._most_if_alone() >= max(self.least, 1))

    def is_crowded(self) -> bool:
        return self.screening is not None and any(rule.reason in TAKEN for rule, _ in self.screening.failed)

    def _more_may_come(self) -> bool:
        assert self.screening
        return self.request.checked_in or any(rule.reason in _CLOSED for rule, _ in self.screening.failed)

    def _most_if_alone(self) -> int:
        return len(self.usable() if self.cohort_if_alone is None else self.cohort_if_alone)

    def note(self, *, waits: bool = False, refused: bool = False, short: bool = False) -> Note | None:
        """What other jobs should know after this try, if anything. One that `waits` always has a note."""
        if self.screening is None:
            return None
        request, jobs = self.request, self.population.catalog.jobs
        if not (waits or self.notes or len(jobs) > (request.job in jobs)):
            return None
        behind = self.behind() if waits or refused or short else []
        crowded = any(job != request.job for job in behind)
        if not (waits or (request.exclusive and (crowded or self._is_still_needy()))):
            return None
        note = self._needs(self.goal() if self.ticket else max(self.least, 1))
        note.ticket = self.ticket if waits else ""
        if crowded:
            note.short_ms = note.tried_ms
            if self.earlier and not self.ticket:
                note.margin = min(2 * note.margin, _MOST_MARGIN)
        if waits or (refused and crowded):
            note.betters = {
                job: note.betters.get(job, self.population.job(job).rounds)
                for job in (*note.betters, *behind)
                if order.share_of(self.population, job).priority > note.priority
            }
            passed = not self.earlier or self.earlier.rounds_started < note.rounds_started
            note.overtaken = 0 if self.ticket else max(1, note.overtaken + passed)
        else:
            note.since_ms, note.returns = 0, bool(self.ticket) and not refused
            note.overtaken *= note.overtaken >= order.PERSISTENT_AFTER
        return note

    def _is_still_needy(self) -> bool:
        """Whether it lately went short, or its requirements leave it few clients to spare."""
        assert self.screening
        if self.earlier and self.population.now_ms - self.earlier.short_ms < _MEMORY_MS[1]:
            return True
        if self.earlier and self.earlier.ticket:
            return True
        unfit = sum(number for reason, number in self.screening.counts().items() if reason not in TAKEN)
        usable = len(self.screening.everyone) - unfit
        return not self.request.checked_in and usable <= min(unfit, _SCARCE * self.count)

    def _needs(self, needed: int) -> Note:
        assert self.screening
        request, counts = self.request, self.screening.counts()
        usable = self.screening.everyone.subset(self.usable())
        note = msgspec.structs.replace(
            self.caller,
            count=self.count,
            needed=needed,
            usable=np.sort(self._prints(usable)[: max(_MOST_NAMED, 2 * self.count)]),
            requirements=self._requirements(),
            checked_in=request.checked_in,
            feasible=request.exclusive and len(usable) >= needed,
            excluded=counts,
            resting=sum(counts.get(reason, 0) for reason in _RESTING),
            candidates=len(self.screening.everyone),
        )
        if self.cohort_if_alone is not None:
            # Its first such cohort stands, or the clients held for it would keep changing.
            if not (len(note.essential) and within(note.essential, note.usable).all()):
                note.essential = np.sort(self._prints(self.cohort_if_alone))
            note.usable, note.needed = np.union1d(note.usable, note.essential), len(note.essential)
            note.feasible = request.exclusive and note.needed > 0
            note.count = note.needed if request.strategy.sizes_itself else note.count
        else:
            note.essential = NO_PRINTS
        return note

    def _requirements(self) -> Requirements | None:
        """None if it has more to it than these could say."""
        assert self.screening
        request = self.request
        said = {reason for reason, *_ in request.filters.tests()}
        said |= {filters.AVAILABLE.reason, "banned", *TAKEN, *_CLOSED}  # these hold for every job
        if all(reason in said or reason.startswith("attribute:") for reason in self.screening.counts()):
            return Requirements(request.filters, list(request.constraints.where))
        return None

    def _prints(self, pool: Pool) -> Array:
        return fingerprints(pool.ids.keys, self.name)


def lifetime_ms(note: Note) -> int:
    least, most = _MEMORY_MS
    return PLACE_MS if note.ticket else min(max(3 * note.gap_ms, least), most)
