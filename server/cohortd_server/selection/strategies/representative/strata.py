"""Which stratum each client is in."""

from collections.abc import Mapping

import numpy as np

from cohortd.columns import Array, unknown_name
from cohortd.constraints import strata_names
from cohortd.errors import InvalidRequest
from cohortd_server.selection import limits
from cohortd_server.selection.constraints.eligibility import attribute_names, labels
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.state.arrays import sorted_distinct

_MOST_NAMES = 3
_TIERS = 4
_SIZE_CLASSES = 32


class Strata:
    """Nested: a constraint's groups outermost, then those that are `named`, then shares within a factor of 2.

    A client's code has a digit for each of these. Dividing it by one of `divisors` drops the inner digits.
    """

    def __init__(self, pool: Pool, named: str, shares: Array) -> None:
        names = strata_names(named)
        if len(names) > _MOST_NAMES:
            raise InvalidRequest(f"strata is {named!r}: name at most {_MOST_NAMES}")
        if groups := pool.context.request.constraints.groups:
            names = list(dict.fromkeys([groups.by, *names]))
        self._pool, self.codes, self.divisors = pool, np.zeros(len(pool), np.int64), list[int]()
        for digits in (*(_digits(pool, name) for name in names), _size_classes(shares)):
            base = int(digits.max()) + 1
            self.codes *= base
            self.codes += digits
            self.divisors = [1, *(divisor * base for divisor in self.divisors)]

    def shuffled(self, among: Array) -> Array:
        """These clients by code, and in random order within a stratum."""
        order = self._pool.random(len(among), among)
        codes = self.codes.astype(np.min_scalar_type(self.codes.max()))  # small ones sort in one pass
        shuffled: Array = order[np.argsort(codes[order], kind="stable")]
        return shuffled

    def numbers(self, clients: Array) -> Array:
        """Their named strata, counted from 0."""
        codes = self.codes[clients] // self.divisors[1] if len(self.divisors) > 1 else 0 * clients
        return np.unique(codes, return_inverse=True)[1].astype(np.uint32)

    def owed(self, minimums: Mapping[int, int], taken: Array) -> Array:
        """By outermost digit: how many more clients each of the constraint's groups needs."""
        groups = self._pool.context.request.constraints.groups
        assert groups
        keys = sorted_distinct(labels(self._pool, groups.by)).tolist()
        held = np.bincount(self.codes[taken] // self.divisors[-1], minlength=len(keys))
        owed: Array = np.array([minimums.get(key, 0) for key in keys]) - held
        return owed


def _digits(pool: Pool, name: str) -> Array:
    """An attribute of the caller's own goes before a built-in name. The unknown are a stratum."""
    if name in (attributes := attribute_names(pool)):
        keys = labels(pool, name)
        distinct = sorted_distinct(keys)
        limits.check(f"strata by {name}", len(distinct), limits.LABELS, "use a coarser attribute")
        return distinct.searchsorted(keys)
    if name == "speed":
        return _quartiles(pool.known_seconds())
    if name == "size":
        return _quartiles(pool.required("num_samples"))
    if name == "labels":
        counts = pool.required("label_counts")
        commonest: Array = np.where(np.isnan(counts[:, 0]), counts.shape[1], counts.argmax(axis=1))
        return commonest
    raise unknown_name("stratum", name, {"speed", "size", "labels", *attributes})


def _quartiles(values: Array) -> Array:
    unknown = np.isnan(values)
    tiers, known = unknown * np.uint8(_TIERS), np.sort(values[~unknown])
    for tier in range(1, _TIERS) if len(known) else ():
        tiers += values >= known[len(known) * tier // _TIERS]
    result: Array = tiers
    return result


def _size_classes(shares: Array) -> Array:
    classes: Array = np.minimum(np.frexp(shares.max() / shares)[1] - 1, _SIZE_CLASSES - 1)
    return classes
