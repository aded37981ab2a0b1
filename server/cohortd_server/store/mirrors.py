"""The mirrors that one replica holds."""

import math
import threading
from collections import OrderedDict
from typing import Any

import numpy as np

from cohortd_server import metrics
from cohortd_server.selection import limits
from cohortd_server.selection.population import Changes
from cohortd_server.selection.records import blank_record
from cohortd_server.store.connection import Connection
from cohortd_server.store.mirror import Mirror

_INDEX_BYTES = 64  # for a client's id and lease


class _BoundedMirror(Mirror):
    """Refuses to grow a population past what one replica may hold.

    A table has room for every client, so one small call with a new job or server can cost gigabytes.
    """

    def __init__(self, connection: Connection, name: str, most_bytes: float) -> None:
        super().__init__(connection, name)
        self._most_mib = most_bytes / 2**20
        self._shape, self._row_bytes = (-1, -1), 0

    def commit(self, changes: Changes, **conditions: Any) -> bool:
        if changes.new_ids or changes.grows:
            self._check_room(changes)
        return super().commit(changes, **conditions)

    def _check_room(self, changes: Changes) -> None:
        population = self.population
        tables, servers = population.tables, population.catalog.servers
        added = [change.table for change in changes.rows if change.table not in tables]
        added += [("server", *server) for server in changes.servers if server not in servers]
        if not added and not changes.new_ids:
            return
        if added or self._shape != (len(tables), len(servers)):
            keys = {*tables, *added, *(("server", *server) for server in servers)}
            self._row_bytes = _INDEX_BYTES + sum(blank_record(key).itemsize for key in keys)
            self._shape = (-1, -1) if added else (len(tables), len(servers))
        mib = (population.directory.size + len(changes.new_ids or ())) * self._row_bytes / 2**20
        limits.check(
            "MiB in the population", mib, self._most_mib, "delete a job, or raise --mirror-memory-mb"
        )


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
                self._mirrors[population] = _BoundedMirror(self.connection, population, self._most_bytes)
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
