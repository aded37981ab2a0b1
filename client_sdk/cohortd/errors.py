"""Errors, shared by the SDK and the service. The class name travels as the error's `kind`."""

from collections.abc import Mapping
from typing import ClassVar, Self


class CohortdError(Exception):
    """Base of every error that cohortd raises."""

    status: ClassVar[str] = "INTERNAL"
    """Name of the gRPC status code that carries this error."""


class InvalidRequest(CohortdError, ValueError):
    """The request is malformed, and nothing changed. The message gives the field, the value and the fix."""

    status = "INVALID_ARGUMENT"


class RequestIdReused(InvalidRequest):
    """This request id was already used with another payload."""

    status = "ALREADY_EXISTS"


class NotEnoughClients(CohortdError):
    """Fewer than `min_count` clients were eligible, or a constraint cannot be met. Nothing changed."""

    status = "FAILED_PRECONDITION"

    def __init__(self, message: str, excluded: Mapping[str, int] | None = None) -> None:
        super().__init__(message)
        self.excluded = dict(excluded or {})

    @classmethod
    def counted(cls, eligible: int, needed: int, excluded: Mapping[str, int], where: str = "") -> Self:
        return cls.explained(f"{eligible} of {needed} needed{where}", excluded)

    @classmethod
    def explained(cls, lack: str, excluded: Mapping[str, int]) -> Self:
        counts = sorted(excluded.items(), key=lambda item: -item[1])
        reasons = ", ".join(f"{number} {reason.replace('_', ' ')}" for reason, number in counts)
        return cls(f"{lack}: {reasons or 'too few candidates'}", excluded)


class NotFound(CohortdError):
    """What the request names never existed in this population, or is no longer retained."""

    status = "NOT_FOUND"


class RoundClosed(CohortdError):
    """The round has ended, so its clients may be leased to others."""

    status = "ABORTED"

    def __init__(self, message: str, round_id: str = "") -> None:
        super().__init__(message)
        self.round_id = round_id


class LimitExceeded(CohortdError):
    """The request is past a stated limit, or Redis is full. Nothing changed."""

    status = "RESOURCE_EXHAUSTED"


class Unavailable(CohortdError):
    """No answer came in time. The call may have taken effect: repeat it with the same request id."""

    status = "UNAVAILABLE"


class Unauthenticated(CohortdError):
    """The service does not know the caller's token."""

    status = "UNAUTHENTICATED"


class PermissionDenied(CohortdError):
    """The caller's token does not allow this call on this population."""

    status = "PERMISSION_DENIED"


class Unsupported(CohortdError):
    """This installation cannot do that. The message says what to install or upgrade."""

    status = "UNIMPLEMENTED"
