"""Training on through an outage: a uniform draw made here, without leases and without a record."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from cohortd.answers import Cohort, Receipt
from cohortd.columns import Flag, as_sequence, label_text
from cohortd.constraints import Constraints, Filters, check_quorum, count_for_fraction, first_failures
from cohortd.errors import InvalidRequest, NotEnoughClients, Unavailable
from cohortd.inputs import Candidates
from cohortd.transport.channels import Call
from cohortd.transport.steps import Steps

T = TypeVar("T")

SELF_SIZING = ("poisson", "representative", "class_quota")
"""The built-in strategies that take no count."""


@dataclass
class WithFallback(Generic[T]):
    call: Call[T] | Steps[T] | None
    """None if there is nothing to tell the service."""
    otherwise: Callable[[Unavailable | None], T]


class KnownRules:
    """What one client last heard of each population's rules, which it cannot check during an outage."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[Candidates | None, list[int]]] = {}
        """Where there are rules: the last candidates, or None if all had rules, and which of them did."""

    def note(self, population: str, sent: Candidates, answer: Any) -> None:
        if answer.HasField("ruled"):
            self._latest[population] = None if answer.ruled.everyone else sent, answer.ruled.positions[:]
        else:
            self._latest.pop(population, None)

    def exempt(self, population: str, outage: Unavailable | None) -> set[str] | None:
        """The ids that are known to have no rules, or None if nobody has any."""
        if population not in self._latest:
            return None
        sent, ruled = self._latest[population]
        if sent is None:
            raise Unavailable(f"{outage}; a fallback could break the rules of population {population!r}")
        return set(map(label_text, sent.ids)).difference(map(label_text, sent.ids_at(ruled)))


def check_allowed(
    strategy: str | None, sent: Candidates, filters: Filters, constraints: Constraints, **options: Any
) -> None:
    """Refuse, outage or not, a selection whose promises a local draw would break."""
    if strategy in SELF_SIZING:
        options[f"the strategy {strategy}"] = strategy
    for field in dataclasses.fields(constraints):
        value = getattr(constraints, field.name)
        if field.name not in ("blocked", "only", "preferred") and not (
            hasattr(value, "__len__") and len(value) == 0
        ):
            options[f"constraints.{field.name}"] = value
    options |= {f"a filter on {name}": name for _, name, _, _ in filters.tests() if name not in sent.columns}
    options["filters.exclude_unknown"] = filters.exclude_unknown or None
    if broken := [name for name, value in options.items() if value is not None]:
        raise InvalidRequest(
            f"fallback=True cannot honour {' or '.join(broken)} without the service: drop one or the other"
        )


def draw(
    sent: Candidates,
    count: int | None,
    fraction: float | None,
    min_count: int,
    quorum: int | None,
    filters: Filters,
    constraints: Constraints,
    exempt: Callable[[Unavailable | None], set[str] | None],
    outage: Unavailable | None,
) -> Cohort:
    if (count or 0) < 1 and not 0 < (fraction or 0) <= 1:
        raise InvalidRequest("give a count of 1 or more, or a fraction above 0 and at most 1")
    texts = list(map(label_text, sent.ids))
    if len(set(texts)) < len(texts):
        raise InvalidRequest("ids has a duplicate: list each client once")
    blocked = set(map(label_text, as_sequence("blocked", constraints.blocked)))
    failures = {"unavailable": np.equal(sent.columns.get("available", np.zeros(len(sent))), Flag.NO)}
    failures["blocked"] = np.array([text in blocked for text in texts], bool)
    only = None if constraints.only is None else set(map(label_text, as_sequence("only", constraints.only)))
    for reason, allowed in (("not_listed", only), ("rules_unchecked", exempt(outage))):
        if allowed is not None:
            failures[reason] = np.array([text not in allowed for text in texts], bool)
    for reason, name, fails, threshold in filters.tests():
        failures[reason] = fails(np.asarray(sent.columns[name]), threshold)
    first, out = first_failures(failures.items())
    excluded = {reason: int(np.count_nonzero(failed)) for reason, failed in first}
    pool = np.arange(len(sent)) if out is None else np.flatnonzero(~out)
    count = count or count_for_fraction(fraction or 0, len(sent) - excluded.get("unavailable", 0), min_count)
    check_quorum(quorum, count, fraction)
    if len(pool) < (needed := max(min_count, quorum or 0)):
        raise NotEnoughClients.counted(len(pool), needed, excluded)
    primary = np.random.default_rng().choice(pool, min(count, len(pool)), replace=False)
    return Cohort(
        round_id="",
        round_number=0,
        primary=sent.ids_at(primary),
        shortfall=count - len(primary),
        excluded=excluded,
        warnings=[f"drawn locally, without leases: {outage}"],
        fallback=True,
    )


def unreported(outage: Unavailable | None) -> Receipt:
    return Receipt(
        warnings=[f"the results were not stored: {outage or 'the cohort was drawn locally'}"], fallback=True
    )
