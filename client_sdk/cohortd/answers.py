"""What the service answers."""

from dataclasses import dataclass, field

from cohortd.columns import ClientId


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """One round's clients. Train on `primary`; use `backup`, in order, to replace dropouts."""

    round_id: str
    """Empty for a dry run."""
    round_number: int
    """How many rounds this server has started, this one included."""
    primary: list[ClientId]
    backup: list[ClientId] = field(default_factory=list)
    shortfall: int = 0
    """How many fewer primaries there are than were asked for."""
    excluded: dict[str, int] = field(default_factory=dict)
    """Why candidates were not eligible. Each is counted under the first rule that it failed."""
    inclusion_probability: list[float] | None = None
    """Beside `primary`: the chance that each had of being a primary. None unless it is exact."""
    conflict_risk: list[float] = field(default_factory=list)
    """Beside `primary`: the predicted chance that each is busy with another server."""
    bandwidth: list[float] | None = None
    """Beside `primary`: the Hz given to each, if the request had a budget."""
    unfunded: list[ClientId] = field(default_factory=list)
    """Chosen, but the bandwidth ran out. They are neither leased nor counted."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """What a report did, and where its round stands."""

    accepted: int
    """Results that counted, late ones included."""
    duplicates: int
    """Results that had been counted before."""
    late: int
    """Accepted results that came after the round had ended."""
    refused: list[ClientId]
    """Clients that were not in the cohort."""
    completed: int
    """Successes in the round so far."""
    quorum_met: bool
    closed: bool
    warnings: list[str]


@dataclass(slots=True)
class ClientStats:
    """What is known of one client. Counts are this job's; None means not known."""

    id: ClientId
    selected: int
    completed: int
    failed: int
    """Failures, timeouts and dropouts."""
    conflicts: int
    reliability: float
    completion_rate: float
    conflict_risk: float
    leased: bool
    last_round: int | None = None
    """The job's round in which it was last selected."""
    last_selected_at: float | None = None
    """Unix time."""
    mean_duration_seconds: float | None = None
    loss: float | None = None
    mean_reward: float | None = None
    num_samples: float | None = None
