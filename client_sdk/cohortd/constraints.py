"""What narrows a selection, under any strategy."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from cohortd.columns import Array, ClientId, Flag, Network, parse_network
from cohortd.errors import InvalidRequest

R = TypeVar("R")

Test = Callable[[Array, Any], Array]
"""Given a column and a threshold, says who fails. An unknown value does not."""


def strata_names(strata: str) -> list[str]:
    """From the parameter of `representative`: names with commas between them, or the text of a list."""
    return [name for name in dict.fromkeys(part.strip(" []()'\"") for part in strata.split(",")) if name]


def count_for_fraction(fraction: float, available: int, min_count: int) -> int:
    return max(1, min_count, round(fraction * available))


def check_quorum(quorum: int | None, count: int, fraction: float | None) -> None:
    if quorum and quorum > count:
        size = (
            f"fraction {fraction:g} of the candidates is {count}" if fraction else f"the cohort has {count}"
        )
        raise InvalidRequest(f"quorum is {quorum}, but {size}: lower it, or ask for more clients")


def first_failures(
    failures: Iterable[tuple[R, Array | None]],
) -> tuple[list[tuple[R, Array]], Array | None]:
    """Narrows each rule's mask, in place, to those who failed no earlier rule.

    Returns the rules that still exclude anyone, and a mask of all who are excluded, if any are.
    """
    first, out = [], None
    for rule, failed in failures:
        if failed is not None and out is not None:
            failed &= ~out
        if failed is not None and failed.any():
            first.append((rule, failed))
            out = failed if out is None else out | failed
    return first, out


def below(values: Array, threshold: float) -> Array:
    return values < np.float32(threshold)  # rounded like the values, so that 0.7 is not below 0.7


def above(values: Array, threshold: float) -> Array:
    return values > np.float32(threshold)


def is_no(values: Array, _: object) -> Array:
    failed: Array = values == np.uint8(Flag.NO)
    return failed


def _not_among(values: Array, allowed: list[Network]) -> Array:
    failed: Array = values != 0
    for network in allowed:
        failed &= values != np.uint8(network)
    return failed


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Hard limits on who is eligible. A client whose value is unknown passes, unless `exclude_unknown`."""

    min_battery: float | None = None
    """The lowest `battery_level`, from 0 to 1."""
    require_charging: bool = False
    networks: Collection[str | Network] = ()
    """The networks that are allowed, such as ["wifi", "ethernet"]."""
    max_cpu_usage: float | None = None
    """The highest `cpu_usage`, from 0 to 1."""
    min_samples: float | None = None
    """The lowest `num_samples`."""
    max_latency_seconds: float | None = None
    """The longest expected time."""
    max_conflict_risk: float | None = None
    """The highest predicted chance of being busy with another server."""
    exclude_unknown: bool = False

    def allowed_networks(self) -> list[Network]:
        named = [self.networks] if isinstance(self.networks, str | int) else self.networks
        return sorted(set(map(parse_network, named)))

    def tests(self) -> Iterator[tuple[str, str, Test, Any]]:
        """For each limit that is set: the reason that it gives, its column, its test and its threshold."""
        tests: list[tuple[str, str, Test, Any]] = [
            ("low_battery", "battery_level", below, self.min_battery),
            ("not_charging", "charging", is_no, self.require_charging or None),
            ("wrong_network", "network", _not_among, self.allowed_networks() or None),
            ("busy_cpu", "cpu_usage", above, self.max_cpu_usage),
            ("few_samples", "num_samples", below, self.min_samples),
            ("high_latency", "latency_seconds", above, self.max_latency_seconds),
            ("conflict_risk", "conflict_risk", above, self.max_conflict_risk),
        ]
        return (test for test in tests if test[3] is not None)


@dataclass(frozen=True)
class Bandwidth:
    """A radio budget, given to the chosen clients best channel first.

    A client needs its `bandwidth_demand`, or else what uploads `model_bits` within `deadline_seconds` at
    the Shannon rate of its `channel_quality`.
    """

    total_hz: float
    model_bits: float | None = None
    deadline_seconds: float | None = None


@dataclass(frozen=True)
class Where:
    """A condition on `region` or on one of your own attributes. An unknown value passes only `none_of`.

    A bound given as a number compares numbers. One given as text compares versions: "5.10" follows "5.9".
    """

    attribute: str
    one_of: Collection[Any] | None = None
    none_of: Collection[Any] = ()
    at_least: float | str | None = None
    at_most: float | str | None = None


@dataclass(frozen=True)
class Groups:
    """Bounds on how many clients share a value of `region` or of one of your own attributes.

    `at_least` and `at_most` hold for every group that a candidate is in; `at_least_in` and `at_most_in`
    replace them for named groups. Backups count towards a maximum, so it holds whichever are used.
    """

    by: str
    at_least: int = 0
    at_most: int | None = None
    at_least_in: Mapping[Any, int] | None = None
    at_most_in: Mapping[Any, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """What a cohort must be like. A call that cannot meet them raises `NotEnoughClients` with the reason."""

    required: Collection[ClientId] = ()
    """These must be primaries, and the quorum is not met without them."""
    preferred: Sequence[ClientId] = ()
    """Taken first, in this order, if they are eligible."""
    blocked: Collection[ClientId] = ()
    only: Collection[ClientId] | None = None
    """If given, even if empty: no other client is eligible."""
    where: Sequence[Where] = ()
    groups: Groups | None = None
    min_gap_rounds: int | None = None
    """How many of the job's rounds a client sits out after it is selected."""
    max_selections: int | None = None
    """The most times that the job may select a client."""
