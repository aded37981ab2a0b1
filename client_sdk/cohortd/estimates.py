"""A fleet's mean metric, from the results of a cohort that was drawn to estimate it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortd.arrays import is_frame, is_missing, to_scalar
from cohortd.columns import Array, ClientId, as_sequence, label_text
from cohortd.errors import InvalidRequest

Metrics = Mapping[Any, float | None] | Sequence[float | None] | Array


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The mean of a metric over all the eligible clients."""

    value: float
    """Unbiased if all answered. A client that did not counts as the mean of its stratum's answers."""
    low: float
    high: float
    """With the job's confidence, the truth is from `low` to `high`, whatever the missing answers were."""
    answered: float
    """The share of the cohort's weight that answered."""


def estimate(
    metrics: Metrics,
    bounds: tuple[float, float],
    primary: Sequence[ClientId],
    weights: Sequence[float] | None,
    strata: Sequence[int] | None,
    margin: float | None,
) -> Estimate:
    if weights is None or strata is None or margin is None:
        raise InvalidRequest("an estimate needs a cohort that select gave under strategy 'representative'")
    least, most = _range(bounds)
    values = _beside(primary, metrics)
    if len(outside := np.flatnonzero((values < least) | (values > most))):
        raise InvalidRequest(
            f"the metric of {primary[outside[0]]!r} is {values[outside[0]]:g}, "
            f"outside {least:g} to {most:g}: give its range as bounds"
        )
    heard = np.where(np.isnan(values), 0, weights)
    if not heard.any():
        raise InvalidRequest("no client of the cohort has a metric: there is nothing to estimate from")
    scaled = np.nan_to_num((values - least) / (most - least))
    sums, answered, due = (np.bincount(strata, each) for each in (heard * scaled, heard, weights))
    known, missing = sums.sum(), (due - answered).sum()
    means = np.divide(sums, answered, out=np.full(len(sums), known / answered.sum()), where=answered > 0)
    value, low, high = (
        float(least + (most - least) * min(max(share, 0), 1))
        for share in (known + means @ (due - answered), known - margin, known + missing + margin)
    )
    return Estimate(value=value, low=low, high=high, answered=float(1 - missing))


def _range(bounds: tuple[float, float]) -> tuple[float, float]:
    with suppress(TypeError, ValueError):
        least, most = bounds
        if least < most and math.isfinite(most - least):
            return least, most
    raise InvalidRequest(f"bounds are {bounds}: give the metric's least and most, both finite")


def _beside(primary: Sequence[ClientId], metrics: Any) -> Array:
    """Each primary's metric, or NaN."""
    if is_frame(metrics):
        raise InvalidRequest("metrics is a data frame: give dict(zip(frame['id'], frame[METRIC]))")
    if isinstance(metrics, Set):
        raise InvalidRequest("metrics is a set: give a dict by id, or a list beside the primaries")
    by_id = hasattr(metrics, "items")  # a pandas Series too
    listed = _looked_up(primary, metrics) if by_id else as_sequence("metrics", metrics)
    try:
        values = np.array([math.nan if is_missing(it) else it for it in map(to_scalar, listed)], np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"metrics must be numbers: {error}") from None
    if values.shape != (len(primary),):
        raise InvalidRequest(
            f"there are {values.size} metrics for {len(primary)} primaries: give one each, or a dict by id"
        )
    return values


def _looked_up(primary: Sequence[ClientId], metrics: Any) -> list[Any]:
    if type(getattr(metrics, "index", None)).__name__ == "RangeIndex":
        raise InvalidRequest(
            "the metrics' index could be ids or positions: give .to_dict() if ids, else .to_numpy()"
        )
    pairs = [(label_text(id_), value) for id_, value in metrics.items()]
    if len(by_id := dict(pairs)) < len(pairs):
        [(twice, _)] = Counter(id_ for id_, _ in pairs).most_common(1)
        raise InvalidRequest(f"{twice!r} has several metrics: give one for each client")
    listed = [by_id.pop(label_text(id_), None) for id_ in primary]
    if by_id:
        raise InvalidRequest(f"{next(iter(by_id))!r} has a metric but is not in the cohort: leave it out")
    return listed
