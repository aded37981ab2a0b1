import numpy as np

from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies.base import Choice, Strategy


class Uniform(Strategy):
    """Gives every eligible client the same chance."""

    name = "uniform"

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        chance = np.full(count, count / len(pool))
        return Choice.from_ranking(pool.random(count + spare), count, inclusion_probability=chance)
