"""Hard rules of eligibility. A client is counted under the first rule that it fails."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortd.columns import Array, Flag, Network
from cohortd.constraints import Filters, Test, below, first_failures, is_no
from cohortd_server.selection.columns import is_unknown
from cohortd_server.selection.pool import Pool

Show = Callable[[Pool, Array], list[str]]

LEASED = "leased"


def _number_text(_: Pool, values: Array) -> list[str]:
    return [f"{value:.6g}" for value in values.tolist()]


@dataclass(frozen=True)
class Rule:
    reason: str
    values: Callable[[Pool], Array | None]
    fails: Test
    threshold: Any
    wants: str = ""
    """What the rule asks for, in words. Default: the threshold."""
    show: Show = _number_text
    """Values, in words."""
    exclude_unknown: bool = False

    def failures(self, pool: Pool) -> Array | None:
        values = self.values(pool)
        if values is None:
            return np.ones(len(pool), bool) if self.exclude_unknown else None
        failed = self.fails(values, self.threshold)
        return (failed | is_unknown(values)) if self.exclude_unknown else failed

    def shown(self, pool: Pool) -> list[str]:
        values = self.values(pool)
        if values is None:
            return ["unknown"] * len(pool)
        pairs = zip(self.show(pool, values), is_unknown(values).tolist(), strict=True)
        return ["unknown" if unknown else text for text, unknown in pairs]

    def in_words(self, pool: Pool) -> list[tuple[str, str]]:
        """For each client: what it has, and what is wanted."""
        return [(value, self.wants or str(self.threshold)) for value in self.shown(pool)]


_DERIVED: dict[str, Callable[[Pool], Array | None]] = {
    "num_samples": Pool.num_samples,
    "latency_seconds": Pool.known_seconds,
    "conflict_risk": Pool.conflict_risk,
}


def _column(name: str) -> Callable[[Pool], Array | None]:
    return _DERIVED.get(name) or (lambda pool: pool.reported(name))


def _flag_text(_: Pool, values: Array) -> list[str]:
    return [Flag(value).name.lower() for value in values.tolist()]


def _network_text(_: object, values: Array) -> list[str]:
    return [Network(value).name.lower() for value in values.tolist()]


AVAILABLE = Rule("unavailable", _column("available"), is_no, True, "yes", _flag_text)


def filter_rules(filters: Filters) -> Iterator[Rule]:
    for reason, name, fails, threshold in filters.tests():
        show: Show
        match name:
            case "charging":
                wants, show = "yes", _flag_text
            case "network":
                wants, show = " or ".join(_network_text(None, np.array(threshold))), _network_text
            case _:
                wants, show = f"at {'least' if fails is below else 'most'} {threshold:g}", _number_text
        yield Rule(reason, _column(name), fails, threshold, wants, show, filters.exclude_unknown)


def without_values(pool: Pool, excluded: dict[str, int]) -> list[str]:
    """A warning for each of the request's filters that had nothing to go on."""
    filters, warnings = pool.context.request.filters, []
    for reason, name, _, _ in filters.tests():
        if reason in excluded and not filters.exclude_unknown:  # only a value can have failed it
            continue
        read = _column(name)
        # One known value settles it, and the first few candidates nearly always have one.
        columns = (read(part) for part in (pool.subset(np.arange(min(len(pool), 16))), pool))
        if len(pool) and all(values is None or is_unknown(values).all() for values in columns):
            effect = "excludes everyone" if filters.exclude_unknown else "excludes nobody"
            warnings.append(f"the filter on {name} {effect}, as no candidate has a value: send that column")
    return warnings


def lease_rule(ignoring: list[int]) -> Rule:
    """Excludes clients that any round holds, but for the rounds with these serials."""

    def is_held(holders: Array, _: object) -> Array:
        held: Array = holders != 0
        for serial in ignoring:
            held &= holders != serial
        return held

    def holder(pool: Pool, serials: Array) -> list[str]:
        rounds = pool.context.population.catalog.open_rounds
        return [f"a lease in round {rounds[serial].id}" for serial in serials.tolist()]

    return Rule(
        LEASED,
        lambda pool: pool.context.population.lease_holders(pool.rows),
        is_held,
        None,
        "no lease",
        holder,
    )


@dataclass
class Screening:
    everyone: Pool
    eligible: Pool
    failed: list[tuple[Rule, Array]]
    """Each rule that excluded anyone, with a mask over `everyone`. The masks do not overlap."""

    def counts(self, among: Array | slice = slice(None)) -> dict[str, int]:
        """In a sample, these are estimates for the whole fleet."""
        counts: dict[str, int] = {}
        weights = self.everyone.stands_for()
        for rule, mask in self.failed:
            if number := int(
                np.count_nonzero(mask[among]) if weights is None else weights[among] @ mask[among]
            ):
                counts[rule.reason] = counts.get(rule.reason, 0) + number
        return counts

    def excluded_as(self, reason: str) -> Pool | None:
        mask = next((mask for rule, mask in reversed(self.failed) if rule.reason == reason), None)
        return None if mask is None else self.everyone.subset(mask.nonzero()[0])

    def failures(self, positions: Array) -> dict[int, tuple[str, str, str]]:
        """For each of these candidates that is excluded, by index: the rule, its value and what is wanted."""
        found = {}
        for rule, mask in self.failed:
            if len(at := np.flatnonzero(mask[positions])):
                words = rule.in_words(self.everyone.subset(positions[at]))
                for index, (value, wants) in zip(at.tolist(), words, strict=True):
                    found[index] = rule.reason, value, wants
        return found


def apply_rules(pool: Pool, rules: list[Rule]) -> Screening:
    failures, out = first_failures((rule, rule.failures(pool)) for rule in rules)
    return Screening(pool, pool if out is None else pool.subset((~out).nonzero()[0]), failures)
