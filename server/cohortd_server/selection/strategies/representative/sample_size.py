"""How far off a sample's estimate can be, for the worst metric from 0 to 1.

Chances follow shares, so every client that is not certain has the same weight, and the error is that weight
times the error of a sum of metrics. The sum varies most when each metric is 0 or 1. The margin is the normal
quantile of that variance, plus half a client because such a sum moves in whole steps.
"""

import bisect
import math
from statistics import NormalDist

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.strategies import systematic
from cohortd_server.selection.strategies.representative.pivotal import run_lengths


class Margins:
    """For clients with these shares of the mean, side by side in strata whose shares are alike."""

    def __init__(self, shares: Array, codes: Array, confidence: float) -> None:
        self._quantile = NormalDist().inv_cdf((1 + confidence) / 2)
        self._shares, self._smallest, self._members = shares, shares.min(), run_lengths(codes)
        self._ends = np.cumsum(self._members)
        self._rest, self._heaviest, self._their_strata = np.empty(0), np.empty(0), np.empty(0, np.intp)

    def least_size(self, error: float) -> int:
        half = self._quantile / 2
        enough = math.ceil(((half + math.sqrt(half**2 + 2 * error)) / (2 * error)) ** 2)  # in any fleet
        self._set_apart(enough := min(enough, len(self._shares)))
        return bisect.bisect_left(range(enough), True, 1, key=lambda size: self.at(size) < error - 1e-12)

    def at(self, size: int) -> float:
        """The margin of error of a sample of this size."""
        if size == len(self._shares):
            return 0.0
        if size > len(self._heaviest):
            self._set_apart(size)
        heaviest, strata = self._heaviest, self._their_strata
        scale = systematic.capped_scale(heaviest[-size:], self._rest.sum() + heaviest[:-size].sum())
        unsure = int(np.searchsorted(heaviest * scale, 1))
        shares = self._rest + np.bincount(strata[:unsure], heaviest[:unsure], len(self._rest))
        members = self._members - np.bincount(strata[unsure:], minlength=len(shares))
        draws = size - (len(heaviest) - unsure)
        variance = min(_worst_variances(shares * scale, members).sum(), draws / 4)
        left_out = shares.sum() - draws * self._smallest  # the error can never be more than their share
        return float(min((self._quantile * math.sqrt(variance) + 0.5) / scale, left_out))

    def _set_apart(self, count: int) -> None:
        """Only the `count` heaviest can be certain in a sample of that size. The rest are just summed."""
        at = np.argpartition(self._shares, -count)[-count:]
        at = at[np.argsort(self._shares[at])]
        self._heaviest, self._their_strata = self._shares[at], np.searchsorted(self._ends, at, side="right")
        rest = self._shares.copy()
        rest[at] = 0
        self._rest = np.add.reduceat(rest, self._ends - self._members)


def _worst_variances(draws: Array, members: Array) -> Array:
    """What each stratum can add, given its expected draws.

    Either its metrics are half 0 and half 1, which is the variance of a sample without replacement, or they
    are all alike, and what varies is whether its number of draws is rounded up or down.
    """
    rounding = draws % 1 * (1 - draws % 1)
    within = (draws * (members - draws) - rounding) / np.maximum(members - 1, 1)
    worst: Array = np.maximum(within / 4, rounding / 2)
    return worst
