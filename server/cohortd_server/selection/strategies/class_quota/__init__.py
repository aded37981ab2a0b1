import ast
import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from cohortd.columns import Array
from cohortd.errors import InvalidRequest, NotEnoughClients
from cohortd_server.selection import limits
from cohortd_server.selection.constraints.eligibility import labels
from cohortd_server.selection.constraints.quotas import group_minimums, named_clients
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies.base import Choice
from cohortd_server.selection.strategies.class_quota.cover import smallest_cover
from cohortd_server.selection.strategies.evaluating import EvaluatingStrategy

_Count = Annotated[int, Field(ge=0, le=10**15)]
_MOST_NAMED = 10
_AT_ONCE = 4_096


class ClassQuota(EvaluatingStrategy):
    """For evaluation: few clients that together hold a number of samples of each class.

    It takes no count, and needs `label_counts`. The cohort is no random sample, so it has no weights.
    """

    name = "class_quota"

    samples: _Count | list[_Count] | dict[_Count, _Count] = Field(
        1,
        description="One number for every class, a list with one for each, or some classes by their "
        "position: `500`, `[500, 0, 80]` or `{0: 500, 2: 80}`.",
    )
    minimize: Literal["clients", "seconds"] = Field(
        "clients", description="The number of `clients`, or first the `seconds` that the slowest will take."
    )

    @field_validator("samples", mode="wrap")
    @classmethod
    def _from_text(cls, value: Any, validate: Any) -> Any:
        try:
            return validate(ast.literal_eval(value.strip()) if isinstance(value, str) else value)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            raise ValueError("give whole numbers, as in 500, [500, 0, 80] or {0: 500, 2: 80}") from None

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        counts = pool.required("label_counts")
        need = self._by_class(counts.shape[1])
        if np.isnan(counts[:, 0]).any():
            counts = np.nan_to_num(counts)
        _check_held(counts.sum(axis=0, dtype=np.float64), need)
        counts, need = _with_head_counts(pool, counts, need)
        named = named_clients(pool)
        need -= counts[named].sum(axis=0, dtype=np.float64)
        if not (short := need > 0).any():
            return Choice(named)
        if not short.all():
            counts, need = counts[:, short], need[short]
        among = pool.others(named)
        if self.minimize == "seconds":
            seconds = pool.expected_seconds()
            among = among[seconds[among] <= max(_soonest(counts, need, seconds, among), *seconds[named], 0)]
        if len(among) < len(pool):
            counts = counts[among]
        return Choice(np.concatenate((named, among[smallest_cover(pool.subset(among), counts, need)])))

    def _by_class(self, classes: int) -> Array:
        samples, need = self.samples, np.zeros(classes)
        if isinstance(samples, dict):
            if (last := max(samples, default=0)) >= classes:
                raise InvalidRequest(f"samples names class {last}, but label_counts has 0 to {classes - 1}")
            need[list(samples)] = list(samples.values())
        elif isinstance(samples, list) and len(samples) != classes:
            raise InvalidRequest(
                f"samples has {len(samples)} classes, but label_counts has {classes}: give one number each"
            )
        else:
            need[:] = samples
        if not need.any():
            raise InvalidRequest(f"samples is {samples}: ask for a sample of at least one class")
        return need


def _check_held(held: Array, need: Array) -> None:
    if len(short := np.flatnonzero(held < need)):
        each = [f"class {at} has {held[at]:.15g} of {need[at]:.0f} samples" for at in short[:_MOST_NAMED]]
        more = f", and {len(short) - len(each)} more classes fall short" * (len(short) > len(each))
        raise NotEnoughClients(f"{', '.join(each)}{more} among the eligible clients")


def _with_head_counts(pool: Pool, counts: Array, need: Array) -> tuple[Array, Array]:
    """`min_count` and each group's minimum are further classes, of which a member holds one sample."""
    request = pool.context.request
    minimums = {key: least for key, least in group_minimums(pool).items() if least}
    limits.check("groups with a minimum", len(minimums), limits.LABEL_CLASSES, "use a coarser attribute")
    limits.check("candidates x groups", len(pool) * len(minimums), limits.LABEL_COUNTS, "send fewer")
    if groups := request.constraints.groups:
        inside = labels(pool, groups.by)[:, None] == np.fromiter(minimums, np.uint64)
        counts, need = np.column_stack((counts, inside)), np.append(need, list(minimums.values()))
    if request.min_count > 1:
        counts = np.column_stack((counts, np.ones(len(pool), counts.dtype)))
        need = np.append(need, min(request.min_count, len(pool)))
    return counts, need


def _soonest(counts: Array, need: Array, seconds: Array, among: Array) -> float:
    """The least time within which enough of these clients finish."""
    order, held = among[np.argsort(seconds[among])], np.zeros(len(need))
    for start in range(0, len(order), _AT_ONCE):
        sums = held + np.cumsum(counts[order[start : start + _AT_ONCE]], axis=0, dtype=np.float64)
        if ((held := sums[-1]) >= need).all():
            return float(seconds[order[start + (sums >= need).min(axis=1).argmax()]])
    return math.inf
