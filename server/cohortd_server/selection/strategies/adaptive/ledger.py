"""The updates that each speed tier is owed, and the rounds that pay them."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.strategies.adaptive.balance import ANY_TIER
from cohortd_server.selection.strategies.adaptive.sample import EDGES, TIERS, Sample

_MIDDLES = (EDGES[:-1] + EDGES[1:]) / 2
_LEAST_NEED = 0.02  # so that every tier is tried again
_HORIZON = 1_000  # rounds, after which no evidence excuses a tier
_DELAY = 2.5  # how steeply a tier's warm-up grows with its duration, beyond that of a usual round
_MARGIN = np.where(_MIDDLES > 2 / 3, 1.06, 1)  # the slowest third also stands in for its delayed tail
_EARLY, _LARGEST = 0.6, 1.3  # of a batch: when it is paid, and the most that is paid at once
_FAST = _MIDDLES < 0.3  # these tiers are narrow, so their sizes are pooled
_PRIOR_SIZES = 3  # clients of mean size that each tier is taken to hold besides
_UNTIMED_ROUNDS = 0.5  # of those that pay the slow tiers, in a fleet that is all untimed


@dataclass
class Ledger:
    sample: Sample
    quorum: int
    owed: Array
    """For each tier, its weight in the model, counted in updates of a round's mean size."""
    owed_to_untimed: float
    """Rounds."""
    sizes: Array
    """Of each tier's clients. No tier counts as smaller than a faster one, as FedAvg may ignore sizes."""
    batch: float
    """The updates that one slow tier gives in a round that waits for it."""

    @classmethod
    def of(
        cls, sample: Sample, sizes: Array, quorum: int, need: Array, mixing: float, memory: dict[str, Any]
    ) -> Self:
        """With this round's part added. A slow tier gets one in `mixing` of the places of its rounds."""
        sizes = _tier_sizes(sample, sizes)
        shares = sample.shares() * sizes
        owed = (
            np.frombuffer(memory.get("owed", bytes(4 * TIERS)), "<f4") + quorum / shares.sum() * shares * need
        )
        untimed = _UNTIMED_ROUNDS * sample.untimed_share * float(np.interp(2 / 3, _MIDDLES, need))
        batch = max(quorum / mixing, 1)
        return cls(sample, quorum, owed, memory.get("owed_to_untimed", 0) + untimed, sizes, batch)

    def places(self, count: int) -> Array | None:
        """A tier for each of `count` places, slowest first, if the slow tiers are owed a batch."""
        clients = np.bincount(self.sample.tiers[~self.sample.untimed], minlength=TIERS)
        slowest = np.flatnonzero(clients).max(initial=0)
        slow = (clients > 0) & (min(1 - self.batch / self.quorum, _MIDDLES[slowest]) <= _MIDDLES)
        due = self.owed[slow].sum()
        if due < _EARLY * self.batch or not count:
            return None
        tier = np.where(slow, self.owed, -np.inf).argmax()
        # Rounded up, since a small cohort with one slow place a round could never catch up.
        own = min(round(due), math.ceil(_LARGEST * self.batch), count)
        # The faster tiers share the other places, most owed first.
        claims = np.where(slow, -np.inf, np.minimum(self.owed, clients))[:, None] - np.arange(count)
        first = np.argsort(-claims, axis=None, kind="stable")[: count - own]
        return np.append(np.full(own, tier), np.where(claims.ravel()[first] > 0.5, first // count, ANY_TIER))

    def settle(self, counted: Array, finishing: float, ahead: bool) -> dict[str, Any]:
        """The memory after a round that counts on these clients. With `ahead`, it can pay before it is due.

        Of untimed clients, the share `finishing` that is fastest will make the quorum.
        """
        untimed = self.sample.untimed[counted]
        paid = untimed.sum() * np.diff(np.minimum(EDGES / finishing, 1))
        paid += np.bincount(self.sample.tiers[counted[~untimed]], minlength=TIERS)
        paid *= self.sizes * (len(counted) / (paid @ self.sizes + 1e-9))
        least = -self.quorum * (1 - self.batch / self.quorum <= _MIDDLES) * ahead
        owed = (self.owed - paid).clip(np.minimum(self.owed, least), 2 * self.quorum)
        return {
            "owed": owed.astype("<f4").tobytes(),
            "owed_to_untimed": float(min(max(self.owed_to_untimed - untimed.mean(), 0), 1)),
        }


def _tier_sizes(sample: Sample, sizes: Array) -> Array:
    placed = ~sample.untimed
    totals, counts = (np.bincount(sample.tiers, each, TIERS) for each in (sizes * placed, placed))
    means: Array = (totals + _PRIOR_SIZES) / (counts + _PRIOR_SIZES)
    means[_FAST] = means[_FAST].mean()
    return np.maximum.accumulate(means)


def need(sample: Sample, unexcused: Array, age: float, warm_up: float, usual_rank: float) -> Array:
    """For each tier, the part of its share of the updates that it is owed at this age, in rounds.

    Its part of all updates so far rises to 1 over the warm-up, so what is withheld early is made up soon
    after. The warm-up is longer for tiers that a round of random clients would not wait for.
    """
    seconds = sample.quantiles(np.append(_MIDDLES, usual_rank))
    delay = warm_up * np.maximum(seconds[:-1] / seconds[-1], 1, dtype=np.float64) ** _DELAY
    so_far = 1 / (1 + (delay / age) ** 3)
    now = so_far * (1 + 3 * (1 - so_far))  # the derivative of age x so_far
    owed: Array = now * _MARGIN * np.minimum(unexcused + _LEAST_NEED + (age / _HORIZON) ** 2, 1)
    return owed
