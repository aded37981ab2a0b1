import math
from typing import Any

import numpy as np
from pydantic import Field

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool, fill_with_median
from cohortd_server.selection.state.arrays import nth
from cohortd_server.selection.strategies.base import NOBODY, Choice, Strategy


def _quantile(values: Array, share: float) -> float:
    rank = min(int(len(values) * share), len(values) - 1)
    return float(nth(values, rank))


class Oort(Strategy):
    """Oort (Lai et al., OSDI 2021) as released: favours high loss x samples, and scales slow clients down.

    Report each client's root-mean-square `loss` and the `num_samples` that it trained on.
    """

    name = "oort"

    percentile: float = Field(
        10.0, gt=0, le=100, description="The preferred duration starts at this percentile of durations."
    )
    penalty: float = Field(
        2.0, ge=0, le=16, description="Exponent of the penalty for being slower than preferred."
    )
    pacer_rounds: int = Field(20, ge=1, description="Rounds between the pacer's decisions.")
    pacer_delta: float = Field(
        5.0, ge=0, le=100, description="Points by which the pacer moves the percentile."
    )
    exploration: float = Field(
        0.9, ge=0, le=1, description="The share of the first cohort that goes to untried clients."
    )
    exploration_decay: float = Field(0.95, ge=0, le=1, description="Scales that share each round.")
    exploration_floor: float = Field(0.2, ge=0, le=1, description="The least that the share decays to.")
    clip: float = Field(0.98, ge=0, le=1, description="The quantile at which utility is clipped.")
    cut_off: float = Field(
        0.7,
        ge=0,
        le=1,
        description="Tried clients are drawn by score, among those above this share of the last place's.",
    )
    sample_window: float = Field(
        5.0,
        ge=1,
        le=1e6,
        description="Untried clients are drawn by size and speed, among the best so many for each place.",
    )

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        utility, last_round = pool.history("utility"), pool.history("last_round")
        sizes = np.maximum(fill_with_median(pool.num_samples()), 1)
        if not pool.context.job.typical_utility:  # no loss was ever reported: size is all there is
            utility = np.where(pool.history("completed") > 0, sizes, np.float32(np.nan))
        memory = self._pace(pool, utility, last_round)
        is_untried = np.isnan(utility)
        untried = int(np.count_nonzero(is_untried))

        # An untried client's size stands in for its utility, and so takes part in the scaling.
        utility = np.where(is_untried, sizes, utility)
        speed = self._speed_factor(pool, memory["percentile"])
        low = 0.999 * float(utility.min())
        score = np.minimum(utility, _quantile(utility, self.clip)) - low
        score /= max(float(utility.max()) - low, 1e-4)
        score += np.sqrt(0.1 * math.log(pool.job_round) / (last_round.astype(np.float32) + is_untried))
        score *= speed
        tried = np.flatnonzero(~is_untried)

        share = max(self.exploration * self.exploration_decay ** memory["rounds"], self.exploration_floor)
        places = min(max(int(count * (1 - share)), count - untried), len(tried))
        primary = self._exploit(pool, score, tried, places)
        if places < count:
            promise = sizes * speed * is_untried - ~is_untried
            if (
                pool.context.job.successes < pool.context.job.attempts
            ):  # else one that always fails stays untried
                promise /= np.maximum(pool.history("failed"), 1) ** 2
            window = pool.top(promise, min(int(self.sample_window * (count - places)), untried))
            primary = np.append(
                primary, window[pool.subset(window).weighted(promise[window], count - places)]
            )
        reserve = NOBODY
        if spare:
            best = pool.top(score, count + spare, tried)
            reserve = best[~np.isin(best, primary)]
        if untried:
            score = np.where(is_untried, np.float32(np.nan), score)
        return Choice(primary, reserve, memory=memory, score=score)

    def _speed_factor(self, pool: Pool, percentile: float) -> Array:
        if percentile >= 100:
            return np.ones(len(pool), np.float32)
        seconds = np.maximum(pool.expected_seconds(), 1e-4)
        factor: Array = np.minimum(_quantile(seconds, percentile / 100) / seconds, 1) ** self.penalty
        return factor

    def _exploit(self, pool: Pool, score: Array, tried: Array, places: int) -> Array:
        if not places:
            return NOBODY
        score, rank = score.take(tried), max(len(tried) - 1 - places, 0)
        near = np.flatnonzero(score >= self.cut_off * nth(score, rank))
        picks: Array = tried[near[pool.subset(tried[near]).weighted(score[near], places)]]
        return picks

    def _pace(self, pool: Pool, utility: Array, last_round: Array) -> dict[str, Any]:
        """Add up the utility of last round's exploited clients, and relax the preference once it is flat."""
        memory = {"percentile": self.percentile, "rounds": 0, "before": 0.0, "lately": 0.0} | pool.memory
        if "job_round" in memory:
            members = np.flatnonzero(last_round == memory["job_round"])
            exploited = utility[members[pool.subset(members).history("selected") > 1]]
            known = exploited[~np.isnan(exploited)].tolist()
            memory["lately"] += math.fsum(known) / max(len(known), 1)
        memory["rounds"] += 1
        memory["job_round"] = pool.job_round
        if memory["rounds"] % self.pacer_rounds == 0:
            before, change = memory["before"], abs(memory["lately"] - memory["before"])
            if memory["rounds"] > self.pacer_rounds:
                if change <= 0.1 * before:
                    memory["percentile"] = min(memory["percentile"] + self.pacer_delta, 100)
                elif change >= 5 * before:
                    memory["percentile"] = max(memory["percentile"] - self.pacer_delta, self.pacer_delta)
            memory["before"], memory["lately"] = memory["lately"], 0.0
        return memory
