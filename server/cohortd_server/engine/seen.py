"""Recording when clients were last seen, off the request path, so that no round pays for it."""

import math
import threading
import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from cohortd.columns import Array
from cohortd_server.engine import transaction
from cohortd_server.engine.sweep import ROWS_PER_READ
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.state import sightings
from cohortd_server.selection.state.arrays import batches, grown, sorted_distinct
from cohortd_server.selection.state.ids import Ids
from cohortd_server.selection.state.population import Changes
from cohortd_server.store.base import Mirror

_MOST_WAITING = 250_000  # ids from one sender, whose further requests are then passed over
_LEAST_SECONDS, _ROWS_A_SECOND = 60, 1_000  # a stored time is renewed no more often than both allow


@dataclass
class _Noted:
    waiting: dict[int, list[Array]] = field(default_factory=dict)
    """Keys, by the second of `time.monotonic` in which they came."""
    waiting_ids: Counter[Hashable] = field(default_factory=Counter)
    """How many, by sender."""
    passed_over: set[Hashable] = field(default_factory=set)
    times: Array = field(default_factory=lambda: np.zeros(0, np.uint32))
    """By row: when this replica last saw the client."""

    def take_in(self, keys: Array, second: int, mirror: Mirror) -> Array:
        """Note that these were seen in that second. Returns the rows whose stored time is well behind."""
        directory = mirror.population.directory
        self.times, rows = grown(self.times, directory.size), directory.find_keys(keys)
        self.times[rows] = seen_at = int(mirror.clock_ms() / 1000 - max(time.monotonic() - second, 0))
        slack = max(_LEAST_SECONDS, directory.size // _ROWS_A_SECOND)
        behind: Array = rows[(sightings.last_seen(mirror.population, rows) < seen_at - slack) & (rows != 0)]
        return behind

    def renewal(self, rows: Array, mirror: Mirror) -> tuple[None, Changes | None]:
        """Stores the times of those of these rows that are behind."""
        population = mirror.population
        rows = rows[population.directory.occupied(rows)]
        rows = sorted_distinct(rows[self.times[rows] > sightings.last_seen(population, rows)])
        change = sightings.noted(population, rows.astype(np.uint32), seen_at=self.times[rows])
        return None, Changes(rows=[change]) if len(rows) else None


class SeenLately:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._noted: WeakKeyDictionary[Mirror, _Noted] = WeakKeyDictionary()

    def note(self, mirror: Mirror, ids: Ids, sender: Hashable) -> None:
        """Each `sender` has an allowance of its own, so that a large one never hides another's clients."""
        with self._lock:
            noted = self._noted.get(mirror) or self._noted.setdefault(mirror, _Noted())
            if noted.waiting_ids[sender] < _MOST_WAITING:
                keys = ids.keys.copy()  # a view would hold the whole request
                noted.waiting.setdefault(math.ceil(time.monotonic()), []).append(keys)
                noted.waiting_ids[sender] += len(ids)
            else:
                noted.passed_over.add(sender)

    def store(self, mirror: Mirror, call: CallContext, *, exactly: bool = False) -> None:
        """Renew the stored times that have fallen well behind, or if `exactly`, all that are behind."""
        with self._lock:
            noted = self._noted.get(mirror) or _Noted()
            # One that sends without pause works off its excess, or its large requests would slow its rounds.
            excess = Counter({it: noted.waiting_ids[it] - _MOST_WAITING for it in noted.passed_over})
            waiting, noted.waiting, noted.waiting_ids, noted.passed_over = noted.waiting, {}, +excess, set()

        read = transaction.read if exactly else transaction.glance
        for second, parts in waiting.items():
            for keys in batches(np.concatenate(parts), ROWS_PER_READ):
                rows = read(mirror, call, partial(noted.take_in, keys, second))
                if len(rows) and not exactly:
                    transaction.write(mirror, call, partial(noted.renewal, rows), None)
        for rows in batches(np.flatnonzero(noted.times), ROWS_PER_READ) if exactly else ():
            transaction.write(mirror, call, partial(noted.renewal, rows), None)
