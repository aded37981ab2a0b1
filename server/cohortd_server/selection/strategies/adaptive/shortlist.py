"""The clients worth a close look in one round, with how long each would take and what it would add."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool, fill_with_median

_WEAR = 32.0  # turns after which a client's data is worth 1/e of fresh data
_MOST_LAG = 8.0  # turns behind the mean that still count, so that a newcomer does not own an old job
_DEBUT = 1.2  # the bonus for a first result, in a mature job
_YOUNGEST_MATURE = 300  # rounds: a small pool falls overdue long before its model is trained
_UNTIMED_QUANTILE = 0.85  # a round of untimed clients takes about as long as the slower of the timed ones
_BEYOND_FLOOR = 1.15  # a client that was cut short needs at least this much longer
_DISCOVERY = 0.5  # the bonus for finding out how fast a client is
_FIRST_DISCOVERY = 2.7  # and in a server's first rounds, when the finding has longest to pay off
_FIRST_ROUNDS = 10
_OUTLIER = 0.9  # in log relative loss: beyond this, bad labels or a lie are as likely as much to learn
_LARGEST = 5  # times the median size: more earns nothing, so a giant or a boast cannot own the job
_SIZE = 400


def estimate_seconds(pool: Pool) -> tuple[Array, Array]:
    """Each client's duration, and whether that is a guess because it was neither reported nor measured."""
    seconds = pool.numbers("latency_seconds")
    untimed = np.isnan(seconds)
    if untimed.any():
        seconds = np.where(untimed, pool.history("mean_duration"), seconds)
        untimed = np.isnan(seconds)
    if untimed.any():
        timed = seconds[~untimed]
        rank = int(_UNTIMED_QUANTILE * len(timed))
        guess = np.partition(timed, rank)[rank] if len(timed) else np.float32(1)
        seconds = np.where(untimed, guess, seconds)
    return np.maximum(seconds, _BEYOND_FLOOR * pool.history("duration_floor") + np.float32(1e-6)), untimed


@dataclass
class Shortlist:
    """Fastest first, with ties broken by `Pool.top`, so no sum over it depends on the request's order."""

    pool: Pool
    indexes: Array
    """Into the whole pool."""
    typical: Array
    """A mask of the clients that form a fair sample of the whole pool."""
    seconds: Array
    untimed: Array
    sizes: Array
    """Over the mean size."""
    finishing: Array
    """The chance of neither dropping out nor being busy with another server."""
    worth: Array
    """What a result would add, when the cap is chosen."""
    priority: Array
    """For a place under the cap."""

    @classmethod
    def of(
        cls, everyone: Pool, seconds: Array, untimed: Array, wanted: int, keep: Array, patience: int
    ) -> Self:
        """Everyone, or in a large pool the most promising clients, a random sample and those to `keep`."""
        uses = everyone.history("selected")
        mean_uses = int(uses.sum()) / len(uses)
        wear = np.maximum(uses.astype(np.float32), np.float32(mean_uses - _MOST_LAG)) / np.float32(_WEAR)
        size, among, typical = max(_SIZE, 4 * wanted), None, np.ones(len(everyone), bool)
        if len(everyone) > 3 * size:
            typical[:] = False
            typical[everyone.random(size)] = True
            listed = typical.copy()
            listed[everyone.top(-wear - np.log(seconds), size)] = listed[keep] = True
            among = np.flatnonzero(listed)
        at = everyone.top(-seconds, len(everyone), among)
        pool, seconds, untimed = everyone.subset(at), seconds[at], untimed[at]

        sizes = np.maximum(fill_with_median(pool.num_samples()), 1)
        sizes = np.minimum(sizes, _LARGEST * np.partition(sizes, len(sizes) // 2)[len(sizes) // 2])
        sizes /= sizes.mean()
        finishing = pool.completion_rate()
        if not pool.context.request.exclusive or pool.history("conflicts").any():
            finishing = finishing * (1 - pool.conflict_risk())
        wear = wear[at]
        rest = np.log(np.minimum(pool.job_round - pool.history("last_round"), patience).astype(np.float32))
        loss = np.log(pool.history("relative_loss"))
        loss = np.where(loss < _OUTLIER, loss.clip(-0.5, 0.5), 0)
        # From 0 to 1 around the time that the first clients fall overdue: by then breadth beats speed.
        age = min(pool.job_round / patience, pool.server_round / _YOUNGEST_MATURE)
        maturity = min(max(2 * age - 1.4, 0), 1)
        shared = 1.5 * np.log(finishing + 1e-6) + _DEBUT * maturity * (pool.history("completed") == 0)
        if untimed.any():
            discovery = _FIRST_DISCOVERY if pool.server_round <= _FIRST_ROUNDS else _DISCOVERY
            shared += discovery * (untimed & (pool.history("duration_floor") < 0.7 * seconds))
        # Both are logs of products, with exponents tuned on `cohortd simulate accuracy`. Worth is paid for
        # in seconds, so it is the more sparing; priority under the cap costs nothing.
        worth = shared - (1 + 2 * maturity) * wear + 0.1 * rest + 0.35 * np.log(sizes)
        priority = shared - 3 * wear + 0.8 * rest + 1.8 * np.log(sizes) + 0.3 * loss + 0.1 * pool.noise()
        worth = np.exp(worth - worth.max()) + 1e-20
        return cls(pool, at, typical[at], seconds, untimed, sizes, finishing, worth, priority)

    def __len__(self) -> int:
        return len(self.indexes)

    def quantile(self, share: float) -> float:
        """Of the whole pool's durations."""
        sample = self.seconds[self.typical]
        return float(sample[int(share * len(sample))])

    def within(self, seconds: Array) -> Array:
        """How many clients take no longer than this."""
        return np.searchsorted(self.seconds, seconds, side="right")


def best(score: Array, count: int) -> Array:
    """Positions of the `count` highest scores of a shortlist, best first."""
    order: Array = np.argsort(-score)[:count]
    return order
