"""What the service answers."""

import asyncio
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Self

from cohortd.columns import ClientId
from cohortd.estimates import Estimate, Metrics, estimate
from cohortd.tabular import Tabular


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Why a client was or was not picked in a round."""

    verdict: str
    """One of "primary", "backup", "excluded", "not_chosen", "not_a_candidate" and "not_recorded"."""
    summary: str
    """All the other fields, in a sentence or two."""
    rule: str | None = None
    """If excluded: the first rule that it failed, with its `value` and the rule's `threshold`. For a primary
    that a constraint put there: "required" or "preferred"."""
    value: str | None = None
    threshold: str | None = None
    rank: int | None = None
    """Under a strategy that scores clients: 1 + how many of the `eligible` scored higher."""
    score: float | None = None
    eligible: int
    selected: int
    """How often the job has selected it so far; last in its round `last_round`, at that Unix time."""
    last_round: int | None = None
    last_selected_at: float | None = None
    round_id: str
    attributes: dict[str, str] = field(default_factory=dict, hash=False)
    """From `explain`: its registered region and attributes."""


@dataclass(frozen=True, kw_only=True)
class ArrivalsReceipt:
    """What became of results from any of a job's rounds. The counts are as in `Receipt`."""

    accepted: int
    duplicates: int
    late: int
    refused: list[ClientId]
    """Clients for which no round was found."""
    round_ids: list[str]
    """Beside the results: the round of each, which is empty if it was refused."""
    staleness: list[int]
    """Beside the results, each as in `Receipt`."""
    warnings: list[str]


class _Guarded:
    """A context manager by way of its guard, which is no part of its value and does not go with a copy."""

    __slots__ = ("_guard",)

    def _guarded_by(self, guard: AbstractContextManager[None]) -> None:
        object.__setattr__(self, "_guard", guard)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __enter__(self) -> Self:
        getattr(self, "_guard", nullcontext()).__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        getattr(self, "_guard", nullcontext()).__exit__(*error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *error: Any) -> None:
        if error[0] is None:
            self.__exit__(*error)
        else:
            await asyncio.to_thread(self.__exit__, *error)


@dataclass(frozen=True, kw_only=True, repr=False)
class Cohort(_Guarded, Tabular):
    """One round's clients. Train on `primary`; use `backup`, in order, to replace dropouts.

    In a `with` or `async with` block, an exception cancels the round, and no other selection ends it.
    As a data frame, it has a row for each primary and backup, with `id`, `role` and the values beside it.
    """

    round_id: str
    """Empty if no round was started: a dry run, a fallback, or a top-up with nothing to add."""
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
    weights: list[float] | None = None
    """Beside `primary`, where probabilities are exact. The sum of weight x update is an unbiased estimate of
    the mean update over all eligible clients, weighted by `num_samples` if sent or registered."""
    margin_of_error: float | None = None
    """Under `representative`: with the job's confidence, that sum for a metric is within this of the true
    mean, as a share of the metric's range. It is 0 if everyone was taken."""
    strata: list[int] | None = None
    """Beside `primary`, under `representative`: a number for each one's stratum."""
    conflict_risk: list[float] = field(default_factory=list)
    """Beside `primary`: the predicted chance that each is busy with another server."""
    bandwidth: list[float] | None = None
    """Beside `primary`: the Hz given to each, if the request had a budget."""
    deadline_seconds: float | None = None
    """When to stop waiting, from when the clients are told to train. None until that can be known."""
    work: list[float] | None = None
    """Beside `primary`, if asked for: each one's multiple of its usual local training."""
    unfunded: list[ClientId] = field(default_factory=list)
    """Chosen, but the bandwidth ran out. They are neither leased nor counted."""
    gateways: dict[ClientId, str] = field(default_factory=dict)
    """Where each of these clients is, if they were chosen among those checked in."""
    explanations: list[Explanation] = field(default_factory=list)
    """Beside the request's `explain`."""
    receipt: ArrivalsReceipt | None = None
    """For the request's `results`."""
    would_pick: list[ClientId] = field(default_factory=list)
    """From `observe`: whom the job's strategy would have picked in place of `primary`."""
    warnings: list[str] = field(default_factory=list)
    fallback: bool = False
    """Whether the service gave no answer, so that this was drawn locally and holds no leases."""

    def estimate(self, metrics: Metrics, bounds: tuple[float, float] = (0, 1)) -> Estimate:
        """Under `representative`: the fleet's mean of a metric that stays within `bounds`, such as accuracy.

        `metrics` is a dict by client id, or a list beside `primary`. A client that is left out, None or NaN
        gave no answer.
        """
        return estimate(metrics, bounds, self.primary, self.weights, self.strata, self.margin_of_error)

    def _table(self) -> Any:
        from cohortd.tables.layouts import cohort_table

        return cohort_table(self)

    def _layout(self, limit: int) -> list[Any]:
        from cohortd.tables.layouts import cohort_layout

        return [*cohort_layout(self, limit), *(f"warning: {warning}" for warning in self.warnings)]


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """What a report did, and where its round stands."""

    accepted: int = 0
    """Results that counted, late ones included."""
    duplicates: int = 0
    """Results that had been counted before."""
    late: int = 0
    """Accepted results that came after the round had ended."""
    refused: list[ClientId] = field(default_factory=list)
    """Clients that were not in the cohort."""
    completed: int = 0
    """Successes in the round so far."""
    quorum_met: bool = False
    """Whether enough have completed, every required client among them."""
    missing_required: list[ClientId] = field(default_factory=list)
    """Required clients that have not completed."""
    closed: bool = False
    staleness: int = 0
    """Of each of these results: how far `model_version` has moved since the selection, if both calls gave
    one, else how many rounds this server has started since."""
    warnings: list[str] = field(default_factory=list)
    fallback: bool = False
    """Whether the results were dropped, because of an outage."""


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
