import numpy as np
from pydantic import Field

from cohortd.columns import Array
from cohortd_server.selection.filters import Rule
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies.base import ScoredStrategy


def rounds_rested(pool: Pool) -> Array:
    last = pool.history("last_round")  # 0 for a client that was never selected
    return np.where(last == 0, np.inf, pool.job_round - 1 - last)


class Rested(ScoredStrategy):
    """Takes the clients that have waited longest since their last round."""

    name = "rested"

    min_rest: int = Field(0, ge=0, description="Rounds that a client must sit out after it is selected.")

    def score(self, pool: Pool) -> Array:
        return rounds_rested(pool)

    def rules(self) -> list[Rule]:
        return [Rule("resting", rounds_rested, np.less, self.min_rest)]
