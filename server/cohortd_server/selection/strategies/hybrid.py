from pydantic import Field

from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies import fair
from cohortd_server.selection.strategies.base import Choice
from cohortd_server.selection.strategies.reliable import Reliable
from cohortd_server.selection.strategies.resource_aware import ResourceAware
from cohortd_server.selection.strategies.ucb import Ucb


class Hybrid(Ucb, ResourceAware, Reliable):
    """Draws 3k clients in proportion to resource score, keeps the 2k least used, and takes k of them by UCB.

    Backups are the most reliable of the other clients drawn.
    """

    name = "hybrid"

    resource_factor: int = Field(3, ge=1, le=1000, description="Clients drawn by resources, per place.")
    fairness_factor: int = Field(2, ge=1, le=1000, description="Clients kept by fairness, per place.")

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        drawn = pool.weighted(
            ResourceAware.score(self, pool), max(self.resource_factor * count, count + spare)
        )
        resourced = pool.subset(drawn)
        levels, entry = fair.participation(resourced)
        least_used = resourced.top(-levels, self.fairness_factor * count)
        primary = least_used[self.rank(resourced.subset(least_used), count, 0)]
        reserve = resourced.top(resourced.reliability(), spare, resourced.others(primary))
        return Choice(drawn[primary], drawn[reserve], entry_level=entry, memory=fair.charged(levels, primary))
