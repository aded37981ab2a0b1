"""Adding ended rounds to their jobs' summaries, in batches and off the request path."""

import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from cohortd_server import metrics
from cohortd_server.engine import transaction
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.rounds.round import Round
from cohortd_server.selection.shadow.estimate import with_estimate
from cohortd_server.selection.state.population import Changes
from cohortd_server.selection.summary.backlog import Folded, as_counted
from cohortd_server.selection.summary.batch import Batch
from cohortd_server.selection.summary.fold import fold
from cohortd_server.selection.summary.offers import Offers
from cohortd_server.selection.summary.record import JobSummary
from cohortd_server.store.base import Mirror

_FULL_BATCH_ROUNDS, _FULL_BACKLOG_BYTES = 512, 8 << 20
_LEAST_SECONDS, _SHARE_OF_TIME = 5, 0.005
_SECONDS_FOR_OTHERS = 60  # before a replica folds rounds that another ended, and makes that one catch up


class Unfolded:
    """A job's summary and its backlog, as they were at one moment. Make it under the lock."""

    def __init__(self, mirror: Mirror, job: str) -> None:
        self._mirror, self._population, self.job = mirror, mirror.population, job
        summaries = self._population.summaries
        self._stored = summaries.get(job)
        self._held = {
            serial: summaries.held.get(serial)
            for serial, name in summaries.backlog.jobs.items()
            if name == job
        }
        self._counted = dict(summaries.backlog.counted)
        self._explained_from = self._population.catalog.explained_from

    def fold(self, open_rounds: list[Round]) -> tuple[JobSummary | None, Batch | None]:
        """Call without the lock."""
        unread = [serial for serial, round_ in self._held.items() if round_ is None]
        self._rounds = [*filter(None, self._held.values()), *self._mirror.retained_rounds(unread)]
        if not (self._rounds or open_rounds):
            return self._stored, None
        batch = Batch(
            [round_ for round_ in self._rounds if round_.serial not in self._counted] + open_rounds,
            [
                (self._counted[round_.serial], round_)
                for round_ in self._rounds
                if round_.serial in self._counted
            ],
        )
        summary = fold(self._stored or JobSummary(), batch)
        return with_estimate(summary, batch.rounds, self._mirror.retained_rounds), batch

    def offers(self, batch: Batch | None) -> Offers | None:
        return Offers(batch, self._explained_from) if batch else None

    def is_current(self, mirror: Mirror) -> bool:
        """False once these rounds have been folded, or the job is gone."""
        summaries = mirror.population.summaries
        return (
            mirror.population is self._population
            and summaries.get(self.job) is self._stored
            and self._held.keys() <= summaries.backlog.jobs.keys()
        )

    def changes(
        self, summary: JobSummary, offers: Offers | None, mirror: Mirror
    ) -> tuple[None, Changes | None]:
        """A round that took a late result meanwhile stays in the backlog."""
        population, summaries = mirror.population, mirror.population.summaries
        if not (self._held and self.is_current(mirror)):
            return None, None
        late = [it for it in self._rounds if summaries.held.get(it.serial) is not self._held[it.serial]]
        changes = Changes(
            folded={self.job: Folded(summary, list(self._held))}, counted=list(map(as_counted, late))
        )
        if offers and len((change := offers.added_to(population, self.job)).rows):
            changes.rows.append(change)
        return None, changes


def fold_job(mirror: Mirror, call: CallContext, job: str) -> None:
    unfolded = transaction.read(mirror, call, lambda held: Unfolded(held, job))
    summary, batch = unfolded.fold([])
    decide = partial(unfolded.changes, summary or JobSummary(), unfolded.offers(batch))
    if transaction.write(mirror, call, decide, None).committed and batch:
        _observe(metrics.bounded(mirror.name, job), batch)


def _observe(labels: tuple[str, ...], batch: Batch) -> None:
    """A round's length is taken once. A late result adds only its own duration."""
    reported = batch.round_seconds[: batch.new]
    on_the_clock = (batch.of_rounds("ended_ms") - batch.of_rounds("started_ms"))[: batch.new].clip(0) / 1000
    metrics.series(metrics.ROUND_SECONDS, *labels).observe_all(
        np.where(np.isnan(reported), on_the_clock, reported)
    )
    metrics.series(metrics.CLIENT_SECONDS, *labels).observe_all(
        batch.duration[batch.timed], batch.sign[batch.round_of[batch.timed]]
    )


@dataclass
class _Pace:
    due_at: float = 0.0
    unattended_since: float | None = None


class Folding:
    """A full batch is folded at once. The rest wait, so that folding takes a small share of the time."""

    def __init__(self) -> None:
        self._paces: WeakKeyDictionary[Mirror, _Pace] = WeakKeyDictionary()

    def tend(self, mirror: Mirror) -> None:
        def look(mirror: Mirror) -> tuple[Counter[str], int]:
            summaries = mirror.population.summaries
            return Counter(summaries.backlog.jobs.values()), summaries.held_bytes

        call, now, pace = CallContext(mirror.name), time.monotonic(), self._paces.setdefault(mirror, _Pace())
        waiting, size = transaction.glance(mirror, call, look)
        if not waiting or now - mirror.closed_round_at < _SECONDS_FOR_OTHERS:
            pace.unattended_since = None
        elif now - (since := pace.unattended_since or now) < _SECONDS_FOR_OTHERS:
            pace.unattended_since = since
            return
        everything, used = now >= pace.due_at or size >= _FULL_BACKLOG_BYTES, time.thread_time()
        for job, rounds in waiting.items():
            if everything or rounds >= _FULL_BATCH_ROUNDS:
                fold_job(mirror, call, job)
        if everything and waiting:
            pace.due_at = now + max(_LEAST_SECONDS, min((time.thread_time() - used) / _SHARE_OF_TIME, 60))
