"""Asking the strategy for primaries and backups."""

from dataclasses import replace

import numpy as np

from cohortd.errors import NotEnoughClients
from cohortd_server.selection import limits
from cohortd_server.selection.constraints.quotas import Quotas
from cohortd_server.selection.filters import Screening
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.rounds import backups
from cohortd_server.selection.stages.draft import Draft
from cohortd_server.selection.stages.size import Target
from cohortd_server.selection.strategies.base import Choice, strategy_of


def choose(screening: Screening, target: Target) -> Draft:
    """Picks up to the target's count of distinct, eligible primaries that meet the quotas.

    The choice also ranks a reserve, as long as the most backups that the cohort may get.
    """
    pool, request = screening.eligible, screening.eligible.context.request
    places = limits.COHORT if request.strategy.evaluates else target.count
    quotas = Quotas(screening, places, target.in_flight) if request.has_quotas else None
    draft = Draft(screening, target, screening.counts(), quotas)
    draft.check_enough(len(pool), max(target.least_primaries, target.least_members))
    if count := min(target.count, len(pool)):
        try:
            draft.choice = _ask_strategy(pool, count, None if request.strategy.evaluates else quotas)
        except NotEnoughClients as refusal:  # a strategy does not know who was excluded
            raise NotEnoughClients.explained(str(refusal), draft.excluded) from None
        draft.primary = draft.choice.primary
    if request.strategy.sizes_itself:
        draft.target = replace(target, count=len(draft.primary))
    elif quotas and len(draft.primary) < count:
        draft.excluded["group_full"] = len(pool) - len(draft.primary)
    return draft


def back_up(draft: Draft) -> Draft:
    """Takes backups from the start of the reserve. The cohort is then final, and refused if too small."""
    pool, request, backup = draft.pool, draft.pool.context.request, draft.choice.reserve
    draft.check_enough(len(draft.primary), draft.target.least_primaries)
    if request.backups == "auto":
        rates = (pool.subset(part).completion_rate() for part in (draft.primary, backup))
        backup = backup[: backups.for_confidence(request.quorum or draft.target.count, *rates)]
    draft.check_enough(len(draft.primary) + len(backup), draft.target.least_members)
    draft.backup = backup
    return draft


def _ask_strategy(pool: Pool, count: int, quotas: Quotas | None) -> Choice:
    request = pool.context.request
    strategy = strategy_of(request)
    if request.backups == "auto":
        spare = backups.most_useful(count, pool.context.job.completion_rate)
    else:
        spare = strategy.default_backups(count) if request.backups is None else request.backups
    spare = min(spare, len(pool) - count)
    choice = quotas.choose(count, spare) if quotas else strategy.choose(pool, count, spare)
    picks = np.sort(np.concatenate((choice.primary, choice.reserve)))
    if len(picks) and (picks[0] < 0 or (picks[1:] == picks[:-1]).any()):
        raise RuntimeError(f"strategy {strategy.name!r} must return distinct indexes into its pool")
    limits.check("clients drawn", len(choice.primary), limits.COHORT, "ask for fewer")
    choice.reserve = choice.reserve[:spare]
    if len(choice.reserve) < spare and not quotas:
        choice.reserve = np.append(
            choice.reserve, pool.anyone(spare - len(choice.reserve), pool.others(picks))
        )
    return choice
