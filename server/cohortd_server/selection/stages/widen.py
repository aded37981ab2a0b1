"""Allowing for the clients that an estimate should cover but that other rounds keep from it."""

import math
from dataclasses import replace

import numpy as np

from cohortd_server.selection.sharing.attempt import TAKEN
from cohortd_server.selection.stages.draft import Draft
from cohortd_server.selection.strategies.base import strategy_of


def widen(draft: Draft) -> Draft:
    """Adds their share to the margin of error: training takes no random clients, so theirs may be any metric.

    If that share alone is over the tolerated error, the cohort falls short by those it would have drawn.
    """
    precision = draft.choice.precision
    if not precision or not (
        masks := [mask for rule, mask in draft.screening.failed if rule.reason in TAKEN]
    ):
        return draft
    pool, taken = draft.pool, np.flatnonzero(np.any(masks, axis=0))
    usable = draft.screening.everyone.subset(np.concatenate((taken, pool.positions(np.arange(len(pool))))))
    share = float(strategy_of(pool.context.request).shares(usable, np.arange(len(taken))).sum())
    draft.missed_share = share
    draft.choice.precision = replace(
        precision, margin_of_error=share + (1 - share) * precision.margin_of_error
    )
    if share > precision.tolerated_error:
        lacking = math.ceil(len(draft.primary) * len(taken) / len(pool))
        draft.target = replace(draft.target, count=len(draft.primary) + lacking)
    return draft
