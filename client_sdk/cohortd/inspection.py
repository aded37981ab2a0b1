"""What the service says of itself and of what it has stored. Stored ids come back as text."""

from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    """Pass `next_page_token` as `page_token` until it is empty. A page may be short before the end."""

    items: list[T]
    next_page_token: str


@dataclass(frozen=True)
class Member:
    """A client's part in one round."""

    id: str
    """Empty if the client has been forgotten."""
    role: str
    outcome: str
    duration_seconds: float | None
    work: float | None
    ended_at: float | None
    """When its result came, or else when the round ended."""
    expected_seconds: float | None
    """How long it was expected to take over its usual work, when it was picked."""


@dataclass(frozen=True)
class RoundInfo:
    """Where a round stands."""

    round_id: str
    job: str
    server: str
    strategy: str
    params: dict[str, str]
    job_round: int
    round_number: int
    """Counts the rounds of its server."""
    lease_seconds: float
    deadline_seconds: float | None
    started_at: float
    state: str
    """One of "open", "finished", "cancelled", "superseded" and "expired"."""
    candidates: int
    excluded: dict[str, int]
    primaries: int
    backups: int
    """Not used so far."""
    completed: int
    pending: int
    """Primaries with no result."""
    quorum: int
    quorum_met: bool
    quorum_reachable: bool
    """Whether the quorum is met, or could be by the clients that are still leased."""
    required: list[str]
    missing_required: list[str]
    """Required clients that have not completed. The quorum is not met without them."""
    members: list[Member]
    ended_at: float | None
    asked_by: str
    """The name of the caller's token, or else of its certificate. Empty if it needed neither."""
    constraints: dict[str, str]
    """The size, filters and constraints that were asked for, in words. Lists of clients are only counted."""
    observed: bool
    """Whether the caller chose the members. `strategy` is then "caller"."""
    would_pick: list[str]
    """With the members of an observed round: whom the job's strategy would have picked."""


@dataclass(frozen=True)
class JobInfo:
    """A job's totals."""

    name: str
    rounds: int
    open_rounds: int
    participants: int
    selections: int
    fairness: float
    """Jain's index of selections: 1 is even."""
    completion_rate: float
    servers: list[str]


@dataclass(frozen=True)
class Parameter:
    """A setting of a strategy, for a job's `params`."""

    name: str
    default_value: str
    description: str


@dataclass(frozen=True)
class StrategyInfo:
    """An installed strategy."""

    name: str
    description: str
    parameters: list[Parameter]


@dataclass(frozen=True)
class Status:
    """The replica that answered."""

    version: str
    default_strategy: str
    uptime_seconds: float
    redis_seconds: float


@dataclass(frozen=True)
class Forgotten:
    """What `forget` erased."""

    known: bool
    """Whether anything was stored of the client."""
    round_ids: list[str]
    """The open and retained rounds whose cohort it was in."""
    had_rules: bool = False
    """Whether it had a ban or other rules of its own, which are gone too."""


@dataclass(frozen=True)
class Pruned:
    """What `prune` erased."""

    pruned: int
    """How many clients were erased, or in a dry run would be."""
    kept: int
