"""Hard rules of eligibility. A client is counted under the first rule that it fails."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortd.columns import Array, Flag, parse_network
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.reports import is_unknown
from cohortd_server.selection.request import SelectRequest


@dataclass(frozen=True)
class Rule:
    reason: str
    values: Callable[[Pool], Array | None]
    fails: Callable[[Array, Any], Array]
    """Given the values and the threshold. An unknown value must not fail."""
    threshold: Any
    exclude_unknown: bool = False

    def failures(self, pool: Pool) -> Array | None:
        values = self.values(pool)
        if values is None:
            return np.ones(len(pool), bool) if self.exclude_unknown else None
        failed = self.fails(values, self.threshold)
        return failed | is_unknown(values) if self.exclude_unknown else failed


def column(name: str) -> Callable[[Pool], Array | None]:
    return lambda pool: pool.reported(name)


def below(values: Array, threshold: float) -> Array:
    return values < np.float32(threshold)  # rounded like the values, so that 0.7 is not below 0.7


def above(values: Array, threshold: float) -> Array:
    return values > np.float32(threshold)


def _is_no(values: Array, _: object) -> Array:
    failed: Array = values == np.uint8(Flag.NO)
    return failed


def _not_among(values: Array, allowed: list[int]) -> Array:
    failed: Array = values != 0
    for code in allowed:
        failed &= values != np.uint8(code)
    return failed


AVAILABLE = Rule("unavailable", column("available"), _is_no, True)


def filter_rules(request: SelectRequest) -> Iterator[Rule]:
    filters = request.filters
    networks = {parse_network(network) for network in filters.networks}
    rules: list[tuple[str, Callable[[Pool], Array | None], Callable[[Array, Any], Array], Any]] = [
        ("low_battery", column("battery_level"), below, filters.min_battery),
        ("not_charging", column("charging"), _is_no, filters.require_charging or None),
        ("wrong_network", column("network"), _not_among, sorted(networks) or None),
        ("busy_cpu", column("cpu_usage"), above, filters.max_cpu_usage),
        ("few_samples", Pool.num_samples, below, filters.min_samples),
        ("high_latency", column("latency_seconds"), above, filters.max_latency_seconds),
        ("conflict_risk", Pool.conflict_risk, above, filters.max_conflict_risk),
    ]
    for reason, values, fails, threshold in rules:
        if threshold is not None:
            yield Rule(reason, values, fails, threshold, filters.exclude_unknown)


def lease_rule(ignoring: int) -> Rule:
    """Excludes clients that any round holds, but for the one with the serial `ignoring`."""
    return Rule(
        "leased",
        lambda pool: pool.context.population.lease_holders(pool.rows),
        lambda holders, own: (holders != 0) & (holders != own),
        ignoring,
    )


def screen(pool: Pool, rules: list[Rule]) -> tuple[Pool, dict[str, Array]]:
    """The clients that pass every rule, and by reason a mask over `pool` of those that do not."""
    excluded: dict[str, Array] = {}
    out = None
    for rule in rules:
        failed = rule.failures(pool)
        if failed is not None and out is not None:
            failed &= ~out
        if failed is not None and failed.any():
            excluded[rule.reason] = failed | excluded[rule.reason] if rule.reason in excluded else failed
            out = failed if out is None else out | failed
    return pool if out is None else pool.subset(np.flatnonzero(~out)), excluded
