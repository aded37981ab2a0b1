"""What the engine needs of a store."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from cohortd.columns import Array
from cohortd_server.selection.rounds.round import Round
from cohortd_server.selection.sharing.note import Note
from cohortd_server.selection.state.population import Changes, Population
from cohortd_server.selection.strategies.learned.steps import AgentName
from cohortd_server.store.check_ins import CheckIns
from cohortd_server.store.commit_lock import CommitLock

RECEIPT_BYTES = 16 << 20
ROUND_BYTES = 32 << 20
"""A population retains this much of its latest receipts, and of the rounds that ended last."""
ARCHIVE_OVERHEAD = 128
"""What a store is taken to spend on a receipt or a round, besides its bytes."""


@dataclass(frozen=True)
class Lesson:
    """What a learner needs to train one agent, and the right to."""

    name: AgentName
    token: str
    version: int
    checkpoint: bytes | None
    replay: Array
    new_steps: int


class Agents(Protocol):
    """The replays and weights of a population's agents. None of it holds a client id."""

    def policy(self, name: AgentName) -> Array | None: ...
    def record(self, name: AgentName, step: Array) -> None: ...
    def delete_job(self, job: str) -> None: ...
    def longest_wait(self) -> float: ...
    def due(self) -> list[AgentName]: ...
    def begin(self, name: AgentName) -> Lesson | None: ...
    def publish(self, lesson: Lesson, policy: Array, checkpoint: bytes) -> int | None: ...
    def discard(self, lesson: Lesson) -> None: ...


class Demand(Protocol):
    """A population's notes of what jobs need. They expire on the store's clock, and are in no commit."""

    def notes(self) -> list[Note]:
        """Hold the mirror's lock."""

    def put(self, note: Note, lifetime_ms: int) -> None: ...
    def keep(self, key: bytes, lifetime_ms: int) -> None:
        """Restart the clock of a note, if it is still there."""

    def drop(self, key: bytes) -> None: ...


class Mirror(ABC):
    """This process's copy of a population, and the only way to change the stored one.

    Hold `lock` for every use but those of `agents`, `check_ins`, `demand`, `nbytes` and the retained rounds.
    """

    check_ins: CheckIns
    demand: Demand
    closed_round_at = -math.inf
    """When this process last committed the end of a round, on `time.monotonic`."""
    budget_bytes = math.inf
    """The memory that it may take."""

    def __init__(self, name: str, agents: Agents, commit_lock: CommitLock) -> None:
        self.name, self.agents, self.commit_lock = name, agents, commit_lock
        self.lock = threading.Lock()

    @property
    @abstractmethod
    def population(self) -> Population: ...

    @property
    def nbytes(self) -> int:
        """The memory that counts against the budget."""
        return 0

    def clock_ms(self) -> int:
        """The store's time, as near as is known without asking. The population's may be a little old."""
        return self.population.now_ms

    def heard_within(self, seconds: float) -> bool:
        """Whether it is known to have been current so short a time ago."""
        return False

    @property
    def probably_current(self) -> bool:
        """Whether to decide without catching up. A wrong guess costs only time, as `commit` checks."""
        return False

    @property
    def replicated(self) -> bool:
        """Whether what was read may be from a primary that has just been replaced."""
        return False

    @abstractmethod
    def catch_up(self, request_key: bytes = b"", lock_ms: int = 0, confirmed: bool = False) -> bytes | None:
        """Reach the store's present state and time. Returns the request's receipt if it has one.

        With `lock_ms`, also ask for the commit lock; `commit_lock.held` says whether it was granted.
        If `confirmed`, the state is that of the true primary.
        """

    @abstractmethod
    def commit(
        self, changes: Changes, *, request_key: bytes = b"", receipt: bytes = b"", valid_until_ms: int = 0
    ) -> bool:
        """Store the changes with the request's receipt. The mirror has them when it is next used.

        Returns False, with nothing done, if the mirror was behind, the request has a receipt, another replica
        has the commit lock, or the store's clock has reached `valid_until_ms`.
        """

    @abstractmethod
    def delete(self, request_key: bytes) -> bool | None:
        """Erase the population, once for each request. Says whether it existed, or None if it was behind."""

    @abstractmethod
    def retained_serials(self) -> list[int]:
        """Of the rounds that have ended and are still retained."""

    @abstractmethod
    def retained_rounds(self, serials: Sequence[int], kind: type[Round] = Round) -> Iterator[Round]:
        """Those of these that are retained, in this order, read as they are needed."""


class Store(ABC):
    """Safe to share between threads."""

    @abstractmethod
    def get(self, population: str) -> Mirror:
        """The mirror of a population that a call may bring into being."""

    @abstractmethod
    def find(self, population: str) -> Mirror:
        """`get`, but for a name that has no population nothing is kept, and so nothing is evicted."""

    @abstractmethod
    def held(self) -> Sequence[Mirror]:
        """The mirrors in this process's memory."""

    @abstractmethod
    def populations(self) -> list[str]:
        """All that are stored, in order."""

    @abstractmethod
    def check(self) -> None:
        """Raise unless the store can take a write."""
