"""The clients worth a close look in one round, with how long each would take and what it would add."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool, fill_with_median

WEAR = 20.0  # turns after which a client's data is worth 1/e of fresh data
_MOST_LAG = 8.0  # turns behind the mean that still count, so that a newcomer does not own an old job
_DEBUT = 1.0  # the bonus for a first result, phased in as clients near the end of their patience
_UNTIMED_QUANTILE = 0.85  # a round of untimed clients takes about as long as the slower of the timed ones
_BEYOND_FLOOR = 1.15  # a client that was cut short needs at least this much longer
_DISCOVERY = 0.5  # the bonus for finding out how fast a client is
_FIRST_DISCOVERY = 2.7  # and in a server's first rounds, when the finding has longest to pay off
_FIRST_ROUNDS = 10
_OUTLIER = 0.9  # in log relative loss: beyond this, bad labels or a lie are as likely as much to learn
_SIZE = 400

# Exponents: of a client's worth when the cap is chosen, and of its priority under the cap.
_WORTH = {"wear": 1.0, "rest": 0.06, "size": 0.5, "loss": 0.0}
_PRIORITY = {"wear": 2.5, "rest": 0.6, "size": 1.6, "loss": 0.5}
_FINISHING = 1.5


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
    priority: Array

    @classmethod
    def of(
        cls, everyone: Pool, seconds: Array, untimed: Array, wanted: int, keep: Array, patience: int
    ) -> Self:
        """Everyone, or in a large pool the most promising clients, a random sample and those to `keep`."""
        uses = everyone.history("selected")
        mean_uses = int(uses.sum()) / len(uses)
        wear = np.maximum(uses.astype(np.float32), np.float32(mean_uses - _MOST_LAG)) / np.float32(WEAR)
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
        sizes /= sizes.mean()
        finishing = pool.completion_rate()
        if not pool.context.request.exclusive or pool.history("conflicts").any():
            finishing = finishing * (1 - pool.conflict_risk())
        rest = np.minimum(pool.job_round - pool.history("last_round"), patience).astype(np.float32)
        loss = np.log(pool.history("relative_loss"))
        logs = {
            "wear": -wear[at],
            "rest": np.log(rest),
            "size": np.log(sizes),
            "loss": np.where(loss < _OUTLIER, loss.clip(-0.5, 0.5), 0),
        }
        shared = _FINISHING * np.log(finishing + 1e-6)
        shared += (
            (pool.history("completed") == 0) * _DEBUT * min(max(2 * pool.job_round / patience - 1.4, 0), 1)
        )
        if untimed.any():
            discovery = _FIRST_DISCOVERY if pool.server_round <= _FIRST_ROUNDS else _DISCOVERY
            shared += discovery * (untimed & (pool.history("duration_floor") < 0.7 * seconds))
        worth, priority = (
            sum((exponents[name] * values for name, values in logs.items()), shared)
            for exponents in (_WORTH, _PRIORITY)
        )
        priority += 0.1 * pool.noise()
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
