"""Planning the round: how much each primary trains, and when to stop waiting."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.signals import lateness, workload
from cohortd_server.selection.stages.draft import Draft

_RETURNS = 0.9  # a round's progress grows with its mean work to this power
_TOGETHER = 1.25  # how much longer than its fastest member a round may be, just to hold more work
_LENGTHS = np.linspace(0, 1, 32)
_DEVIATIONS, _LEAST_MARGIN, _FIRST_MARGIN = 1.5, 1.1, 1.5
_SECOND_CHANCE = 2.0  # times the wait that was last too short
_ENOUGH_KNOWN = 0.25  # of a cohort, to make a round without the rest


def plan(draft: Draft) -> Draft:
    """Sets `work` if it was asked for, and `deadline_seconds` once the job has timed a client.

    A sample with exact probabilities gets neither, since both would make a client's part in the model depend
    on its speed. A top-up gets no deadline, since nobody waits for it.
    """
    request = draft.pool.context.request
    if not len(draft.primary) or draft.exact:
        return draft
    slowest = None if request.concurrency else lateness.slowest_seconds(draft.pool.context.job)
    if not (request.work or slowest):
        return draft
    members = _Members.of(draft.primaries)
    draft.speeds = members.usual, members.timed
    stretch: Array | float = 1.0
    if request.work:
        share, known = members.fixed_share(), members.known
        draft.work = np.ones(len(known)).clip(*request.work)
        if known.any() and not draft.choice.equal_work:
            fixed, per_work = (members.usual * share)[known], (members.usual * (1 - share))[known]
            spares = max(len(known) - (request.quorum or len(known)), 0)
            draft.work[known] = _work(
                fixed, per_work, spares, *request.work, request.filters.max_latency_seconds
            )
        stretch = workload.stretch(share, draft.work)
    if slowest:
        waits = _waits(members, slowest, may_cut=draft.choice.for_speed and not draft.quotas)
        draft.deadline_seconds = float((waits * stretch).max())
    return draft


@dataclass
class _Members:
    """Times are for the usual work."""

    pool: Pool
    usual: Array
    given: Array
    """The longest unfinished attempt since the last finished one."""
    timed: Array
    known: Array
    """Timed, or with a claim that it has not outlasted."""

    @classmethod
    def of(cls, pool: Pool) -> Self:
        usual, given, timed = pool.known_seconds(), pool.history("duration_floor"), pool.history("timed") > 0
        return cls(pool, usual, given, timed, (usual > given) | (timed & (usual > 0)))

    def fixed_share(self) -> Array:
        pool, latency = self.pool, self.pool.numbers("latency_seconds")
        claimed = workload.share_of(
            pool.numbers("transfer_seconds"), np.where(latency > 0, latency, self.usual)
        )
        return workload.believed_share(pool.history("fixed_share"), claimed, pool.context.job)


def _work(
    fixed: Array, per_work: Array, spares: int, least: float, most: float, limit: float | None
) -> Array:
    """Fills a round of the length that makes most progress a second. It does not wait for `spares` of them.

    The mean work is at least the usual, if the range and the `limit` on seconds allow, so that a job of so
    many rounds learns no less. It is geometric, or a few fast members would make up for idle slow ones.
    """
    last = max(len(fixed) - spares, 1) - 1
    shortest, longest = (np.sort(fixed + work * per_work)[last] for work in (least, most))
    longest = max(shortest, min(longest, limit or longest))
    lengths = shortest * (longest / shortest) ** _LENGTHS
    works = ((lengths[:, None] - fixed) / per_work).clip(least, most)
    means = np.exp(np.log(works).mean(axis=1))
    first = int(np.argmax(means >= min(1, means[-1])))
    end = max(int(np.searchsorted(lengths, _TOGETHER * (fixed + most * per_work).min())), first + 1)
    best: Array = works[first + (means**_RETURNS / lengths)[first:end].argmax()]
    return best


def _waits(members: _Members, slowest: float, may_cut: bool) -> Array:
    """How long to wait for each. Unless the deadline `may_cut` them, the unknown count as the slowest."""
    job, known = members.pool.context.job, members.known
    if_timed, if_claimed = (
        max(lateness.factor(job, basis, _DEVIATIONS) or _FIRST_MARGIN, _LEAST_MARGIN)
        for basis in ("timed", "claimed")
    )
    margins = np.where(
        members.given < members.usual, np.where(members.timed, if_timed, if_claimed), _SECOND_CHANCE
    )
    waits: Array = np.maximum(margins * members.usual, _LEAST_MARGIN * members.pool.history("last_seconds"))
    if np.count_nonzero(known) == len(known):
        return waits
    if not may_cut:
        return np.where(known, waits, np.maximum(_FIRST_MARGIN * slowest, _SECOND_CHANCE * members.given))
    typical = _LEAST_MARGIN * (lateness.factor(job, "unknown", 0) or slowest)
    return np.where(known, waits, 0 if known.mean() >= _ENOUGH_KNOWN else typical)
