"""A request for a cohort, checked as it is made."""

import math
import secrets
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from cohortd.errors import InvalidRequest
from cohortd.inputs import Bandwidth, Filters
from cohortd_server.selection import limits
from cohortd_server.selection.reports import Reports

if TYPE_CHECKING:
    from cohortd_server.selection.strategies.base import Strategy


def check_range(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    if value is not None and not (low <= value <= high and math.isfinite(value)):
        wanted = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise InvalidRequest(f"{name} is {value:g}: give a number {wanted}")


@dataclass(kw_only=True)
class SelectRequest:
    job: str
    server: str
    strategy: "Strategy"
    candidates: Reports
    count: int | None = None
    fraction: float | None = None
    min_count: int = 1
    quorum: int | None = None
    backups: int | Literal["auto"] | None = None
    filters: Filters = field(default_factory=Filters)
    bandwidth: Bandwidth | None = None
    exclusive: bool = True
    lease_seconds: float = 300.0
    seed: int | None = None
    dry_run: bool = False
    supersedes: str = ""
    """A round to close in the same commit, if it is still open."""
    entropy: int = field(default_factory=lambda: secrets.randbits(64))
    """Names the round, and stands in for a missing seed."""
    policy: Any = None
    """The published weights of this server's agent, for a learned strategy."""

    def __post_init__(self) -> None:
        if (self.count is None) == (self.fraction is None):
            raise InvalidRequest("give either count or fraction, such as count=10")
        check_range("count", self.count, 1)
        if self.fraction is not None and not 0 < self.fraction <= 1:
            raise InvalidRequest(f"fraction is {self.fraction:g}: give a number above 0 and at most 1")
        check_range("min_count", self.min_count, 0, self.count or math.inf)
        check_range("quorum", self.quorum, 1, self.count or math.inf)
        if self.backups != "auto":
            check_range("backups", self.backups, 0, limits.COHORT)
        check_range("lease_seconds", self.lease_seconds, 0.001, limits.LEASE_SECONDS)
        for name in ("min_battery", "max_cpu_usage", "max_conflict_risk"):
            check_range(f"filters.{name}", getattr(self.filters, name), 0, 1)
        for name in ("min_samples", "max_latency_seconds"):
            check_range(f"filters.{name}", getattr(self.filters, name), 0)
        if self.bandwidth:
            for name, value in vars(self.bandwidth).items():
                check_range(f"bandwidth.{name}", value, 1e-9)
