import numpy as np
from pydantic import Field

from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies.base import Choice, Strategy
from cohortd_server.selection.strategies.exploration import rank_with_untried


class ActiveLearning(Strategy):
    """Takes the clients with the highest loss.

    A `loss` sent with the candidates comes first. Otherwise the client's last result counts, fading towards
    the mean of the known losses as it ages.
    """

    name = "active_learning"

    half_life_rounds: float = Field(50.0, ge=0.01, description="Age at which a stored loss counts half.")
    untried_share: float = Field(
        0.2, ge=0, le=1, description="The most of a cohort kept for untried clients."
    )

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        loss = pool.numbers("loss")
        untried = missing = np.isnan(loss)
        if missing.any():
            known = np.where(missing, pool.history("loss"), loss)
            blank = np.isnan(known)
            mean = np.float32(0 if blank.all() else known[~blank].mean(dtype=np.float64))
            age = (pool.job_round - 1 - pool.history("loss_round")).astype(np.float32)
            faded = mean + (np.where(blank, mean, known) - mean) * np.exp2(-age / self.half_life_rounds)
            loss, untried = np.where(missing, faded, loss), blank & (pool.history("selected") == 0)
            loss[untried] = np.nan
        ranking = rank_with_untried(pool, loss, untried, count, spare, self.untried_share)
        return Choice.from_ranking(ranking, count, score=loss)
