"""Requests for a cohort and for taking its results, checked as they are made."""

import math
import re
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from cohortd.columns import Array, ClientId
from cohortd.constraints import Bandwidth, Constraints, Filters
from cohortd.errors import InvalidRequest
from cohortd_server.selection import limits
from cohortd_server.selection.columns import ClientColumns
from cohortd_server.selection.presence.table import PresenceTable
from cohortd_server.selection.state.directory import positions_in
from cohortd_server.selection.state.ids import Ids

_NOWHERE = np.empty(0, np.intp)


def version(text: str) -> tuple[int, ...] | None:
    """The leading numbers of "v5.10.0-beta", less trailing zeros: (5, 10)."""
    found = re.match(r"\s*v?([0-9]+(?:\.[0-9]+)*)", text[: limits.ID_BYTES], re.IGNORECASE)
    return tuple(map(int, re.sub(r"(\.0+)+$", "", found[1]).split("."))) if found else None


def check_range(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    if value is not None and not (low <= value <= high and math.isfinite(value)):
        wanted = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise InvalidRequest(f"{name} is {value:g}: give a number {wanted}")


def check_work(work: tuple[float, float]) -> None:
    check_range("the least work", work[0], 0.001, 1_000)
    check_range("the most work", work[1], work[0], 1_000)


class StrategySettings(Protocol):
    """What a request and a pool know of a strategy. A strategy depends on both, so they cannot import it."""

    name: ClassVar[str]
    sizes_itself: ClassVar[bool]
    evaluates: ClassVar[bool]

    @property
    def timeout_seconds(self) -> float | None: ...
    @property
    def model_fields_set(self) -> set[str]: ...
    def check(self, request: "SelectRequest") -> None: ...


@dataclass
class Arrivals:
    """Results from any of a job's rounds."""

    results: ClientColumns
    round_ids: Sequence[str] = ()
    """Beside the results, or none at all."""

    def __post_init__(self) -> None:
        limits.check("results", len(self.results.ids), limits.COHORT, "send them in parts")
        if self.round_ids and len(self.round_ids) != len(self.results.ids):
            raise InvalidRequest(
                f"there are {len(self.round_ids)} rounds for {len(self.results.ids)} results: give one each"
            )


@dataclass(kw_only=True)
class SelectRequest:
    """Each field is filled from the field of `SelectClientsRequest` that has its name."""

    job: str
    server: str
    strategy: StrategySettings
    candidates: ClientColumns
    count: int | None = None
    fraction: float | None = None
    concurrency: int | None = None
    across_servers: bool = False
    arrivals: Arrivals | None = None
    min_count: int = 1
    quorum: int | None = None
    backups: int | Literal["auto"] | None = None
    filters: Filters = field(default_factory=Filters)
    constraints: Constraints = field(default_factory=Constraints)
    bandwidth: Bandwidth | None = None
    work: tuple[float, float] | None = None
    priority: int = 0
    weight: float = 1.0
    wait_seconds: float | None = None
    exclusive: bool = True
    lease_seconds: float = 300.0
    seed: int | None = None
    model_version: int | None = None
    dry_run: bool = False
    fallback: bool = False
    explain: Collection[ClientId] | Ids = ()
    chosen: Ids | None = None
    """The caller's own cohort, if the round is only to be observed."""
    supersedes_round_id: str = ""
    abandoned_round_ids: Sequence[str] = ()
    warn_of_open_rounds: bool = False
    entropy: int = field(default_factory=lambda: secrets.randbits(64))
    """Names the round, and stands in for a missing seed."""
    checked_in: bool = False
    """Whether it came without candidates, which are then taken from the devices that are `present`."""
    present: PresenceTable | None = None
    caller: str = ""
    """Who is asking, for the audit."""
    policy: Any = None
    """The published weights of this server's agent, for a learned strategy."""

    def __post_init__(self) -> None:
        self.strategy.check(self)
        sizes = sum(size is not None for size in (self.count, self.fraction, self.concurrency))
        if self.chosen is not None:
            self._check_observed(self.chosen, sizes)
        elif sizes != 1 and not self.strategy.sizes_itself:
            raise InvalidRequest("give a count or fraction, such as count=10, or a concurrency")
        check_range("count", self.count, 1)
        check_range("concurrency", self.concurrency, 1)
        if self.concurrency:
            self._check_top_up()
            self.backups = 0  # nor the strategy's default: unused, they would keep the round open
        elif self.arrivals or self.across_servers:
            raise InvalidRequest("results and across_servers are for a top-up: give a concurrency")
        if self.fraction is not None and not 0 < self.fraction <= 1:
            raise InvalidRequest(f"fraction is {self.fraction:g}: give a number above 0 and at most 1")
        check_range("min_count", self.min_count, 0, self.count or math.inf)
        check_range("quorum", self.quorum, 1, self.count or math.inf)
        if self.backups != "auto":
            check_range("backups", self.backups, 0, limits.COHORT)
        check_range("weight", self.weight, 1e-6, 1e6)
        check_range("wait_seconds", self.wait_seconds, 0, limits.WAIT_SECONDS)
        if self.wait_seconds and (self.dry_run or self.arrivals):
            raise InvalidRequest("a dry run or a selection with results cannot wait: leave out wait_seconds")
        check_range("lease_seconds", self.lease_seconds, 0.001, limits.LEASE_SECONDS)
        for name in ("min_battery", "max_cpu_usage", "max_conflict_risk"):
            check_range(f"filters.{name}", getattr(self.filters, name), 0, 1)
        for name in ("min_samples", "max_latency_seconds"):
            check_range(f"filters.{name}", getattr(self.filters, name), 0)
        if self.bandwidth:
            for name, value in vars(self.bandwidth).items():
                check_range(f"bandwidth.{name}", value, 1e-9)
        if self.work:
            check_work(self.work)
        self._check_constraints()
        limits.check("abandoned rounds", len(self.abandoned_round_ids), limits.ABANDONED_ROUNDS, "name fewer")
        limits.check("clients to explain", len(self.explain), limits.EXPLAINED, "ask about fewer")
        lists = {
            name: getattr(self.constraints, name) for name in ("required", "preferred", "blocked", "only")
        }
        self.named = {
            name: ids if isinstance(ids, Ids) else Ids.of(name, ids)
            for name, ids in (lists | {"explain": self.explain, "chosen": self.chosen}).items()
            if ids is not None and len(ids)
        }
        self._positions = {name: positions_in(self.candidates.ids, ids) for name, ids in self.named.items()}
        if "required" in self.named:
            self.named["required"].check_distinct("constraints.required")

    def _check_observed(self, chosen: Ids, sizes: int) -> None:
        extras = self.backups, self.bandwidth, self.work, self.wait_seconds, self.dry_run, len(self.explain)
        if sizes or any(extras) or self.checked_in:
            raise InvalidRequest(
                "chosen needs candidates, and no size, backups, bandwidth, work, wait, dry run or explain"
            )
        limits.check("chosen clients", len(chosen), limits.COHORT, "observe a smaller round")
        chosen.check_distinct("chosen")
        check_range("quorum", self.quorum, 1, len(chosen))
        if len(chosen) and len(lost := np.flatnonzero(positions_in(self.candidates.ids, chosen) < 0)):
            raise InvalidRequest(
                f"{len(lost)} of chosen, such as {chosen.take(lost[:1]).tolist()[0]!r}, are not among the "
                "candidates: give everyone that you chose from"
            )
        self.backups = 0

    def _check_top_up(self) -> None:
        if len(self.constraints.required):
            raise InvalidRequest("required clients hold for one cohort, not for a concurrency: give count")
        if self.arrivals and (self.supersedes_round_id or self.abandoned_round_ids):
            raise InvalidRequest("a call with results cannot supersede a round: cancel that round first")
        if self.backups:
            raise InvalidRequest("a concurrency takes no backups: the next top-up replaces a dropout")
        if not self.exclusive:
            raise InvalidRequest("a concurrency must be exclusive, or it would take clients still in flight")

    def _check_constraints(self) -> None:
        constraints = self.constraints
        for name in ("min_gap_rounds", "max_selections"):
            check_range(f"constraints.{name}", getattr(constraints, name), 0)
        for name in ("required", "preferred"):
            limits.check(f"{name} clients", len(getattr(constraints, name)), limits.COHORT, "name fewer")
        for where in constraints.where:
            for bound in (where.at_least, where.at_most):
                if isinstance(bound, str) and version(bound) is None:
                    raise InvalidRequest(
                        f"a bound on {where.attribute} is {bound!r}: give a number, or a version"
                    )
        if groups := constraints.groups:
            named = (*(groups.at_least_in or {}).values(), *(groups.at_most_in or {}).values())
            limits.check("named groups", len(named), 2 * limits.LABELS, "name fewer")
            for size in (groups.at_least, groups.at_most, *named):
                check_range(f"a bound on groups by {groups.by}", size, 0)

    @property
    def has_quotas(self) -> bool:
        constraints = self.constraints
        return bool(len(constraints.required) or len(constraints.preferred) or constraints.groups)

    def positions_of(self, name: str) -> Array:
        """Where each client of a constraint's list, or of `explain`, stands, or -1."""
        return self._positions.get(name, _NOWHERE)


@dataclass(kw_only=True)
class ReportRequest:
    """Each field is filled from the field of `ReportResultsRequest` that has its name."""

    round_id: str
    results: ClientColumns
    job: str = ""
    final: bool = True
    model_version: int | None = None
