"""What a handle on a job holds, and what its calls share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cohortd.answers import Cohort
from cohortd.constraints import Constraints, Filters
from cohortd.fallback import KnownRules
from cohortd.inspection import RoundInfo
from cohortd.transport import messages
from cohortd.transport.channels import AsyncTransport, Call, Transport
from cohortd.transport.messages import call
from cohortd.transport.renewal import Renewer
from cohortd.transport.succession import LatestRounds, round_key

T = TypeVar("T")

RoundRef = Cohort | RoundInfo | str
"""A round, or its id."""


def nothing(_: object) -> None:
    return None


@dataclass(eq=False)
class JobHandle:
    _transport: Transport | AsyncTransport = field(repr=False)
    _renewer: Renewer = field(repr=False)
    _known_rules: KnownRules = field(repr=False)
    name: str
    population: str
    server: str
    strategy: str | None
    params: Mapping[str, Any]
    filters: Filters | None
    constraints: Constraints | None
    fallback: bool
    priority: int = field(default=0, kw_only=True)
    weight: float = field(default=1.0, kw_only=True)
    _latest_rounds: LatestRounds = field(default_factory=LatestRounds, repr=False)

    def _on_round(self, method: str, cohort: RoundRef, finish: Callable[[Any], T], **fields: Any) -> Call[T]:
        return call(method, finish, **round_key(self, messages.round_id(cohort))._asdict(), **fields)
