"""A store in the memory of one process. It keeps nothing once the process ends."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.rounds.round import Round
from cohortd_server.selection.sharing.note import Note
from cohortd_server.selection.signals import registry
from cohortd_server.selection.state.population import Changes, Population
from cohortd_server.selection.strategies.learned.steps import LESSON_STEPS, REPLAY_STEPS, AgentName
from cohortd_server.store import base, codec
from cohortd_server.store.base import Lesson, Mirror, Store
from cohortd_server.store.check_ins import MemoryCheckIns
from cohortd_server.store.commit_lock import CommitLock

K = TypeVar("K")


class _Archive(Generic[K]):
    """Stays within a budget of bytes by dropping its oldest records, but never the newest."""

    def __init__(self, budget: int) -> None:
        self.records: OrderedDict[K, bytes] = OrderedDict()
        self._room = budget

    def keep(self, key: K, record: bytes) -> None:
        self._room -= len(record) - (
            len(self.records[key]) if key in self.records else -base.ARCHIVE_OVERHEAD
        )
        self.records[key] = record
        while self._room < 0 and len(self.records) > 1:
            self._room += len(self.records.popitem(last=False)[1]) + base.ARCHIVE_OVERHEAD


@dataclass
class _Agent:
    replay: dict[int, Array] = field(default_factory=dict)
    new_steps: int = 0
    version: int = 0
    checkpoint: bytes | None = None
    policy: Array | None = None


class MemoryAgents:
    def __init__(self) -> None:
        self.by_name: defaultdict[AgentName, _Agent] = defaultdict(_Agent)

    def policy(self, name: AgentName) -> Array | None:
        return self.by_name[name].policy

    def record(self, name: AgentName, step: Array) -> None:
        agent = self.by_name[name]
        agent.replay[int(step["round"])] = step  # a late result corrects its round's step
        if len(agent.replay) > REPLAY_STEPS:
            del agent.replay[next(iter(agent.replay))]
        agent.new_steps += 1

    def delete_job(self, job: str) -> None:
        for name in [name for name in list(self.by_name) if name.job == job]:
            self.by_name.pop(name, None)

    def longest_wait(self) -> float:
        return 0

    def due(self) -> list[AgentName]:
        return [name for name, agent in list(self.by_name.items()) if agent.new_steps >= LESSON_STEPS]

    def begin(self, name: AgentName) -> Lesson:
        agent = self.by_name[name]
        steps, agent.new_steps = agent.new_steps, 0
        return Lesson(name, "", agent.version, agent.checkpoint, np.array(list(agent.replay.values())), steps)

    def publish(self, lesson: Lesson, policy: Array, checkpoint: bytes) -> int | None:
        if (agent := self.by_name.get(lesson.name)) is None or agent.version != lesson.version:
            return None
        agent.version, agent.policy, agent.checkpoint = agent.version + 1, policy, checkpoint
        return agent.version

    def discard(self, lesson: Lesson) -> None:
        """The weights stay as they were."""


class MemoryDemand:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._notes: dict[bytes, tuple[Note, float]] = {}

    def notes(self) -> list[Note]:
        if not self._notes:
            return []
        with self._lock:
            now = self._clock()
            self._notes = {key: entry for key, entry in self._notes.items() if entry[1] > now}
            return [note for note, _ in self._notes.values()]

    def put(self, note: Note, lifetime_ms: int) -> None:
        with self._lock:
            self._notes[note.key] = note, self._clock() + lifetime_ms / 1000

    def keep(self, key: bytes, lifetime_ms: int) -> None:
        with self._lock:
            if key in self._notes and self._notes[key][1] > (now := self._clock()):
                self._notes[key] = self._notes[key][0], now + lifetime_ms / 1000

    def drop(self, key: bytes) -> None:
        with self._lock:
            self._notes.pop(key, None)


class MemoryMirror(Mirror):
    """The only copy there is, so it is never behind."""

    agents: MemoryAgents

    def __init__(self, name: str, clock: Callable[[], float]) -> None:
        super().__init__(name, MemoryAgents(), CommitLock(lambda _: None))
        self._clock = clock
        self.check_ins = MemoryCheckIns(clock)
        self._deletions: dict[bytes, bool] = {}
        self._empty()

    def _empty(self) -> None:
        self.exists, self._population = False, Population(registry.layouts())
        self._receipts, self._rounds = _Archive[bytes](base.RECEIPT_BYTES), _Archive[int](base.ROUND_BYTES)
        self.agents.by_name.clear()
        self.demand = MemoryDemand(self._clock)

    @property
    def population(self) -> Population:
        return self._population

    def catch_up(self, request_key: bytes = b"", lock_ms: int = 0, confirmed: bool = False) -> bytes | None:
        self._population.now_ms = int(self._clock() * 1000)
        return self._receipts.records.get(request_key)

    def commit(
        self, changes: Changes, *, request_key: bytes = b"", receipt: bytes = b"", valid_until_ms: int = 0
    ) -> bool:
        for round_ in changes.closed:
            self._rounds.keep(round_.serial, codec.encode(round_))
        for serial in changes.erased_rounds:
            self._rounds.keep(serial, b"")
        if request_key:
            self._receipts.keep(request_key, receipt)
        self.catch_up()
        changes.layouts, self.exists = self._population.unstored_layouts, True
        self._population.apply(changes)
        return True

    def delete(self, request_key: bytes) -> bool:
        if request_key not in self._deletions:
            self._deletions[request_key] = self.exists
            self._empty()
        return self._deletions[request_key]

    def retained_serials(self) -> list[int]:
        return list(self._rounds.records)

    def retained_rounds(self, serials: Sequence[int], kind: type[Round] = Round) -> Iterator[Round]:
        return (codec.decode(record, kind) for record in map(self._rounds.records.get, serials) if record)


class MemoryStore(Store):
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._mirrors: dict[str, MemoryMirror] = {}
        self._lock = threading.Lock()

    def get(self, population: str) -> MemoryMirror:
        with self._lock:
            if population not in self._mirrors:
                self._mirrors[population] = MemoryMirror(population, self._clock)
            return self._mirrors[population]

    def find(self, population: str) -> MemoryMirror:
        return self._mirrors.get(population) or MemoryMirror(population, self._clock)

    def held(self) -> list[MemoryMirror]:
        return list(self._mirrors.values())

    def populations(self) -> list[str]:
        return sorted(mirror.name for mirror in self.held() if mirror.exists)

    def check(self) -> None:
        """Memory is always there."""
