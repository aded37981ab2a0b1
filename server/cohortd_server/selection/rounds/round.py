"""A round: its members, what became of each, and how it ended."""

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from cohortd.columns import Array, Outcome
from cohortd.errors import InvalidRequest
from cohortd_server.selection.rounds.profile import Profile, Shadow

PENDING = 0
DROPPED = 100
"""With `cohortd.Outcome`, the values of a member's `outcome`. A final report drops a silent primary."""


class MemberRole(enum.IntEnum):
    PRIMARY = 0
    BACKUP = 1
    USED_BACKUP = 2


MEMBER = np.dtype([("row", "<u4"), ("role", "u1"), ("outcome", "u1"), ("duration", "<f4")])

OUTCOME_NAMES = {PENDING: "pending", DROPPED: "dropped"} | {
    outcome.value: outcome.name.lower() for outcome in Outcome
}

Ending = Literal["finished", "cancelled", "superseded", "expired"]


def joined(parts: Iterable[Array], dtype: DTypeLike = MEMBER) -> Array:
    """Members, or another column, of many rounds. Read-only. `np.concatenate` spends far longer on each."""
    return np.frombuffer(b"".join([part.tobytes() for part in parts]), dtype)


def is_in_flight(members: Array) -> Array:
    """Which of these were told to train and have no result."""
    flying: Array = (members["outcome"] == PENDING) & (members["role"] != MemberRole.BACKUP.value)
    return flying


class Verdicts(msgspec.Struct, kw_only=True):
    """How some candidates of a round fared."""

    rows: Array
    eligible: int
    failures: dict[int, tuple[str, str, str]]
    """By index into `rows`: the rule that excluded it, its value, and what the rule wanted."""
    scores: Array | None = None
    ranks: Array | None = None


class Heard(msgspec.Struct, array_like=True):
    """What a round keeps of a report, besides its members' outcomes."""

    serial: int
    at: Array
    loss_sum: float
    losses: int


class Round(msgspec.Struct, kw_only=True):
    serial: int
    """Counts the population's rounds from 1."""
    nonce: str
    """Tells this round from one that took the same serial after Redis was restored."""
    job: str
    server: str
    strategy: str
    params: dict[str, str] = {}
    job_round: int
    server_round: int
    members: Array
    """Primaries, then backups, as `MEMBER` records."""
    candidates: int = 0
    excluded: dict[str, int] = {}
    verdicts: Verdicts | None = None
    model_version: int | None = None
    exclusive: bool
    quorum: int
    lease_ms: int
    started_ms: int
    expires_ms: int = 0
    """On the Redis clock. Set when the round is opened or renewed."""
    timeout_seconds: float | None
    checked_in: bool = False
    """Whether it chose among check-ins, and so is handed to their gateways."""
    stays: Array | None = None
    """If so, beside `members`: the band of how long each had been present."""
    top_up: bool = False
    """Whether it was started for a concurrency."""
    required: int = 0
    """How many of the first members were required."""
    preferred: int = 0
    """How many members after those were taken as preferred."""
    exact: bool = False
    """Whether its sample had exact probabilities, and so no plan."""
    deadline_seconds: float | None = None
    work: Array | None = None
    """Beside the first members, which were the primaries."""
    grouped_by: str = ""
    groups: Array | None = None
    """While a top-up with group limits is open: the key of each member's value of `grouped_by`."""
    entry_level: int = 0
    trace: bytes = b""
    """The strategy's own note on this round, for learning from its results."""
    ending: Ending | None = None
    ended_ms: int = 0
    answered: Array | None = None
    """Beside the members: the seconds until each result came. NaN if with the end, or never."""
    loss_sum: float = 0.0
    losses: int = 0
    asked_by: str = ""
    terms: dict[str, str] = {}
    profile: Profile | None = None
    """A round without one is in no summary."""
    shadow: Shadow | None = None
    """Set if the caller chose the members."""

    def __post_init__(self) -> None:
        self.members = self.members.view(MEMBER)

    @property
    def id(self) -> str:
        return f"{self.serial}-{self.nonce}"

    @property
    def in_flight(self) -> int:
        return int(np.count_nonzero(is_in_flight(self.members)))

    def work_of(self, at: Array) -> Array:
        """Of the members at these places. A backup does the usual training."""
        return np.ones(len(at)) if self.work is None else np.append(self.work, 1).take(at, mode="clip")

    def copy(self) -> "Round":
        """Of an open round, to read while it goes on changing."""
        return msgspec.structs.replace(self, members=self.members.copy())

    def hear(self, heard: Heard, now_ms: int | None) -> None:
        """Without `now_ms`, these results came with the round's end."""
        self.loss_sum += heard.loss_sum
        self.losses += heard.losses
        if now_ms is not None:
            before = self.answered  # copies of the round share it
            self.answered = (
                np.full(len(self.members), np.nan, np.float32) if before is None else before.copy()
            )
            self.answered[heard.at] = (now_ms - self.started_ms) / 1000

    def ended(self, ending: Ending, members: Array | None = None) -> "Round":
        return msgspec.structs.replace(
            self, ending=ending, groups=None, members=self.members if members is None else members
        )


class UnprofiledRound(Round, kw_only=True, rename={"profile": "unread"}):
    """A stored round read as this has no profile, which takes longer to decode than all the rest."""

    profile: Profile | None = None


Seats = Sequence[tuple[Round, Array]]
"""Members of some rounds: each round, with where they stand in it."""
Retained = Callable[[Sequence[int]], Iterable[Round]]
"""Reads those of these serials' rounds that have ended and are still retained."""


def serial_of(round_id: str) -> int:
    serial = round_id.partition("-")[0]
    if not (serial.isascii() and serial.isdigit() and len(serial) < 20):
        raise InvalidRequest(
            f"round_id is {round_id[:64]!r}: give a cohort's (a dry run or an empty top-up has none)"
        )
    return int(serial)
