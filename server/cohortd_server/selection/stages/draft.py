"""A cohort on its way from one stage to the next."""

from dataclasses import dataclass, field
from functools import cached_property

from cohortd.columns import Array
from cohortd.errors import NotEnoughClients
from cohortd_server.selection.constraints.quotas import Quotas
from cohortd_server.selection.filters import Screening
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.rounds import succession
from cohortd_server.selection.stages.size import Target
from cohortd_server.selection.strategies.base import NOBODY, Choice


@dataclass
class Draft:
    """Its arrays of clients are indexes into `pool`."""

    screening: Screening
    target: Target
    excluded: dict[str, int]
    quotas: Quotas | None = None
    choice: Choice = field(default_factory=lambda: Choice(NOBODY))
    """As the strategy and the quotas made it."""
    primary: Array = field(default_factory=lambda: NOBODY)
    backup: Array = field(default_factory=lambda: NOBODY)
    unfunded: Array = field(default_factory=lambda: NOBODY)
    bandwidth: Array | None = None
    """Beside `primary`, like `work`."""
    work: Array | None = None
    speeds: tuple[Array, Array] | None = None
    """The primaries' `known_seconds`, and whether each was ever timed, if the plan looked them up."""
    deadline_seconds: float | None = None
    missed_share: float = 0.0
    """Of the mean that a sample estimates: the share of the clients that other rounds keep from it."""

    @property
    def pool(self) -> Pool:
        return self.screening.eligible

    @cached_property
    def primaries(self) -> Pool:
        """Once they are final. Later stages share it, and so what it has looked up."""
        return self.pool.subset(self.primary)

    @property
    def exact(self) -> bool:
        """Whether the caller may rely on each client's chance, for unbiased weights or for privacy."""
        return (
            self.choice.inclusion_probability is not None or self.pool.context.request.strategy.sizes_itself
        )

    def check_enough(self, found: int, needed: int) -> None:
        if found < needed:
            message = str(NotEnoughClients.counted(found, needed, self.excluded))
            if own := succession.own_holders(self.screening):
                message += f"; {succession.advice(own)}"
            raise NotEnoughClients(message, self.excluded)  # named, it would keep its callers' frames alive
