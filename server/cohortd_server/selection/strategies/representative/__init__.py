import math
from typing import Literal

import numpy as np
from pydantic import Field

from cohortd.columns import Array
from cohortd_server.selection import limits
from cohortd_server.selection.constraints.quotas import group_minimums, named_clients
from cohortd_server.selection.filters import Rule
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies import systematic
from cohortd_server.selection.strategies.base import NOBODY, Choice, Precision
from cohortd_server.selection.strategies.evaluating import EvaluatingStrategy
from cohortd_server.selection.strategies.representative import pivotal
from cohortd_server.selection.strategies.representative.sample_size import Margins
from cohortd_server.selection.strategies.representative.strata import Strata


class Representative(EvaluatingStrategy):
    """For evaluation: a stratified sample just large enough to estimate a mean within `error`.

    It takes no count. The size allows for the worst that a bounded metric, such as accuracy, can vary between
    clients. The sum of weight x metric is unbiased, and `Cohort.estimate` also allows for missing answers.
    """

    name = "representative"

    error: float = Field(
        0.05, ge=1e-6, le=0.5, description="The most that the estimate may be off, as a share of the range."
    )
    confidence: float = Field(
        0.95, ge=0.5, le=1 - 1e-9, description="The least chance that the estimate is within `error`."
    )
    over: Literal["auto", "samples", "clients"] = Field(
        "auto",
        description="Estimate the mean over `samples`, or over `clients`. `auto` is over samples if "
        "`num_samples` is sent or registered.",
    )
    strata: str = Field(
        "speed",
        description="Up to three of `speed`, `size`, `labels`, `region` and your own attributes, with commas "
        "between them. Each stratum gets its share of the cohort, to within one client.",
    )
    dropout: float = Field(
        0.0, ge=0, le=0.9, description="The share expected not to answer. The cohort grows to make up for it."
    )

    def rules(self) -> list[Rule]:
        if self.over == "clients":
            return []
        return [Rule("no_data", lambda pool: pool.reported("num_samples"), np.less_equal, 0, "some samples")]

    def sizes(self, pool: Pool) -> Array | None:
        if self.over == "samples":
            pool.required("num_samples")
        return None if self.over == "clients" else super().sizes(pool)

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        named, shares = named_clients(pool), self.shares(pool, np.arange(len(pool)))
        strata = Strata(pool, self.strata, shares)
        order = strata.shuffled(pool.others(named))
        drawn, chances, margin = NOBODY, np.empty(0), 0.0
        if len(order):
            shares, codes = shares[order], strata.codes[order]
            margins = Margins(shares, codes, self.confidence)
            size = math.ceil(round(margins.least_size(self.error) / (1 - self.dropout), 6))
            size = min(max(size, pool.context.request.min_count - len(named)), len(order))
            limits.check("clients needed", size + len(named), limits.COHORT, "tolerate a larger error")
            chances = systematic.capped_probabilities(shares, size)
            if minimums := group_minimums(pool):
                owed = strata.owed(minimums, named)
                chances = _raised(chances, shares, codes // strata.divisors[-1], owed)
            drawn, margin = pivotal.draw(chances, codes, strata.divisors, pool.rng()), margins.at(size)
        primary = np.concatenate((named, order[drawn]))
        return Choice(
            primary,
            inclusion_probability=np.concatenate((np.ones(len(named)), chances[drawn])),
            precision=Precision(margin, self.error, strata.numbers(primary)),
        )


def _raised(chances: Array, shares: Array, groups: Array, owed: Array) -> Array:
    """Chances that give each group at least what it is `owed`. None falls, so the error does not grow."""
    short = np.bincount(groups, chances, len(owed)) < owed
    ends, rest = np.searchsorted(groups, np.arange(len(owed) + 1)), ~short[groups]
    raised = chances.copy()
    for group in np.flatnonzero(short).tolist():
        members = slice(ends[group], ends[group + 1])
        raised[members] = systematic.capped_probabilities(shares[members], owed[group])
    if rest.any():
        places = max(1, math.ceil(round(chances[rest].sum(), 6)))
        raised[rest] = systematic.capped_probabilities(shares[rest], places)
    return raised
