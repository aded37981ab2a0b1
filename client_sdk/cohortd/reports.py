"""A job's summary, and the audit of retained rounds."""

from dataclasses import dataclass
from typing import Any

from cohortd.inspection import Page, RoundInfo
from cohortd.tabular import Tabular


@dataclass(frozen=True)
class Period:
    """Consecutive rounds of a job. A client counts once for each round."""

    first_round: int
    last_round: int
    rounds: int
    started_at: float
    eligible: int
    selected: int
    contributed: int
    completion_rate: float | None
    """Completions, as a share of completions and failures."""
    quorum_rate: float | None
    round_seconds: float | None
    """The mean time to the quorum, by the reported durations. A round that missed it counts its longest."""
    random_round_seconds: float | None
    """An estimate of `round_seconds` for cohorts drawn uniformly from the eligible clients."""
    wall_seconds: float | None
    """The mean time from selection to the end of a round, on the service's clock."""
    loss: float | None
    """The mean of the reported losses, unweighted."""


@dataclass(frozen=True)
class Group:
    """The clients that share a value. Each counts once for each round."""

    name: str
    candidates: int | None
    """Were offered to the job. Like `eligible` and `expected`, None for one client of a large fleet."""
    eligible: int | None
    """Passed the filters, constraints and rules, and were free."""
    selected: int
    """Were told to train: primaries, and backups that were used."""
    contributed: int
    """Completed, late or not."""
    failed: int
    """Failed, timed out or dropped out."""
    expected: float | None
    """How often uniform draws from the eligible would have selected the group."""
    use: float | None
    """`selected` over `expected`: above 1 is over-used."""
    mean_duration_seconds: float | None
    """Of its completions. By client, of the last 10."""
    left_out: bool
    """Lately it got under a quarter of the selections that its share of the candidates would give it."""
    excluded: dict[str, int]
    """Why its candidates were not eligible. Empty by client: ask `explain`."""
    would_select: int | None
    """How often the strategy would have picked it in observed rounds. None if there were none."""
    would_leave_out: bool
    """Whether `would_select` is under a quarter of what its share of the candidates would give it."""


@dataclass(frozen=True)
class ShadowSummary:
    """The latest observed rounds, as they went and as they would have gone with the strategy's picks."""

    strategy: str
    rounds: int
    """How many rounds the figures cover: at most 200."""
    round_seconds: float | None
    failure_rate: float | None
    would_take_seconds: float | None
    """An estimate of `round_seconds`, with its 95% interval below. None if too little is known."""
    would_take_low: float | None
    would_take_high: float | None
    would_fail_rate: float | None
    note: str
    """Why there is no estimate, or what it assumes."""


@dataclass(frozen=True, repr=False)
class Summary(Tabular):
    """How a job is going, and whom it uses.

    As a data frame, it has a row for each group, with its name in `group`, and a column `excluded_REASON` for
    each reason. `over_time()` has a row for each period.
    """

    job: str
    by: str
    groupings: list[str]
    """What else `by` may be for this job."""
    sampled: bool
    """Whether the groups' `candidates`, `eligible` and `expected` are estimates. Other counts are exact."""
    total: Period
    periods: list[Period]
    """Oldest first."""
    groups: list[Group]
    shadow: ShadowSummary | None
    """If the job has had rounds that the caller chose."""

    def over_time(self) -> Tabular:
        """The `periods`, to print or to convert to a data frame."""
        return _Periods(self)

    def _table(self, over_time: bool = False) -> Any:
        from cohortd.tables.layouts import summary_table

        return summary_table(self, over_time)

    def _layout(self, limit: int, over_time: bool = False) -> list[Any]:
        from cohortd.tables.layouts import SAMPLED, summary_layout

        return summary_layout(self, limit, over_time) + [f"note: {SAMPLED}"] * (
            self.sampled and not over_time
        )


class _Periods(Tabular):
    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    def _table(self) -> Any:
        return self._summary._table(over_time=True)

    def _layout(self, limit: int) -> list[Any]:
        return self._summary._layout(limit, over_time=True)


@dataclass(frozen=True)
class MemberColumns:
    """The fields of `Member`, with one value for each member. NaN means none."""

    id: list[str]
    role: list[str]
    outcome: list[str]
    duration_seconds: list[float]
    work: list[float]
    ended_at: list[float]
    expected_seconds: list[float]

    def with_none(self) -> list[list[Any]]:
        """The columns in the order of `Member`'s fields, with None in place of NaN."""
        ids, roles, outcomes, *numbers = vars(self).values()
        return [ids, roles, outcomes, *([it if it == it else None for it in column] for column in numbers)]


@dataclass(frozen=True)
class Exclusion:
    """A candidate that was not eligible, and the first rule that it failed."""

    id: str
    """Empty if the client has been forgotten."""
    rule: str
    value: str
    threshold: str


@dataclass(frozen=True)
class AuditedRound:
    """A round, with whom it took and whom it excluded."""

    round: RoundInfo
    """Without its members."""
    members: MemberColumns
    exclusions: list[Exclusion]
    """The excluded candidates that the round kept by name. `round.excluded` counts them all."""


@dataclass(frozen=True)
class AuditPage(Page[AuditedRound]):
    """A page of the audit, newest round first."""

    missing_before: float | None
    """Set if the range reaches back past what is retained: rounds that started before this may be missing."""
