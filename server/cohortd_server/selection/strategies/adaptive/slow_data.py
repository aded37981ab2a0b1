"""Finding out, without label counts, whether the slow clients hold data that the fast ones lack.

After rounds of fast clients, such data shows as a jump in loss beyond some duration. A few probing rounds
look for it. Once it is found, "faster" and "slower" are balanced in every cohort as if they were two classes.
"""

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies.adaptive.shortlist import Shortlist

_FIRST_PROBE = 20
_PROBES = {_FIRST_PROBE * 8**step for step in range(8)}
# Spaced out, because a probe teaches the model the very data that it looks for.
_FOLLOW_UPS = {probe + later for probe in _PROBES for later in (5, 10, 15, 20)}
_PROBE_CLIENTS = 12
_PROBED_QUANTILES = 0.4, 0.9
_LOWEST_SPLIT = 0.25
_BLIND_SPLIT = 0.65
_WITNESSES = 256
_LEAST_WITNESSES = 3
_LEAST_JUMP = 0.5  # in log loss

# In standard errors. The test is repeated every round, and a false alarm costs most of the speed.
CONVINCING = 4.5
_SUSPICIOUS = 2.0


def find_split(pool: Pool, seconds: Array, shortlist: Shortlist) -> tuple[float, float]:
    """The evidence for a jump in loss, and the duration at which it most likely lies."""
    # A model knows its regulars, so only the losses of clients with a result or two compare fairly.
    fresh = np.flatnonzero(pool.history("completed") - np.uint32(1) < 2)
    if len(fresh) > 2 * _WITNESSES:
        fresh = np.union1d(pool.top(seconds, _WITNESSES, fresh), pool.random(_WITNESSES, fresh))
    fresh = pool.top(-seconds, len(fresh), fresh)
    loss = np.log(pool.subset(fresh).history("relative_loss"), dtype=np.float64)
    fresh, loss = fresh[~np.isnan(loss)], loss[~np.isnan(loss)]
    total = len(loss)
    if total < 4 * _LEAST_WITNESSES:
        return 0.0, 0.0
    # A two-sample t statistic for every division into faster and slower.
    loss -= loss.sum() / total
    faster = np.arange(_LEAST_WITNESSES, total - _LEAST_WITNESSES + 1)
    splits = seconds[fresh[faster]]
    weight = faster * (total - faster) / total
    jump = -np.cumsum(loss)[faster - 1] / weight
    explained = jump**2 * weight
    variance = np.maximum(((loss**2).sum() - explained) / (total - 2), 0.01)
    possible = (jump > _LEAST_JUMP) & (splits > shortlist.quantile(_LOWEST_SPLIT))
    evidence = np.sqrt(explained / variance) * possible
    return float(evidence.max()), float(splits[evidence.argmax()])


def probe_is_due(pool: Pool, count: int, evidence: float) -> bool:
    """Small cohorts probe later, and for as many rounds as it takes to hear from a dozen clients."""
    step = pool.server_round // max(_PROBE_CLIENTS // count, 1)
    return len(pool) > 4 * count and (step in _PROBES or (step in _FOLLOW_UPS and evidence > _SUSPICIOUS))


def probe(shortlist: Shortlist, free: Array, places: int) -> Array:
    """Clients spread evenly over the slower speeds."""
    sample = np.flatnonzero(free & shortlist.typical)
    low, high = (int(len(sample) * quantile) for quantile in _PROBED_QUANTILES)
    bands = sample[
        low + np.arange(places)[:, None] * (high - low) // places + np.arange((high - low) // places)
    ]
    picks: Array = bands[np.arange(places), shortlist.priority[bands].argmax(axis=1)]
    return picks


def speed_classes(shortlist: Shortlist, split: float | None) -> Array | None:
    """Stand-ins for label counts. With no losses to test, the slow clients get the benefit of the doubt."""
    job = shortlist.pool.context.job
    if split is None and not job.typical_loss and job.rounds >= _FIRST_PROBE:
        split = shortlist.quantile(_BLIND_SPLIT)
    if split is None:
        return None
    slower = shortlist.seconds >= split
    placed = ~shortlist.untimed | (shortlist.pool.history("duration_floor") >= split)
    return np.column_stack((placed & ~slower, placed & slower)).astype(np.float32)
