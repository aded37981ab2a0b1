"""The mirrors that one replica holds."""

import math
import threading
from collections import OrderedDict

import numpy as np

from cohortd_server import metrics
from cohortd_server.store.connection import Connection
from cohortd_server.store.mirror import Mirror


class Mirrors:
    """Drops the least recently used mirror when full. A call still using it is safe, like another replica."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._most, self._most_bytes = 256, math.inf
        self._mirrors: OrderedDict[str, Mirror] = OrderedDict()
        self._lock = threading.Lock()

    def limit(self, count: int, size: int) -> None:
        self._most, self._most_bytes = count, size

    def get(self, population: str) -> Mirror:
        with self._lock:
            if population not in self._mirrors:
                self._mirrors[population] = Mirror(self.connection, population)
                if len(self._mirrors) > self._most:
                    self._mirrors.popitem(last=False)
            self._mirrors.move_to_end(population)
            return self._mirrors[population]

    def held(self) -> list[Mirror]:
        with self._lock:
            return list(self._mirrors.values())

    def trim(self) -> None:
        """Drop mirrors until the rest fit in memory. The last one stays, however large."""
        sizes = {mirror.name: _size(mirror) for mirror in self.held()}
        total = sum(sizes.values())
        with self._lock:
            while total > self._most_bytes and len(self._mirrors) > 1:
                total -= sizes.get(self._mirrors.popitem(last=False)[0], 0)
        metrics.MIRROR_BYTES.set(total)


def _size(mirror: Mirror) -> int:
    """Read without the lock, which a busy mirror would seldom give up: a moment's error does no harm."""
    try:
        population = mirror.population
    except AssertionError:  # not loaded
        return 0
    holders = [population, population.directory, *list(population.tables.values())]
    rounds = list(population.catalog.open_rounds.values())
    return sum(_array_bytes(vars(holder)) for holder in holders) + sum(
        round_.members.nbytes + len(round_.trace) for round_ in rounds
    )


def _array_bytes(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(_array_bytes, list(value.values())))
    return value.nbytes if isinstance(value, np.ndarray) else 0
