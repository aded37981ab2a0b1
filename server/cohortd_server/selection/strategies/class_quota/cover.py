"""Few clients whose counts sum to a need in every class.

The fewest is NP-hard to find. The linear relaxation gives a lower bound and most of a cohort, a greedy
choice completes it, and swaps then look for a smaller one. Effort is counted in steps and never in time, so
that every replica finds the same.
"""

import math

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection import limits
from cohortd_server.selection.pool import Pool

_BATCH = 256
_PRICINGS = 8
_LINEAR_CELLS, _LINEAR_CLASSES = 500_000, 128
_SHORTLIST_CELLS = 2_000_000
_GREEDY_PARTS = 16
_SWAPS, _SWAP_CELLS = 400, 50_000_000
_CELLS_A_SWAP = 30_000
_REST = 3  # swaps for which a client that was moved stays where it is


def smallest_cover(pool: Pool, counts: Array, need: Array) -> Array:
    """Indexes into `pool`, which must hold enough of every class. Each of them is needed."""
    shortlist = _Shortlist(pool, counts, need)
    start, least = shortlist.relax()
    held = shortlist.held()
    taken = _without_surplus(held, need, _completed(held, need, start))
    cover: Array = shortlist.indexes[_improved(held, need, taken, least)]
    return cover


class _Shortlist:
    """The clients worth searching, in an order that is not the request's. They always hold enough."""

    def __init__(self, pool: Pool, counts: Array, need: Array) -> None:
        self._pool, self._need = pool, need
        self._counts = np.minimum(counts, np.nextafter(need.astype(np.float32), np.float32(np.inf)))
        self.indexes = np.empty(0, np.intp)
        while (short := self.held().sum(axis=0) < need).any():
            if not self._add(short / need, max(_BATCH, len(self.indexes))):
                break
            cells, fix = len(self.indexes) * len(need), "ask for fewer samples or classes"
            limits.check("class_quota's shortlist x classes", cells, limits.QUOTA_CELLS, fix)

    def held(self) -> Array:
        """More than is needed of a class is worth no more."""
        held: Array = np.minimum(self._counts[self.indexes], self._need)
        return held

    def relax(self) -> tuple[Array, int]:
        """Adds those whom the relaxation wants. Returns whom it takes whole, and its bound on the size."""
        from scipy.optimize import linprog  # slow to import

        need, whole, least = self._need, np.empty(0, np.intp), 0
        for _ in range(_PRICINGS):
            if len(need) > _LINEAR_CLASSES or len(self.indexes) * len(need) > _LINEAR_CELLS:
                break
            shares = self.held() / need
            found = linprog(
                np.ones(len(shares)),
                -shares.T,
                -np.ones(len(need)),
                bounds=(0, 1),
                options={"presolve": False},
            )
            if not found.success:
                break
            whole, least = np.flatnonzero(found.x > 1 - 1e-6), math.ceil(found.fun - 1e-6)
            # A client that is worth over 1 at these prices would lower the bound. Near misses help the swaps.
            prices = -found.ineqlin.marginals / need
            added = self._add(prices, max(_BATCH, least // 2))
            if not added or self._counts[self.indexes[-added]] @ prices < 1.001:
                break
        if not least:  # too large to solve
            self._add(1 / self._counts.sum(axis=0, dtype=np.float64), _SHORTLIST_CELLS // len(need))
        return whole, max(least, 1)

    def _add(self, prices: Array, count: int) -> int:
        """Up to `count` more, the most valuable first. Returns how many."""
        worth = np.einsum("nc,c->n", self._counts, (prices / prices.max()).astype(np.float32))
        worth[self.indexes] = 0
        best = self._pool.top(worth, count, np.flatnonzero(worth))
        self.indexes = np.concatenate((self.indexes, best))
        return len(best)


def _completed(held: Array, need: Array, taken: Array) -> Array:
    """Adds those that fill most of what is missing, scarce classes counting more. Many at once at first."""
    scarcity, missing = 1 / held.sum(axis=0), need - held[taken].sum(axis=0)
    useful, most = held.T.copy(), held.max(axis=0)
    while (missing > 0).any():
        missing = missing.clip(0)
        for class_ in np.flatnonzero(missing < most).tolist():
            most[class_] = missing[class_]
            np.minimum(useful[class_], most[class_], out=useful[class_])
        prices = scarcity * missing / need
        gains = prices @ useful
        gains[taken] = 0
        if not gains.any():  # only fractions that were lost to rounding are missing
            break
        count = min(max(1, int(missing @ prices / gains.max() / _GREEDY_PARTS)), int(np.count_nonzero(gains)))
        new = np.flatnonzero(gains >= np.partition(gains, -count)[-count])
        new = new[np.argsort(-gains[new], kind="stable")[:count]]
        taken, missing = np.concatenate((taken, new)), missing - held[new].sum(axis=0)
        limits.check("clients needed", len(taken), limits.COHORT, "ask for fewer samples")
    return taken


def _without_surplus(held: Array, need: Array, taken: Array) -> Array:
    surplus, kept = held[taken].sum(axis=0) - need, np.ones(len(taken), bool)
    spare = np.flatnonzero((held[taken] <= surplus).all(axis=1))
    for at in spare[np.argsort(held[taken[spare]] @ (1 / need), kind="stable")].tolist():
        if (held[taken[at]] <= surplus).all():
            surplus -= held[taken[at]]
            kept[at] = False
    needed: Array = taken[kept]
    return needed


def _improved(held: Array, need: Array, best: Array, least: int) -> Array:
    """Drops a member, and swaps until the need is met again. A class's price rises while it is short."""
    taken, prices, moved = best, 1 / need, np.full(len(held), -_REST)
    missing, by_class = need - held[taken].sum(axis=0), np.ascontiguousarray(held.T)
    tries = max(1, _CELLS_A_SWAP // held.size)
    for swap in range(min(_SWAPS, _SWAP_CELLS // held.size)):
        if len(best) <= least:
            break
        without = np.maximum(missing + held[taken], 0)
        losses = without @ prices
        if taken is best:
            out = losses.argmin()
            missing, moved[taken[out]], taken = missing + held[taken[out]], swap, np.delete(taken, out)
            continue
        # The members that would be missed least, each against everyone else.
        outs = np.lexsort((losses, moved[taken] == swap - 1))[: min(tries, max(len(taken) - 1, 1))]
        left = prices @ np.maximum(without[outs, :, None] - by_class, 0)
        left[:, moved > swap - _REST] += losses.max()
        left[:, taken] = np.inf
        at, new = np.unravel_index(left.argmin(), left.shape)
        old, taken[outs[at]] = taken[outs[at]], new
        missing, moved[[old, new]] = missing + held[old] - held[new], swap
        if (missing <= 0).all():
            taken = best = _without_surplus(held, need, taken)
            missing = need - held[taken].sum(axis=0)
        prices = np.where(missing > 0, prices + 0.1 / need, prices)
    return best
