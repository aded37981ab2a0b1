"""What losses and labels say of whether slow clients can be left out: only if they are like the rest."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.state.arrays import sorted_distinct
from cohortd_server.selection.strategies.adaptive.balance import Mix
from cohortd_server.selection.strategies.adaptive.sample import TIERS, Sample

# Losses are compared in logarithms, so 0.1 is about a tenth.
_USUAL_GAP = 0.5  # between fast and slow clients, where there is one
_USUAL_SPREAD, _PRIOR_LOSSES = 0.4, 4  # between any two clients, and how many losses that belief is worth
_OUTLIER = 1.5  # further out, bad labels or a lie explain a loss as well
_CLEAR_GAP, _CERTAIN, _SUSPECT = 0.15, 0.99, 0.5
_LEARNING = 0.04  # a smaller fall of the typical loss is a plateau
_SIZE_GAP = 0.4  # the gap that is assumed where duration is in proportion to size
# A loss counts by its round's share of the job, to these powers. A gap may open only once slow clients have
# been left out for a while, so old losses can show one but cannot rule one out.
_AGEING_TO_SHOW, _AGEING_TO_RULE_OUT = 0.5, 3
_FASTEST_TIERS = 4  # the others are compared with these
# Two mixes of classes differ if the square of their distance is this much more than so many times chance's.
_CLASS_GAP, _TIMES_CHANCE = 0.02, 4


@dataclass
class Evidence:
    gaps: Array
    """For each tier, the root mean square of the gap between its loss and the fastest clients'.

    It is large both where a gap has shown and where too few losses have come to rule one out.
    """
    chance: float
    """That there is a gap at all."""
    learning: float
    """From 0 to 1. Equal losses mean nothing unless they are falling, and a plateau needs no speed."""
    variance: float
    """Of the log loss between clients: how much they differ, for whatever reason."""
    clear: bool = False
    """Whether a gap has shown beyond doubt."""

    @classmethod
    def of(cls, sample: Sample, mix: Mix, work_power: float, memory: dict[str, Any]) -> Self:
        """A clear gap is remembered for good, since serving the slow clients then hides it."""
        gaps, chance, variance = _gaps(sample, _AGEING_TO_RULE_OUT)
        memory["tied"] = (
            memory.get("tied")
            or _is_clear(gaps, chance)
            or (chance > _SUSPECT and _is_clear(*_gaps(sample, _AGEING_TO_SHOW)[:2]))
            or _classes_differ(sample, mix)
        )
        if memory["tied"]:
            return cls(np.full(TIERS, np.inf), 1, 0, variance, clear=True)
        # Where slow clients are the large ones, they train for longer, which can hide a gap.
        return cls(np.hypot(gaps, _SIZE_GAP * work_power), chance, _learning(sample.pool, memory), variance)

    def need(self, tolerance: float) -> Array:
        """For each tier, the part of its share of the updates that cannot be spared."""
        need: Array = np.minimum((self.gaps + 1e-6) / (tolerance * self.learning + 1e-9), 1) ** 3
        return need


def _is_clear(gaps: Array, chance: float) -> bool:
    return bool(chance >= _CERTAIN and gaps[-1] >= _CLEAR_GAP)


def _classes_differ(sample: Sample, mix: Mix) -> bool:
    """Between the faster and the slower tiers, at any division. Such a gap may never show in the losses."""
    if len(mix.target) == 1:
        return False
    timed = ~sample.untimed
    shares, tiers = mix.shares[timed], sample.tiers[timed]
    faster = sorted_distinct(tiers.searchsorted(np.arange(_FASTEST_TIERS, TIERS)))
    if not len(faster := faster[(faster > 0) & (faster < len(tiers))]):
        return False
    excess, pairs = shares - shares.mean(axis=0), faster * (1 - faster / len(tiers))
    apart = np.add.reduceat(excess, np.append(0, faster))[:-1].cumsum(axis=0) / pairs[:, None]
    by_chance = np.vdot(excess, excess) / len(tiers) / pairs
    return bool(((apart**2).sum(axis=1) > _CLASS_GAP + _TIMES_CHANCE * by_chance).any())


def _gaps(sample: Sample, ageing: float) -> tuple[Array, float, float]:
    """Bayes's rule, from even odds between no gap and one that starts at some tier."""
    pool = sample.pool
    losses = pool.history("relative_loss")
    heard = np.flatnonzero((losses > 0) & ~sample.untimed)
    losses, tiers = np.log(losses[heard], dtype=np.float64).clip(-_OUTLIER, _OUTLIER), sample.tiers[heard]
    weights = (pool.history("loss_round")[heard] / pool.job_round) ** ageing
    total = weights.sum() + 1e-9
    losses -= weights @ losses / total
    variance = (weights @ losses**2 + _PRIOR_LOSSES * _USUAL_SPREAD**2) / (total + _PRIOR_LOSSES)

    # One entry for each division into faster and slower tiers.
    faster, sums = (
        np.bincount(tiers, each, TIERS).cumsum()[_FASTEST_TIERS - 1 : -1]
        for each in (weights, weights * losses)
    )
    precision = faster * (total - faster) / total / variance + _USUAL_GAP**-2
    gap = -sums / variance / precision
    log_odds = np.append(0, gap**2 * precision / 2 - np.log(_USUAL_GAP * np.sqrt(precision) * len(gap)))
    chances = np.exp(log_odds - log_odds.max())
    chances /= chances.sum()
    squares = np.cumsum(chances[1:] * (gap**2 + 1 / precision))
    return np.sqrt(np.append(np.zeros(_FASTEST_TIERS), squares)), float(1 - chances[0]), float(variance)


def _learning(pool: Pool, memory: dict[str, Any]) -> float:
    """Compares two running means of the loss, whose windows grow with the job."""
    if not pool.context.job.typical_loss:
        return 0
    now = math.log(pool.context.job.typical_loss)
    recent, earlier = memory.get("losses", (now, now))
    recent += (now - recent) * min(6 / pool.server_round, 1)
    earlier += (now - earlier) * min(1.5 / pool.server_round, 1)
    memory["losses"] = [recent, earlier]
    return float(min(max(earlier - recent, 0) / _LEARNING, 1))
