"""Sharing a cohort between clients with a record and clients without one."""

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool


def rank_with_untried(
    pool: Pool, score: Array, untried: Array, count: int, spare: int, untried_share: float
) -> Array:
    """`count` clients and then `spare` more: random `untried` ones up to their share, and the best-scoring.

    Either kind fills the places that the other cannot. The share is rounded at random, so it holds on average
    even for a cohort of one.
    """
    wanted = count + spare
    if not untried.any():
        return pool.top(score, wanted)
    fresh = pool.random(wanted, np.flatnonzero(untried))
    best = pool.top(score, wanted, np.flatnonzero(~untried))
    places = min(count, int(untried_share * count + pool.rng().random()))
    return np.concatenate((fresh[:places], best, fresh[places:]))[:wanted]
