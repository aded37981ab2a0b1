"""Reading a population from Redis in small steps, while other replicas go on committing."""

from typing import Any

import numpy as np

from cohortd_server import metrics
from cohortd_server.selection.directory import Directory
from cohortd_server.store import codec
from cohortd_server.store.codec import Checkpoint
from cohortd_server.store.keys import Keys
from cohortd_server.store.log import Commit, Diverged, State

_TABLE_PAGES_PER_READ = 4_000
_ID_PAGES_PER_READ = 1_000


def load(redis: Any, keys: Keys) -> State:
    """Pages read after the checkpoint may be newer than it; replaying the log over them evens that out.

    The log is read along with each batch. That keeps a slow load from falling off its end, and breaks the
    chain of tokens if Redis went back in time between two batches.
    """
    stored_format, stored = (
        redis.pipeline(transaction=False).hget(keys.head, "format").get(keys.checkpoint).execute()
    )
    codec.check_format(stored_format)
    checkpoint = codec.decode(stored, Checkpoint) if stored else Checkpoint()
    state, commits = State(checkpoint), list[Commit]()
    for key in checkpoint.tables:
        table, cursor = state.population.writable_table(key), 0
        while True:
            after = commits[-1].sequence if commits else checkpoint.sequence
            reads = redis.pipeline(transaction=False).hscan(
                keys.table(key), cursor, count=_TABLE_PAGES_PER_READ
            )
            (cursor, pages), items = reads.xrange(keys.log, f"({after}-0").execute()
            codec.read_table_pages(table, pages)
            commits += map(Commit.read, items)
            if not cursor:
                break
    read_ids(redis, keys, state.population.directory, checkpoint.clients)
    replay(redis, keys, state, commits)
    metrics.MIRROR_LOADS.inc()
    return state


def replay(redis: Any, keys: Keys, state: State, commits: list[Commit]) -> None:
    if commits:
        read_ids(redis, keys, state.population.directory, commits[-1].entry.clients)
    for commit in commits:
        state.advance(commit)


def read_ids(redis: Any, keys: Keys, directory: Directory, size: int) -> None:
    """Grow the directory to `size` rows."""
    while directory.size < size:
        pages = redis.hmget(keys.ids, list(codec.id_page_range(directory.size, size)[:_ID_PAGES_PER_READ]))
        if None in pages:
            raise Diverged
        ids, held = codec.read_id_pages(pages), (directory.size - 1) % codec.IDS_PER_PAGE
        new = np.arange(held, min(len(ids), held + size - directory.size))
        if not len(new):
            raise Diverged
        directory.add(ids.take(new))
