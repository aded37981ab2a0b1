import numpy as np

from cohortd_server.selection.filters import Rule
from cohortd_server.selection.pool import Pool, fill_with_median
from cohortd_server.selection.strategies import systematic
from cohortd_server.selection.strategies.base import NOBODY, Choice, Strategy


class DataWeighted(Strategy):
    """Gives each client a chance in proportion to its `num_samples`.

    A client too large for that is always taken. One with no data is excluded, and one of unknown size
    counts as the median.
    """

    name = "data_weighted"

    def rules(self) -> list[Rule]:
        return [Rule("no_data", Pool.num_samples, np.less_equal, 0)]

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        sizes = pool.num_samples()
        if np.isnan(sizes).all() and np.isnan((everyone := Pool(pool.context)).num_samples()).all():
            everyone.required("num_samples")
        sizes = fill_with_median(sizes, default=1)
        order = pool.random(len(pool))
        chances = systematic.capped_probabilities(sizes[order], count)
        drawn = systematic.draw(chances, count, pool.rng())
        primary = order[drawn]
        reserve = pool.weighted(sizes, spare, pool.others(primary)) if spare else NOBODY
        return Choice(primary, reserve, inclusion_probability=chances[drawn])
