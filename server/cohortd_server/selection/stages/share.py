"""Leaving clients for other jobs."""

from collections.abc import Callable

import numpy as np

from cohortd.columns import Array
from cohortd.errors import NotEnoughClients
from cohortd_server.selection.constraints.quotas import named_clients
from cohortd_server.selection.filters import Rule, Screening
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.presence.source import Selection
from cohortd_server.selection.sharing import place
from cohortd_server.selection.sharing.attempt import HELD_BACK, Attempt
from cohortd_server.selection.sharing.holds import Holds
from cohortd_server.selection.sharing.note import fingerprints
from cohortd_server.selection.sharing.supply import Supply
from cohortd_server.selection.stages.choose import choose
from cohortd_server.selection.stages.size import Target
from cohortd_server.selection.strategies.base import NOBODY, strategy_of


def share(screening: Screening, target: Target, attempt: Attempt) -> Screening:
    """Excludes as "held_back" the clients that jobs ahead in the queue need, before anything is drawn.

    A `generous` attempt also leaves other jobs their scarce clients, while enough remain for its cohort.
    """
    pool, request = screening.eligible, screening.eligible.context.request
    attempt.count, attempt.least = target.count, max(target.least_primaries, target.least_members)
    attempt.screening, attempt.held_for, attempt.gave_way = screening, (), False
    if not (attempt.notes and request.exclusive and len(pool) and target.count):
        return screening
    others = [note for note in attempt.notes if note.job != request.job]
    if not others and not any(note.ticket not in ("", attempt.ticket) for note in attempt.notes):
        return screening

    supply = Supply(fingerprints(pool.ids.keys, attempt.name), attempt.notes, pool)
    holds = Holds(supply, _most_taken(pool, target), _named(pool))
    ahead = place.holding(attempt.population, attempt.caller, attempt.notes, attempt.busy)
    holds.for_queue(ahead, attempt.busy, request.checked_in)
    if attempt.generous:
        queued, first = np.count_nonzero(holds.mask), {note.key for note in ahead}
        holds.for_scarcity([note for note in others if note.key not in first])
        attempt.gave_way = bool(np.count_nonzero(holds.mask) > queued)
    attempt.supply = supply
    if holds.jobs:
        attempt.screening, attempt.held_for = _excluding(screening, holds), holds.jobs
    return attempt.screening


def giving_way(attempt: Attempt, select: Callable[[], Selection]) -> Selection:
    """Selects generously, and again without if its quotas or its budget needed some of what it left."""
    attempt.generous = True
    try:
        selection = select()
        if not (attempt.gave_way and selection[0].shortfall):
            return selection
    except NotEnoughClients:
        if not attempt.gave_way:
            raise
    attempt.generous = False
    return select()


def cohort_if_alone(attempt: Attempt) -> Pool:
    """A cohort that would meet the request's quotas but for other rounds and jobs; empty if none would."""
    assert attempt.screening
    everyone = attempt.screening.everyone
    usable = everyone.subset(np.sort(attempt.usable()))
    count = len(usable) if attempt.request.strategy.sizes_itself else attempt.count
    try:
        draft = choose(Screening(everyone, usable, []), Target(count, attempt.least))
    except NotEnoughClients:
        return usable.subset(NOBODY)
    # A sample is drawn afresh once its wait is over, so it waits for everyone.
    return usable if draft.choice.precision and attempt.ticket else usable.subset(draft.primary)


def _most_taken(pool: Pool, target: Target) -> int:
    request = pool.context.request
    if request.backups is None:
        return target.count + strategy_of(request).default_backups(target.count)
    return target.count + (target.count if request.backups == "auto" else request.backups)


def _named(pool: Pool) -> Array:
    """A mask of the clients that the request requires or prefers."""
    named = np.zeros(len(pool), bool)
    named[named_clients(pool)] = True
    return named


def _excluding(screening: Screening, holds: Holds) -> Screening:
    pool, held = screening.eligible, np.zeros(len(screening.everyone), bool)
    held[pool.positions(np.flatnonzero(holds.mask))] = True
    shown = f"a hold for {' or '.join(map(repr, holds.jobs[:3]))}{' or others' * (len(holds.jobs) > 3)}"
    rule = Rule(
        HELD_BACK,
        lambda some: some.of_request(held),
        np.equal,
        True,
        "no hold",
        lambda some, _: [shown] * len(some),
    )
    return Screening(
        screening.everyone, pool.subset(np.flatnonzero(~holds.mask)), [*screening.failed, (rule, held)]
    )
