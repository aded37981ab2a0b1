"""Reading a population from Redis in small steps, while other replicas go on committing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cohortd.columns import Array
from cohortd_server import metrics
from cohortd_server.selection.state.arrays import sorted_distinct
from cohortd_server.selection.state.ids import Ids
from cohortd_server.selection.summary.record import JobSummary
from cohortd_server.store import codec
from cohortd_server.store.redis import id_pages, table_pages
from cohortd_server.store.redis.connection import Connection
from cohortd_server.store.redis.keys import Keys
from cohortd_server.store.redis.log import BrokenHistory, Commit, LogState
from cohortd_server.store.redis.stored_format import Checkpoint, check_format

_TABLE_PAGES_PER_READ = 4_000
_DENSE_SHARE = 0.36  # of the rows, a little over what a table takes for dense
_IDS_PER_READ = 1_000 * id_pages.PAGE_ROWS


def load(connection: Connection, keys: Keys) -> LogState:
    """Pages read after the checkpoint may be newer than it; replaying the log over them evens that out.

    The log is read after each batch. That keeps a slow load from falling off its end, and breaks the
    chain of tokens if Redis went back in time between two batches.
    """
    with connection.pinned(keys.head) as redis:
        stored = redis.get(keys.checkpoint)
        check_format(redis.hget(keys.head, "format"))
        checkpoint = codec.decode(stored, Checkpoint) if stored else Checkpoint()
        state, commits = LogState(checkpoint), list[Commit]()
        for key in checkpoint.tables:
            # The first pages wait until they show if the table is dense, or it would be laid out often.
            gathered: dict[bytes, bytes] = {}
            lacking = _DENSE_SHARE * checkpoint.clients * state.population.stored_bytes(key)
            for pages in hash_batches(redis, keys.table(key), _TABLE_PAGES_PER_READ):
                commits += commits_after(redis, keys, commits[-1].sequence if commits else state.sequence)
                gathered |= pages
                if (lacking := lacking - sum(map(len, pages.values()))) <= 0:
                    table_pages.load(state.population, key, gathered)
                    gathered = {}
            table_pages.load(state.population, key, gathered)
        for job in checkpoint.catalog.jobs:
            if summary := redis.get(keys.summary(job)):
                state.population.summaries.by_job[job] = codec.decode(summary, JobSummary)
        for rows, ids in _read_ids(redis, keys, np.arange(1, checkpoint.clients)):
            state.population.directory.put(rows, ids)
        replay(redis, keys, state, commits)
    metrics.MIRROR_LOADS.inc()
    return state


def hash_batches(redis: Any, key: str, size: int) -> Iterator[dict[bytes, bytes]]:
    """At least one batch. `redis` must be pinned."""
    cursor = None
    while cursor != 0:
        cursor, batch = redis.hscan(key, cursor or 0, count=size)
        yield batch


def commits_after(redis: Any, keys: Keys, sequence: int) -> list[Commit]:
    return list(map(Commit.read, redis.xrange(keys.log, f"({sequence}-0")))


def replay(redis: Any, keys: Keys, state: LogState, commits: list[Commit]) -> None:
    """The log holds no ids, so the new ones come from their pages.

    A page that is newer than these commits differs only in rows that a later commit will name.
    """
    directory = state.population.directory
    size, given = directory.size, [np.empty(0, np.intp)]
    for commit in commits:
        changes = commit.entry.changes
        if changes.erased is not None:
            given = [np.setdiff1d(sorted_distinct(np.concatenate(given)), changes.erased, assume_unique=True)]
        given.append(np.arange(size, commit.entry.clients) if changes.new_rows is None else changes.new_rows)
        size = commit.entry.clients
    new = list(_read_ids(redis, keys, np.sort(np.concatenate(given))))  # first, as it can fail
    for commit in commits:
        state.advance(commit)
    for rows, ids in new:
        directory.put(rows, ids)


def _read_ids(redis: Any, keys: Keys, wanted: Array) -> Iterator[tuple[Array, Ids]]:
    """Those of these sorted rows that are occupied, with their ids."""
    for start in range(0, len(wanted), _IDS_PER_READ):
        numbers = id_pages.numbers_of(rows := wanted[start : start + _IDS_PER_READ])
        for first in range(0, len(numbers), _IDS_PER_READ // id_pages.PAGE_ROWS):
            part = numbers[first : first + _IDS_PER_READ // id_pages.PAGE_ROWS]
            if None in (pages := redis.hmget(keys.ids, part.tolist())):
                raise BrokenHistory
            held, ids, occupied = id_pages.decode(part, pages)
            count = np.searchsorted(rows, (part[-1] + 1) * id_pages.PAGE_ROWS, side="right")
            at, rows = np.searchsorted(held, rows[:count]), rows[count:]
            if at[-1] == len(held):
                raise BrokenHistory
            at = at[occupied[at]]
            yield held[at], ids.take(at)
