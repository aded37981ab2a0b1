"""One replica's disposable copy of a population, and the only way to change the original in Redis."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import msgspec

from cohortd.errors import LimitExceeded, Unavailable
from cohortd_server.selection.rounds.round import Round
from cohortd_server.selection.state.population import Changes, Population
from cohortd_server.store import codec, memory_budget
from cohortd_server.store.base import Mirror
from cohortd_server.store.commit_lock import CommitLock
from cohortd_server.store.redis import id_pages, loader, table_pages
from cohortd_server.store.redis.agents import RedisAgents
from cohortd_server.store.redis.check_ins import RedisCheckIns
from cohortd_server.store.redis.connection import Connection, Script, using_redis
from cohortd_server.store.redis.demand import RedisDemand
from cohortd_server.store.redis.keys import Keys
from cohortd_server.store.redis.log import BrokenHistory, Commit, LogState
from cohortd_server.store.redis.stored_format import FORMAT, Entry, check_format
from cohortd_server.store.redis.table_pages import Pages
from cohortd_server.store.redis.writes import Writes

_DELETE = Script("delete_population")
_ROUNDS_PER_READ = 200
_COMMITS_PER_READ = 256
_MAX_RELOADS = 3
_ALONE_AFTER_COMMITS = 32
_FRESH_SECONDS = 0.5


class RedisMirror(Mirror):
    agents: RedisAgents
    demand: RedisDemand

    def __init__(
        self,
        connection: Connection,
        name: str,
        budget_bytes: float,
        after_round: Callable[["RedisMirror", int], None],
    ) -> None:
        """`after_round` is called with the number of rows, once a commit has ended a round."""
        self.connection, self.keys = connection, Keys(name)
        super().__init__(
            name, RedisAgents(connection, name), CommitLock(partial(_unlock, connection, self.keys))
        )
        self.budget_bytes, self._after_round = budget_bytes, after_round
        self.check_ins = RedisCheckIns(connection, self.keys.check_ins)
        self.demand = RedisDemand(connection, self.keys.demand)
        self._state: LogState | None = None
        self._unapplied: Commit | None = None
        self._heard_at = -math.inf
        self._commits_alone = _ALONE_AFTER_COMMITS

    @property
    def population(self) -> Population:
        return self.state.population

    @property
    def state(self) -> LogState:
        assert self._state, "catch up first"
        if self._unapplied:
            self._apply_last_commit()
        return self._state

    def _apply_last_commit(self) -> None:
        """This replica's own commit is applied late, so that its answer goes first."""
        if self._state and (commit := self._unapplied):
            self._unapplied = None
            self._state.advance(commit)

    def settle(self) -> None:
        """Apply the last commit now, unless another call has the lock and will. Call without the lock."""
        if self._unapplied and self.lock.acquire(blocking=False):
            try:
                self._apply_last_commit()
            finally:
                self.lock.release()

    @property
    def nbytes(self) -> int:
        return self.check_ins.table.nbytes + (state.population.nbytes if (state := self._state) else 0)

    def clock_ms(self) -> int:
        since = time.monotonic() - self._heard_at
        return self.population.now_ms + (int(since * 1000) if math.isfinite(since) else 0)

    def heard_within(self, seconds: float) -> bool:
        return time.monotonic() - self._heard_at < seconds

    @property
    def probably_current(self) -> bool:
        recent = self.heard_within(_FRESH_SECONDS)
        return recent and (self.commit_lock.held or self._commits_alone >= _ALONE_AFTER_COMMITS)

    @property
    def replicated(self) -> bool:
        with using_redis("check"):
            return self.connection.is_replicated(self.keys)

    def catch_up(self, request_key: bytes = b"", lock_ms: int = 0, confirmed: bool = False) -> bytes | None:
        self._heard_at = -math.inf
        for _ in range(_MAX_RELOADS):
            try:
                if self._state is None:
                    with using_redis("load"):
                        self._state = loader.load(self.connection, self.keys)
                with using_redis("catch_up"):
                    return self._read_log(self.state, request_key, lock_ms, confirmed)
            except BrokenHistory:
                self._state = None
        raise Unavailable(
            f"the stored history of population {self.name!r} keeps breaking off while it is read"
        )

    def _read_log(self, state: LogState, request_key: bytes, lock_ms: int, confirmed: bool) -> bytes | None:
        while True:
            now_ms, stored_format, token, receipt, must_wait, items, demanded = self.connection.catch_up(
                self.keys,
                (self.commit_lock.replica, state.sequence, _COMMITS_PER_READ, request_key, lock_ms),
                confirmed,
            )
            check_format(stored_format)
            self.demand.exists = bool(demanded)
            if lock_ms and not receipt:
                self.commit_lock.note_answer(granted=not must_wait)
            if items:
                self._commits_alone = 0
                loader.replay(self.connection.redis, self.keys, state, list(map(Commit.read, items)))
            if state.token == token:
                state.population.now_ms, self._heard_at = now_ms, time.monotonic()
                return receipt or None
            if not items:
                raise BrokenHistory

    def commit(
        self,
        changes: Changes,
        *,
        request_key: bytes = b"",
        receipt: bytes = b"",
        valid_until_ms: int = 0,
    ) -> bool:
        state = self.state
        memory_budget.check(self, changes)
        changes.layouts = state.population.unstored_layouts
        checkpointed = state.checkpoint_due
        closed = [codec.encode(round_) for round_ in changes.closed]  # for both the log and the archive
        writes = self._writes(state, changes, closed)
        paged = state.paged if checkpointed else 0
        if request_key:
            writes.keep_receipt(request_key, receipt)
        clients = state.population.directory.size
        if changes.new_rows is not None:
            clients = max(clients, int(changes.new_rows.max()) + 1)
        entry = Entry(state.token, os.urandom(12), checkpointed, clients, changes)
        stored = msgspec.structs.replace(changes, new_ids=None, closed=list(map(msgspec.Raw, closed)))
        logged = codec.encode(msgspec.structs.replace(entry, changes=stored))
        sequence, keep = state.sequence + 1, self.commit_lock.worth_keeping
        alone = bool(changes.opened) and not self.demand.exists
        conditions = paged, valid_until_ms, alone
        plan = writes.plan(str(FORMAT), self.commit_lock.replica, str(sequence), *conditions, keep)
        script = self.connection.commit if changes.grows else self.connection.commit_even_if_full
        self._heard_at = -math.inf
        with using_redis("commit"):
            now_ms = script(
                writes.keys, (plan, state.token, entry.token, request_key, logged, *writes.values)
            )
        if now_ms is None:
            if paged:  # those pages may be what Redis lacks
                state.paged = 0
            return False
        self._unapplied = Commit(sequence, now_ms, len(logged), entry)
        self._heard_at, self.commit_lock.held = time.monotonic(), keep
        self._commits_alone += 1
        if changes.closed:
            self._after_round(self, clients)
        return True

    def _writes(self, state: LogState, changes: Changes, closed: list[bytes]) -> Writes:
        writes = Writes(self.keys)
        if state.checkpoint_due:
            self._add_pages(state, writes)
            state.write_checkpoint(self.keys, writes)
        directory = state.population.directory
        if changes.new_ids and changes.new_rows is not None:
            writes.set_pages(self.keys.ids, id_pages.encode(directory, changes.new_rows, changes.new_ids))
        if changes.erased is not None:  # no call both erases and adds
            writes.set_pages(self.keys.ids, id_pages.encode(directory, changes.erased, "vacated"))
        for round_, record in zip(changes.closed, closed, strict=True):
            writes.keep_round(round_.serial, record)
        for serial in changes.erased_rounds:
            writes.keep_round(serial, b"")
        for key in state.population.tables_of(changes.deleted_job) if changes.deleted_job else ():
            writes.delete(self.keys.table(key))
        for job, folded in changes.folded.items():
            writes.set(self.keys.summary(job), codec.encode(folded.summary))
        if changes.deleted_job is not None:
            writes.delete(self.keys.summary(changes.deleted_job))
        return writes

    def _add_pages(self, state: LogState, writes: Writes) -> None:
        """Redis serves nobody else during a script, so a large cohort's pages go ahead of the commit."""
        pages = state.encode_pages(self.keys, state.unpaged_rows())
        if sum(len(part.numbers) for part in pages.values()) > table_pages.PAGES_PER_SCRIPT:
            with suppress(LimitExceeded):  # a full Redis still takes them with a commit that frees room
                if self.write_pages(state, pages, state.sequence, state.token):
                    return
        writes.set_tables_pages(pages)

    def write_pages(self, state: LogState, pages: dict[str, Pages], sequence: int, token: bytes) -> bool:
        """Store the pages as they were at this commit, if it is still the latest. It needs no lock."""
        batches, paged = table_pages.in_batches(pages), state.paged
        marks = ["", *(os.urandom(8).hex() for _ in batches[1:]), ""]
        for batch, before, after in zip(batches, marks, marks[1:], strict=False):
            writes = Writes(self.keys)
            writes.set_tables_pages(batch)
            arguments = writes.plan(str(sequence), paged, before, after), token, *writes.values
            with using_redis("write_pages"):
                if not self.connection.write_pages(writes.keys, arguments):
                    return False
        state.paged = sequence
        return True

    def delete(self, request_key: bytes) -> bool | None:
        keys, state = self.keys, self.state
        agents = (key for name in self.agents.names() for key in self.agents.keys_of(name))
        own = {keys.demand, *keys.of_commits, *map(keys.table, state.population.tables), *agents}
        own.update(map(keys.summary, state.population.catalog.jobs))
        note, self._heard_at = keys.named("deleted", request_key.hex()), -math.inf
        with using_redis("delete_population"):
            existed = self.connection.write(_DELETE, (keys.head, note, *own), (state.token,))
        if existed:
            self._state = None
        return None if existed is None else bool(existed)

    def retained_serials(self) -> list[int]:
        with using_redis("read_rounds"):
            return list(map(int, self.connection.redis.lrange(self.keys.round_order, 0, -1)))

    def retained_rounds(self, serials: Sequence[int], kind: type[Round] = Round) -> Iterator[Round]:
        for start in range(0, len(serials), _ROUNDS_PER_READ):
            with using_redis("read_rounds"):
                stored = self.connection.redis.hmget(
                    self.keys.rounds, list(serials[start : start + _ROUNDS_PER_READ])
                )
            yield from (codec.decode(record, kind) for record in stored if record)


def _unlock(connection: Connection, keys: Keys, replica: str) -> None:
    with suppress(Unavailable), using_redis("unlock"):  # it also ends by itself
        connection.unlock([keys.commit_lock, keys.next_holder], [replica])
