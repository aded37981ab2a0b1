"""How many clients the cohort should have."""

from collections import Counter
from dataclasses import dataclass

from cohortd.constraints import check_quorum, count_for_fraction
from cohortd_server.selection import filters, limits
from cohortd_server.selection.filters import Screening
from cohortd_server.selection.rounds.in_flight import InFlight
from cohortd_server.selection.rounds.round import Round


@dataclass(frozen=True)
class Target:
    count: int
    """The primaries wanted. A strategy that sizes itself may take any number up to this."""
    least_primaries: int = 0
    least_members: int = 0
    """With fewer primaries and backups than this, the quorum is out of reach."""
    overdue: int = 0
    """How many clients in flight have given up their places."""
    in_flight: Counter[int] | None = None
    """For a top-up with group limits: how many are in flight, by the key of their group."""


def size(screening: Screening, ending: list[Round]) -> Target:
    """Turns a count, a fraction or a concurrency into numbers. Refuses a size that is below the quorum."""
    context = screening.everyone.context
    request = context.request
    if request.strategy.sizes_itself:
        return Target(len(screening.eligible), request.min_count if request.strategy.evaluates else 0)
    late, groups = 0, None
    if request.concurrency:
        in_flight = InFlight(context.population, request, ending)
        count, late = in_flight.places()
        if request.constraints.groups:
            groups = in_flight.by_group(screening.everyone, request.constraints.groups.by)
    elif request.fraction:
        available = len(screening.everyone) - screening.counts().get(filters.AVAILABLE.reason, 0)
        count = count_for_fraction(request.fraction, available, request.min_count)
    else:
        count = request.count or 0
    limits.check("count", count, limits.COHORT, "ask for fewer clients")
    check_quorum(request.quorum, request.concurrency or count, request.fraction)
    takes_any_size = request.concurrency or not request.min_count
    return Target(
        count, min(request.min_count, count), 0 if takes_any_size else request.quorum or 0, late, groups
    )
