"""What a selection tells its caller."""

import msgspec
import numpy as np

from cohortd.columns import Array
from cohortd_server.selection import filters
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.rounds import succession
from cohortd_server.selection.rounds.arrivals import ArrivalsTally
from cohortd_server.selection.rounds.explain import Explanation
from cohortd_server.selection.rounds.round import Round
from cohortd_server.selection.rules.exclusions import Ruled, ruled
from cohortd_server.selection.sharing.place import Place
from cohortd_server.selection.stages.draft import Draft
from cohortd_server.selection.strategies.base import NOBODY, strategy_of


class Picked(msgspec.Struct, dict=True):
    """Devices chosen among check-ins: primaries, backups and unfunded, end to end."""

    gateways: list[str]
    is_number: list[bool]
    rows: list[int] = []
    """Of those that the round leased, from which a repeat reads their ids."""

    def __post_init__(self) -> None:
        self.ids: list[str] = []  # no field, so that it is never stored


class Decision(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A cohort, as positions in the request. It holds no id, so it can be kept for repeats of the request."""

    round_id: str = ""
    round_number: int
    primary: Array = NOBODY
    backup: Array = NOBODY
    unfunded: Array = NOBODY
    would_pick: Array = NOBODY
    shortfall: int = 0
    excluded: dict[str, int] = {}
    inclusion_probability: Array | None = None
    weights: Array | None = None
    strata: Array | None = None
    margin_of_error: float | None = None
    conflict_risk: Array = NOBODY
    bandwidth: Array | None = None
    deadline_seconds: float | None = None
    work: Array | None = None
    explanations: list[Explanation] = []
    superseded_round_ids: list[str] = []
    warnings: list[str] = []
    place: Place | None = None
    """If it waits in the queue, and so has no cohort."""
    receipt: ArrivalsTally | None = None
    ruled: Ruled | None = None
    picked: Picked | None = None
    """For a request without candidates, in which positions mean nothing."""
    conflicts_avoided: float = 0.0
    """How many leased clients a uniform draw would be expected to book."""


def describe(draft: Draft, members: Pool, ending: list[Round]) -> Decision:
    """The decision for a final draft, as yet without a round. `members` are its primaries and backups."""
    pool, primary, count = draft.pool, draft.primary, draft.target.count
    chances = None if pool.context.request.bandwidth else draft.choice.inclusion_probability
    precision = draft.choice.precision
    leased = draft.excluded.get(filters.LEASED, 0)
    return Decision(
        round_number=pool.server_round,
        primary=pool.positions(primary).astype(np.uint32),
        backup=pool.positions(draft.backup).astype(np.uint32),
        unfunded=pool.positions(draft.unfunded).astype(np.uint32),
        shortfall=max(0, count - len(primary)),
        excluded=draft.excluded,
        inclusion_probability=chances,
        weights=None if chances is None else _weights(pool, primary, chances),
        strata=precision.strata if precision else None,
        margin_of_error=precision.margin_of_error if precision else None,
        conflict_risk=members.conflict_risk()[: len(primary)],
        bandwidth=draft.bandwidth,
        deadline_seconds=draft.deadline_seconds,
        work=draft.work,
        ruled=ruled(draft.screening.everyone) if pool.context.request.fallback else None,
        warnings=_warnings(draft, ending),
        conflicts_avoided=leased * min(1, count / (leased + len(pool))) if leased else 0.0,
    )


def _weights(pool: Pool, primary: Array, chances: Array) -> Array:
    """Horvitz and Thompson's: each client's share of the eligible data, over its chance of being drawn."""
    shares = strategy_of(pool.context.request).shares(pool, primary)
    shares /= chances
    return shares


def _warnings(draft: Draft, ending: list[Round]) -> list[str]:
    population, request = draft.pool.context.population, draft.pool.context.request
    warnings = filters.without_values(draft.screening.everyone, draft.excluded)
    own: list[Round] = []
    if request.warn_of_open_rounds:
        ended = {round_.serial for round_ in ending}
        own = [it for it in population.open_rounds_of(request.job, request.server) if it.serial not in ended]
    elif len(draft.primary) < draft.target.count and not request.concurrency:
        own = succession.own_holders(draft.screening)
    if own:
        warnings.append(succession.advice(own))
    if request.work and draft.work is None and len(draft.primary):
        warnings.append(
            f"work is not planned under {request.strategy.name!r}, as that would bias its sample: "
            "train as usual, or choose another strategy"
        )
    if draft.missed_share:
        warnings.append(
            f"other rounds and jobs keep {draft.missed_share:.2%} of the fleet out of the sample, which "
            "widens its margin of error: give wait_seconds, or exclusive=False if they can evaluate meanwhile"
        )
    if draft.target.overdue:
        warnings.append(
            f"{draft.target.overdue} overdue client(s) have given up their places and stay leased: "
            "report any that you know to be gone as timed_out"
        )
    return warnings
