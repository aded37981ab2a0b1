"""The calls of a gateway, which says who is present in a population, and their answers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from cohortd.columns import ClientId
from cohortd.inputs import AnyCandidates, Candidates, as_candidates, as_ids
from cohortd.transport import messages
from cohortd.transport.channels import Call
from cohortd.transport.messages import call, read


@dataclass(frozen=True, slots=True)
class Assignment:
    """A device that should train. It is in every reply until it has a result or its round ends."""

    id: ClientId
    job: str
    server: str
    round_id: str
    model_version: int | None = None
    deadline_seconds: float | None = None
    work: float | None = None


@dataclass(frozen=True, kw_only=True)
class CheckInReply:
    """What a gateway should tell its devices."""

    assignments: list[Assignment]
    retry_after_seconds: float
    """When the devices without an assignment should check in again. It is within their time to live."""
    retry_spread_seconds: float
    """Each device may wait longer by a random part of this. Zero where they should come back together."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Presence:
    """How many devices are checked in."""

    devices: int
    gateways: dict[str, int]
    """How many of the devices each gateway has."""


def _read_reply(sent: Candidates, answer: Any) -> CheckInReply:
    assignments = []
    for part in answer.rounds:
        version, deadline = (messages.optional(part, name) for name in ("model_version", "deadline_seconds"))
        shared = part.job, part.server, part.round_id, version, deadline
        ids = messages.as_checked_in(part.ids, part.is_number)
        work = part.work or [None] * len(ids)
        assignments += [Assignment(id_, *shared, each) for id_, each in zip(ids, work, strict=True)]
    return CheckInReply(
        assignments=assignments,
        retry_after_seconds=answer.retry_after_seconds,
        retry_spread_seconds=answer.retry_spread_seconds,
        warnings=[*answer.warnings, *sent.warnings],
    )


class CheckInCalls:
    name: str

    def _check_in(
        self,
        devices: AnyCandidates,
        *,
        gateway: str = "default",
        ttl_seconds: float = 120,
        listed_only: bool = False,
    ) -> Call[CheckInReply]:
        """Say that these devices can be reached at this gateway, for `ttl_seconds` from now.

        A check-in replaces the device's earlier one, with all its columns. The reply has the assignments of
        all the gateway's devices, or with `listed_only` of these alone. To only ask, check in an empty list.
        `devices` are ids, `Candidates`, or a data frame, which is read as by `Candidates.from_frame`.
        """
        sent = as_candidates(devices)
        return call(
            "CheckIn",
            partial(_read_reply, sent),
            population=self.name,
            gateway=gateway,
            clients=sent,
            ttl_seconds=ttl_seconds,
            listed_only=listed_only,
        )

    def _check_out(self, devices: AnyCandidates, *, gateway: str | None = None) -> Call[int]:
        """Say that these devices have left, and return how many were present. Their leases stand.

        With a `gateway`, a device that has since checked in at another stays present.
        """
        return call(
            "CheckOut",
            lambda answer: answer.checked_out,
            population=self.name,
            gateway=gateway,
            ids=messages.packed_ids(as_ids(devices).packed_ids),
        )

    def _presence(self) -> Call[Presence]:
        """How many devices are present now, in all and at each gateway."""
        return call("GetPresence", lambda answer: read(Presence, answer), population=self.name)
