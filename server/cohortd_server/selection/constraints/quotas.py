"""Constraints on the cohort as a whole: required and preferred clients, and bounds for each group.

The strategy still ranks. Its ranking is walked in order, skipping clients that would break a bound, and it is
asked again about the clients that still fit until the cohort is full.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cohortd.columns import Array
from cohortd.errors import InvalidRequest, NotEnoughClients
from cohortd_server.selection.constraints.eligibility import among, label_texts, labels
from cohortd_server.selection.filters import Screening
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.state.arrays import sorted_distinct
from cohortd_server.selection.state.ids import NO_NAME, Ids
from cohortd_server.selection.strategies.base import Choice, strategy_of


def _by_key(bounds: Mapping[Any, int] | None) -> dict[int, int]:
    return dict(
        zip(Ids.of("groups", bounds or (), labels=True).keys.tolist(), (bounds or {}).values(), strict=True)
    )


def group_minimums(pool: Pool) -> dict[int, int]:
    """By key. `at_least` holds for the group of every candidate, in this pool or not."""
    groups, least = pool.context.request.constraints.groups, {}
    if groups and groups.at_least:
        present = sorted_distinct(labels(Pool(pool.context), groups.by))
        least = dict.fromkeys(present[present != NO_NAME].tolist(), groups.at_least)
    return least | _by_key(groups.at_least_in if groups else None)


def named_clients(pool: Pool) -> Array:
    """Indexes of the required clients in this pool, and then of the preferred."""
    request = pool.context.request
    at = pool.indexes(np.concatenate([request.positions_of(name) for name in ("required", "preferred")]))
    return np.fromiter(dict.fromkeys(at[at >= 0].tolist()), np.intp)


class Quotas:
    """Built for one decision, and raises at once if no cohort of `count` can meet the constraints.

    A top-up's bounds are on those `in_flight` and its cohort together. Where a group is under its minimum and
    has nobody to add, its places stay empty.
    """

    def __init__(self, screening: Screening, count: int, in_flight: Counter[int] | None = None) -> None:
        self._screening, self._pool, self._count = screening, screening.eligible, count
        self._request = request = self._pool.context.request
        self._groups = groups = request.constraints.groups
        self._keys = labels(self._pool, groups.by) if groups else np.zeros(len(self._pool), np.uint64)
        self._default_most = math.inf if groups is None or groups.at_most is None else groups.at_most
        self._most = _by_key(groups.at_most_in if groups else None)
        self._least = group_minimums(self._pool)
        self._required = self._find_required()
        self._taken: dict[int, None] = {}
        self._held = Counter(in_flight)
        self._owed = sum(max(0, least - self._held[key]) for key, least in self._least.items())
        self._check_feasible()

    def _name(self, key: int) -> str:
        assert self._groups
        named = {*(self._groups.at_least_in or ()), *(self._groups.at_most_in or ())}
        texts = {Ids.of("groups", [name], labels=True).keys[0]: str(name) for name in named}
        text = texts.get(key) or label_texts(self._pool, self._groups.by, np.array([key], np.uint64))[0]
        return f"{self._groups.by} {text!r}"

    def _find_required(self) -> Array:
        positions = self._request.positions_of("required")
        indexes = self._pool.indexes(positions)
        if len(absent := np.flatnonzero(indexes < 0)):
            first = absent[:1]
            why = "it is not among the candidates"
            if positions[first[0]] >= 0:
                rule, value, wants = self._screening.failures(positions[first])[0]
                why = f"{rule.replace('_', ' ')} (it has {value}; wanted: {wants})"
            client = self._request.named["required"].take(first).tolist()[0]
            others = f"; {len(absent) - 1} more required client(s) cannot either" if len(absent) > 1 else ""
            raise self._refusal(f"required client {client!r} cannot be selected: {why}{others}")
        return indexes

    def _refusal(self, message: str) -> NotEnoughClients:
        return NotEnoughClients(message, self._screening.counts())

    def _check_feasible(self) -> None:
        required = Counter(self._keys[self._required].tolist())
        for key, needed in (required | Counter(self._least)).items():
            if needed > (most := self._most.get(key, self._default_most)):
                raise InvalidRequest(f"{self._name(key)} needs {needed} clients but may have at most {most}")
        needed = sum((required | Counter(self._least)).values())
        if needed > (places := self._request.concurrency or self._count):
            raise InvalidRequest(
                f"required clients and minimums need {needed} places, but the cohort has {places}"
            )
        if self._least and not self._request.concurrency:
            keys, sizes = np.unique(self._keys, return_counts=True)
            eligible = dict(zip(keys.tolist(), sizes.tolist(), strict=True))
            for key, least in self._least.items():
                if eligible.get(key, 0) < least:
                    assert self._groups
                    why = self._screening.counts(labels(self._screening.everyone, self._groups.by) == key)
                    raise NotEnoughClients.counted(eligible.get(key, 0), least, why, f" in {self._name(key)}")

    def choose(self, count: int, spare: int) -> Choice:
        """Up to `count` primaries and `spare` backups; fewer if the groups' maximums allow no more."""
        pool = self._pool
        preferred = pool.indexes(self._request.positions_of("preferred"))
        extra = count if self._groups else len(self._required) + len(preferred)
        choice = strategy_of(self._request).choose(pool, count, min(spare + extra, len(pool) - count))
        for index in self._required.tolist():
            self._take(index, int(self._keys[index]))
        ranking = np.concatenate((preferred[preferred >= 0], choice.primary, choice.reserve))
        self._fill(ranking, self._count if self._request.concurrency else count)
        primaries = len(self._taken)
        self._fill(ranking, primaries + spare)
        taken = np.fromiter(self._taken, np.intp)
        return replace(
            choice, primary=taken[:primaries], reserve=taken[primaries:], inclusion_probability=None
        )

    def _take(self, index: int, key: int) -> None:
        self._owed -= self._held[key] < self._least.get(key, 0)
        self._held[key] += 1
        self._taken[index] = None

    def _fits(self, key: int, size: int) -> bool:
        held = self._held[key]
        room = len(self._taken) + self._owed < size
        return held < self._most.get(key, self._default_most) and (room or held < self._least.get(key, 0))

    def _fill(self, ranking: Array, size: int) -> None:
        depth = size
        while True:
            for index, key in zip(ranking.tolist(), self._keys[ranking].tolist(), strict=True):
                if len(self._taken) >= size:
                    break
                if index not in self._taken and self._fits(key, size):
                    self._take(index, key)
            missing = size - len(self._taken)
            if missing <= 0 or not len(fitting := self._fitting(size)):
                return
            depth *= 2  # so that many small groups take few passes
            ranking = fitting[self._rank(self._pool.subset(fitting), missing, depth)]

    def _fitting(self, size: int) -> Array:
        def keys(chosen: Any) -> Array:
            return np.fromiter(chosen, np.uint64)

        if len(self._taken) + self._owed >= size:
            fits = among(self._keys, keys(key for key in self._least if self._fits(key, size)))
        elif self._default_most == 0:
            fits = among(self._keys, keys(key for key in self._most if self._fits(key, size)))
        else:
            fits = ~among(
                self._keys, keys(key for key in {*self._held, *self._most} if not self._fits(key, size))
            )
        fits[np.fromiter(self._taken, np.intp)] = False
        return np.flatnonzero(fits)

    def _rank(self, pool: Pool, missing: int, depth: int) -> Array:
        count = min(missing, len(pool))
        try:
            choice = strategy_of(self._request).choose(pool, count, min(depth, len(pool) - count))
            ranking = np.concatenate((choice.primary, choice.reserve))
        except InvalidRequest:  # none of these clients has the column that the strategy ranks by
            ranking = np.empty(0, np.intp)
        return ranking if len(ranking) else pool.random(depth)

    def named_first(self, primary: Array) -> tuple[int, int]:
        """How many primaries were required, and how many preferred. They come first, in that order."""
        preferred = self._pool.indexes(self._request.positions_of("preferred"))
        leading = np.logical_and.accumulate(np.isin(primary[len(self._required) :], preferred))
        return len(self._required), int(np.count_nonzero(leading))

    def check_funded(self, primary: Array) -> None:
        held = Counter(self._keys[primary].tolist())
        if len(unfunded := np.setdiff1d(self._required, primary)):
            client = self._pool.ids.take(unfunded[:1]).tolist()[0]
            raise self._refusal(f"required client {client!r} cannot be selected: the bandwidth ran out")
        for key, least in self._least.items():
            if held[key] < least and not self._request.concurrency:
                raise self._refusal(
                    f"{held[key]} of {least} needed in {self._name(key)}: the bandwidth ran out"
                )
