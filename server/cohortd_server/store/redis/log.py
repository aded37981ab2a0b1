"""A population's state at one point of its log, and how it moves to the next."""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.signals import registry
from cohortd_server.selection.state.layout import TableKey
from cohortd_server.selection.state.population import Population
from cohortd_server.store import codec
from cohortd_server.store.redis import table_pages
from cohortd_server.store.redis.keys import Keys
from cohortd_server.store.redis.stored_format import FIRST_LAYOUTS, Checkpoint, Entry
from cohortd_server.store.redis.writes import Writes

_CHECKPOINT_COMMITS = 64
_CHECKPOINT_BYTES = 2 << 20
# A checkpoint holds every open round, so with many it comes seldom enough that a commit's share is fixed.
_ROUNDS_PER_COMMIT, _BYTES_PER_ROUND = 8, 512
_LOG_COMMITS = 4_096
_LOG_BYTES = 16 << 20


class BrokenHistory(Exception):
    """Redis's history does not continue this one: its log has moved on too far, or it went back in time."""


@dataclass
class Commit:
    sequence: int
    time_ms: int
    size: int
    entry: Entry

    @classmethod
    def read(cls, item: Any) -> Self:
        """From an item of XRANGE, whose one field is named by the time of the commit."""
        name, fields = item
        time_ms, data = next(iter(fields.items())) if isinstance(fields, dict) else fields
        return cls(int(name.partition(b"-")[0]), int(time_ms), len(data), codec.decode(data, Entry))


class LogState:
    """A commit writes its rows only to the log. Every so often one also updates the changed pages."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        checkpoint.catalog.layouts = FIRST_LAYOUTS | checkpoint.catalog.layouts
        self.population = Population(registry.layouts(), checkpoint.catalog)
        self.population.directory.extend(checkpoint.clients)
        self.sequence, self.token = checkpoint.sequence, checkpoint.token
        self.paged = 0
        """The commit that this replica last brought the pages up to. Redis checks it when it is relied on."""
        self._unpaged: dict[TableKey, list[tuple[int, Array]]] = defaultdict(list)
        self._unpaged_commits = self._unpaged_bytes = 0
        self._erased = False
        self._recent_sizes: deque[int] = deque(maxlen=_LOG_COMMITS)

    def advance(self, commit: Commit) -> None:
        if commit.entry.previous_token != self.token:
            raise BrokenHistory
        if commit.entry.checkpointed:
            self._unpaged.clear()
            self._erased = False
            self._unpaged_commits = self._unpaged_bytes = 0
        self.token = b"partly applied"  # matches no history, so a failure here leads to a reload
        self.population.now_ms = commit.time_ms
        changes = commit.entry.changes
        for key in self.population.tables_of(changes.deleted_job) if changes.deleted_job else ():
            self._unpaged.pop(key, None)
        self.population.directory.extend(commit.entry.clients)
        for key, rows in self.population.apply(changes):
            self._unpaged[key].append((commit.sequence, rows))
        # What is erased must leave the pages with the very next commit.
        self._erased |= bool(changes.erased is not None or changes.renamed or changes.deleted_job)
        self._unpaged_commits += 1
        self._unpaged_bytes += commit.size
        self._recent_sizes.append(commit.size)
        self.sequence, self.token = commit.sequence, commit.entry.token

    @property
    def checkpoint_due(self) -> bool:
        rounds = len(self.population.catalog.open_rounds)
        return (
            self._erased
            or self._unpaged_commits >= max(_CHECKPOINT_COMMITS, rounds // _ROUNDS_PER_COMMIT)
            or self._unpaged_bytes >= max(_CHECKPOINT_BYTES, rounds * _BYTES_PER_ROUND)
        )

    def unpaged_rows(self) -> dict[TableKey, Array]:
        """The rows that have changed since the checkpoint and since `paged`."""
        changed = {
            key: [rows for sequence, rows in commits if sequence > self.paged and len(rows)]
            for key, commits in self._unpaged.items()
        }
        return {key: np.concatenate(parts) for key, parts in changed.items() if parts}

    def encode_pages(self, keys: Keys, changed: dict[TableKey, Array]) -> dict[str, table_pages.Pages]:
        """By their key in Redis."""
        population = self.population
        return {keys.table(key): table_pages.encode(population, key, rows) for key, rows in changed.items()}

    def checkpoint(self) -> Checkpoint:
        population = self.population
        return Checkpoint(
            self.sequence, self.token, population.directory.size, list(population.tables), population.catalog
        )

    def write_checkpoint(self, keys: Keys, writes: Writes) -> None:
        """The pages must be current by the end of these writes."""
        writes.set(keys.checkpoint, codec.encode(self.checkpoint()))
        # Older commits stay for a while, so that other replicas can catch up without reloading.
        kept = int(np.searchsorted(np.cumsum(np.array(self._recent_sizes)[::-1]), _LOG_BYTES))
        writes.trim_log(self.sequence + 1 - kept)
