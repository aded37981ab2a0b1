"""What a strategy is: a class whose fields are its parameters, with one method that chooses."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from cohortd.columns import Array
from cohortd_server.selection.filters import Rule
from cohortd_server.selection.pool import Pool, fill_with_median
from cohortd_server.selection.request import SelectRequest

NOBODY = np.empty(0, np.intp)

UsedInSample = Literal["all", "some", "by chance"]


@dataclass(frozen=True)
class Precision:
    """Of a sample that was sized to estimate a mean. Errors are shares of the metric's range."""

    margin_of_error: float
    tolerated_error: float
    strata: Array
    """Beside the primaries."""


@dataclass
class Choice:
    """Distinct indexes into the pool."""

    primary: Array
    reserve: Array = field(default_factory=lambda: NOBODY)
    """Backups, best first. If there are too few, the rest are drawn at random."""
    inclusion_probability: Array | None = None
    """Beside `primary`, and only if exact."""
    precision: Precision | None = None
    score: Array | None = None
    """Of every client in the pool, if the strategy ranks by one. Explanations show it."""
    memory: dict[str, Any] | None = None
    """Numbers, strings, bytes and lists to get back as `pool.memory`. Stored only if the round commits."""
    for_speed: bool = False
    """Lets the deadline cut off members of unknown speed. Set it only if other rounds make up for that."""
    equal_work: bool = False
    """Keeps every member's work at the usual, because fast and slow clients' data differs."""
    entry_level: int = 0
    """The participation level that a client selected for the first time starts from."""
    trace: Callable[[Array], bytes] | None = None
    """Given the final primaries, makes a note to keep with the round and learn from. It must hold no id."""

    @classmethod
    def from_ranking(cls, ranking: Array, count: int, **details: Any) -> Self:
        return cls(ranking[:count], ranking[count:], **details)


class Strategy(BaseModel):
    """Chooses among eligible clients. Filters, leases, counting and bandwidth are done for it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]
    sizes_itself: ClassVar[bool] = False
    """Whether it takes no count, and returns as many primaries as it likes."""
    evaluates: ClassVar[bool] = False
    """Whether its rounds test a model. They need a job of their own, and teach other jobs nothing.
    It meets the request's quotas itself: see `EvaluatingStrategy`."""
    takes_sample: ClassVar[bool] = False
    """Whether a sample of a large checked-in fleet will do, weighted by `Pool.stands_for`."""
    sample_has_used: ClassVar[UsedInSample] = "some"
    """Of the devices that the job has used, which a plain sample of a large fleet would seldom hold."""

    timeout_seconds: float | None = Field(
        None, gt=0, description="A success this slow earns no reliability. If unset, each earns 0.75 or more."
    )

    @abstractmethod
    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        """Pick `count` primaries and up to `spare` backups. `1 <= count <= count + spare <= len(pool)`.

        It may run several times for one request, so it must change nothing.
        """

    def check(self, request: SelectRequest) -> None:
        """Refuse options that the strategy cannot honour."""

    def rules(self) -> list[Rule]:
        """Further rules of eligibility."""
        return []

    def sizes(self, pool: Pool) -> Array | None:
        """How much each client counts in the mean that the cohort's weights estimate. None if all alike."""
        sizes = pool.reported("num_samples")
        return None if sizes is None else fill_with_median(sizes)

    def shares(self, pool: Pool, among: Array) -> Array:
        """These clients' shares of that mean."""
        sizes = self.sizes(pool)
        if sizes is None or not (total := sizes.sum(dtype=np.float64)):
            return np.full(len(among), 1 / max(len(pool), 1))
        shares: Array = sizes[among].astype(np.float64) / total
        return shares

    def default_backups(self, count: int) -> int:
        return 0


def strategy_of(request: SelectRequest) -> Strategy:
    return cast(Strategy, request.strategy)


class ScoredStrategy(Strategy):
    """Takes the clients with the highest scores."""

    @abstractmethod
    def score(self, pool: Pool) -> Array: ...

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        score = self.score(pool)
        return Choice.from_ranking(pool.top(score, count + spare), count, score=score)
