"""Finding out, without label counts, whether the slow clients hold data that the fast ones lack.

After rounds of fast clients, such data shows as a jump in loss beyond some duration. A few probing rounds
look for it. Once it is found, "faster" and "slower" are balanced in every cohort as if they were two classes.
"""

from typing import Any

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies.adaptive.shortlist import Shortlist

_PROBE_CLIENTS = 12
_FIRST_PROBE = 12
_PROBES = {_FIRST_PROBE * 4**step for step in range(12)}
_PROBED_QUANTILES = 0.4, 0.9
_BLIND_QUANTILE = 0.65
_WITNESSES = 256
_LEAST_WITNESSES = 3
_LEAST_JUMP = 0.5  # in log loss
_LEAST_EVIDENCE = (
    5.0  # standard errors: the test is repeated every round, and a false alarm costs all the speed
)


def find_split(pool: Pool, seconds: Array) -> dict[str, Any]:
    """The memory of the best split so far: its duration, and the evidence for it. Empty if there is none."""
    known = {name: pool.memory[name] for name in ("split", "evidence") if name in pool.memory}
    # A model knows its regulars, so only the losses of clients with a result or two compare fairly.
    fresh = np.flatnonzero(pool.history("completed") - np.uint32(1) < 2)
    if len(fresh) > 2 * _WITNESSES:
        fresh = np.union1d(pool.top(seconds, _WITNESSES, fresh), pool.random(_WITNESSES, fresh))
    fresh = pool.top(-seconds, len(fresh), fresh)
    loss = np.log(pool.subset(fresh).history("relative_loss"), dtype=np.float64)
    fresh, loss = fresh[~np.isnan(loss)], loss[~np.isnan(loss)]
    total = len(loss)
    if total < 4 * _LEAST_WITNESSES:
        return known
    loss -= loss.sum() / total
    faster = np.arange(_LEAST_WITNESSES, total - _LEAST_WITNESSES + 1)
    weight = faster * (total - faster) / total
    jump = -np.cumsum(loss)[faster - 1] / weight
    explained = jump**2 * weight
    variance = np.maximum(((loss**2).sum() - explained) / (total - 2), 0.01)
    evidence = np.sqrt(explained / variance) * (jump > _LEAST_JUMP)
    at = evidence.argmax()
    if evidence[at] <= known.get("evidence", _LEAST_EVIDENCE):
        return known
    return {"split": float(seconds[fresh[faster[at]]]), "evidence": float(evidence[at])}


def probe_is_due(pool: Pool, count: int) -> bool:
    """Small cohorts probe later, and for as many rounds as it takes to hear from a dozen clients."""
    return len(pool) > 4 * count and pool.server_round // max(_PROBE_CLIENTS // count, 1) in _PROBES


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
        sample = shortlist.seconds[shortlist.typical]
        split = float(sample[int(_BLIND_QUANTILE * len(sample))])
    if split is None:
        return None
    slower = shortlist.seconds >= split
    placed = ~shortlist.untimed | (shortlist.pool.history("duration_floor") >= split)
    return np.column_stack((placed & ~slower, placed & slower)).astype(np.float32)
