"""A selection among other jobs. It never waits: one that cannot be served yet is given a place."""

from contextlib import nullcontext, suppress
from functools import partial

from cohortd.errors import CohortdError, NotEnoughClients
from cohortd_server import metrics
from cohortd_server.engine import transaction
from cohortd_server.engine.transaction import CallContext, Done
from cohortd_server.selection import limits, top_up
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.rounds import succession
from cohortd_server.selection.select import select
from cohortd_server.selection.shadow.observe import observe
from cohortd_server.selection.sharing import place
from cohortd_server.selection.sharing.attempt import Attempt, lifetime_ms
from cohortd_server.selection.sharing.note import Note, current, note_key
from cohortd_server.selection.sharing.place import Place
from cohortd_server.selection.stages.decision import Decision
from cohortd_server.selection.stages.share import cohort_if_alone
from cohortd_server.selection.state.population import Changes
from cohortd_server.store.base import Mirror


class SelectCall:
    """One call of SelectClients. `decide` may run several times, and the last one's note is stored."""

    def __init__(self, call: CallContext, request: SelectRequest) -> None:
        self._call, self._request = call, request
        self._ticket = "" if request.wait_seconds is None else call.request_key.hex()
        self._note: Note | None = None
        self._waited_ms: int | None = None
        self._ending: list[str] = []

    def run(self, mirror: Mirror) -> Done[Decision]:
        try:
            done = transaction.write(mirror, self._call, self.decide, Decision)
        except NotEnoughClients:
            self._finish(mirror)
            raise
        self._finish(mirror)
        return done

    def decide(self, mirror: Mirror) -> tuple[Decision, Changes | None]:
        request = self._request
        if request.chosen is not None:
            return observe(mirror.population, request)
        if request.arrivals:
            choose = partial(self._select, mirror)
            return top_up.after_results(
                mirror.population, request, request.arrivals, mirror.retained_rounds, choose
            )
        return self._select(mirror)

    def _select(self, mirror: Mirror) -> tuple[Decision, Changes | None]:
        request, notes = self._request, current(mirror.demand.notes())
        attempt = Attempt(mirror.population, mirror.name, request, self._ticket, notes)
        # Checked-in candidates are views of the table, and a wait or a note reads them after `select`.
        with request.present.lock if request.present else nullcontext():
            return self._select_or_queue(attempt)

    def _select_or_queue(self, attempt: Attempt) -> tuple[Decision, Changes | None]:
        population, request = attempt.population, self._request
        self._note = self._waited_ms = None
        if self._ticket and attempt.earlier and attempt.earlier.ticket:
            self._waited_ms = population.now_ms - attempt.earlier.since_ms
        try:
            decision, changes = select(population, request, attempt)
        except NotEnoughClients as refusal:
            if self._should_wait(attempt, 0):
                return self._queue(attempt), None
            self._leave_note(attempt, attempt.note(refused=True))
            if not attempt.held_for:
                raise
            jobs = ", ".join(map(repr, attempt.held_for[:5]))
            raise NotEnoughClients(
                f"{refusal}; clients are held back for {jobs}: give wait_seconds to queue for them",
                refusal.excluded,
            ) from None
        if decision.shortfall and self._should_wait(attempt, len(decision.primary) + len(decision.unfunded)):
            return self._queue(attempt), None
        self._leave_note(attempt, attempt.note(short=decision.shortfall > 0))
        if changes and (standing := attempt.standing()):
            changes.standings[request.job] = standing
        return decision, changes

    def _should_wait(self, attempt: Attempt, found: int) -> bool:
        particular = self._request.has_quotas or self._request.strategy.evaluates  # not any clients will do
        if particular and attempt.screening and (self._ticket or attempt.is_crowded()):
            attempt.cohort_if_alone = cohort_if_alone(attempt)
        return bool(self._request.wait_seconds) and attempt.may_improve() and found < attempt.goal()

    def _leave_note(self, attempt: Attempt, note: Note | None) -> None:
        if note and (attempt.earlier or sum(not it.ticket for it in attempt.notes) < limits.NOTES):
            self._note = note

    def _queue(self, attempt: Attempt) -> Decision:
        population, request = attempt.population, self._request
        others = sum(note.ticket not in ("", self._ticket) for note in attempt.notes)
        limits.check("waiting selections", others + 1, limits.NOTES, "wait in fewer at once")
        self._note = note = attempt.note(waits=True)
        assert note
        assert attempt.screening
        pause = place.pause_seconds(note, population.now_ms)
        earlier = [request.supersedes_round_id, *request.abandoned_round_ids]
        self._ending = [round_.id for round_ in succession.own_open_rounds(population, request, earlier)]
        return Decision(
            round_number=population.server(request.job, request.server).rounds,
            excluded=note.excluded,
            superseded_round_ids=self._ending,
            place=Place(
                False, pause, attempt.behind(), note.needed, len(attempt.screening.eligible), note.excluded
            ),
        )

    def _finish(self, mirror: Mirror) -> None:
        note, request = self._note, self._request
        if note and note.ticket:
            mirror.demand.put(note, lifetime_ms(note))
            if self._ending:  # or two jobs could each wait for the clients of the other's previous round
                transaction.write(mirror, self._call, self._end_earlier_rounds, None)
            return
        if note or self._ticket:
            with suppress(CohortdError):  # the answer stands without these
                if note:
                    mirror.demand.put(note, lifetime_ms(note))
                if self._waited_ms is not None:
                    mirror.demand.drop(note_key(request.job, request.server, self._ticket))
        if self._ticket:
            waits = metrics.series(metrics.WAIT_SECONDS, *metrics.bounded(mirror.name, request.job))
            waits.observe((self._waited_ms or 0) / 1000)

    def _end_earlier_rounds(self, mirror: Mirror) -> tuple[None, Changes | None]:
        rounds = succession.own_open_rounds(mirror.population, self._request, self._ending)
        return None, Changes(closed=[round_.ended("superseded") for round_ in rounds]) if rounds else None
