"""A round: its members, what became of each, and how it ended."""

import enum
from typing import Literal

import msgspec
import numpy as np

from cohortd.columns import Array
from cohortd.errors import InvalidRequest

PENDING = 0
DROPPED = 100
"""With `cohortd.Outcome`, the values of a member's `outcome`. A final report drops a silent primary."""


class Role(enum.IntEnum):
    PRIMARY = 0
    BACKUP = 1
    USED_BACKUP = 2


MEMBER = np.dtype([("row", "<u4"), ("role", "u1"), ("outcome", "u1"), ("duration", "<f4")])

Ending = Literal["finished", "cancelled", "superseded", "expired"]


class Round(msgspec.Struct, kw_only=True):
    serial: int
    """Counts the population's rounds from 1."""
    nonce: str
    """Tells this round from one that took the same serial after Redis was restored."""
    job: str
    server: str
    strategy: str
    job_round: int
    server_round: int
    members: Array
    """Primaries, then backups, as `MEMBER` records."""
    exclusive: bool
    quorum: int
    lease_ms: int
    started_ms: int
    expires_ms: int = 0
    """On the Redis clock. Set when the round is opened or renewed."""
    timeout_seconds: float
    entry_level: int = 0
    trace: bytes = b""
    """The strategy's own note on this round, for learning from its results."""
    ending: Ending | None = None

    def __post_init__(self) -> None:
        self.members = self.members.view(MEMBER)

    @property
    def id(self) -> str:
        return f"{self.serial}-{self.nonce}"

    def ended(self, ending: Ending, members: Array | None = None) -> "Round":
        return msgspec.structs.replace(
            self, ending=ending, members=self.members if members is None else members
        )


def serial_of(round_id: str) -> int:
    serial = round_id.partition("-")[0]
    if not (serial.isascii() and serial.isdigit() and len(serial) < 20):
        raise InvalidRequest(
            f"round_id is {round_id[:64]!r}: give the round_id of a cohort (a dry run has none)"
        )
    return int(serial)
