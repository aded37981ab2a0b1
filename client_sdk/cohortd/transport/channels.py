"""Sending a call to a list of replicas, and repeating it until one answers or time runs out."""

import asyncio
import ipaddress
import itertools
import json
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, Literal, TypeVar

import grpc

from cohortd import errors
from cohortd.transport import wire
from cohortd.v1 import selection_pb2

T = TypeVar("T")

SERVICE = "cohortd.v1.SelectionService"
ERROR_TRAILER = "cohortd-error-bin"
SIZE_HEADER = "cohortd-request-bytes"
USER_AGENT = "cohortd-python"  # tells a replica that a request which announces no size is small
KEEPALIVE_MS = 20_000
_JITTER = random.SystemRandom()  # a retry must not move the caller's own seeded draws
MESSAGE_OPTIONS = [
    ("grpc.max_send_message_length", wire.MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", wire.MAX_MESSAGE_BYTES),
    ("grpc.http2.max_frame_size", (1 << 24) - 1),
]
_CHANNEL_OPTIONS = [
    *MESSAGE_OPTIONS,
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.primary_user_agent", USER_AGENT),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would share the connections of the old
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
]
_URL = re.compile(r"(http|grpc)s?://", re.IGNORECASE)  # gRPC would look it up as a host name
_TOO_LARGE_FOR_PROXY = re.compile(r"Received http2 header with status: 413")
_ANNOUNCED_BYTES = 256 << 10
_WHOLE_BYTES, _PIECE_BYTES = 8 << 20, 1 << 20  # gRPC copies a larger message into fresh memory, slowly
_RETRIED = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED}
_ERRORS = {error.__name__: error for error in vars(errors).values() if hasattr(error, "status")}
_ERRORS_BY_STATUS = {error.status: error for error in _ERRORS.values()}


@dataclass
class Call(Generic[T]):
    """A request that is safe to repeat, and what to make of its answer."""

    method: str
    payload: wire.Parts
    """It can hold views of the caller's arrays."""
    finish: Callable[[bytes], T]
    timeout: float | None = None
    """Seconds for all tries together, if not the client's."""


@dataclass(frozen=True)
class Tls:
    """PEM bytes. Without `ca`, the system's roots are trusted. `certificate` and `key` are for mutual TLS."""

    ca: bytes | None = None
    certificate: bytes | None = None
    key: bytes | None = None

    def __post_init__(self) -> None:
        for name, pem in vars(self).items():
            if pem is not None and not (isinstance(pem, bytes) and b"-----BEGIN " in pem):
                raise errors.InvalidRequest(f"Tls {name} must be PEM bytes, such as Path(...).read_bytes()")
        if (self.certificate is None) != (self.key is None):
            raise errors.InvalidRequest("mutual TLS needs both a certificate and its key")

    def __repr__(self) -> str:
        return "Tls(...)"


def is_local(address: str) -> bool:
    """Whether a gRPC address is plainly on this machine. A name other than localhost is not looked up."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    host = re.sub(r"^(dns:///|ipv[46]:)|:\d+$", "", address).removeprefix("[").removesuffix("]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _may_be_several(address: str) -> bool:
    return not re.fullmatch(r"unix(-abstract)?:.*|(ipv[46]:)?([0-9.]+|\[[0-9a-fA-F:.]+\]):[0-9]+", address)


def _authorization(token: str) -> tuple[tuple[str, str]]:
    """Checked here, because gRPC quotes a header that it cannot send."""
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token.strip()):
        raise errors.InvalidRequest("token must be one word of ASCII text, as `cohortd token add` printed it")
    return (("authorization", f"Bearer {token.strip()}"),)


class Replicas:
    """Where the service is and how to reach it. Calls stay with one replica until it fails."""

    def __init__(
        self,
        targets: str | Sequence[str],
        timeout: float,
        token: str | None,
        tls: Tls | Literal[False] | None,
    ) -> None:
        listed = targets.split(",") if isinstance(targets, str) else targets
        self.targets = [target.strip() for target in listed]
        if not self.targets or not all(self.targets) or any(map(_URL.match, self.targets)):
            raise errors.InvalidRequest(f"target is {targets!r}: give HOST:PORT, or a list of them")
        if not timeout > 0:
            raise errors.InvalidRequest(f"timeout is {timeout!r}: give a positive number of seconds")
        self.timeout = timeout
        self._headers = _authorization(token) if token else ()
        if token and tls is None and not all(map(is_local, self.targets)):
            raise errors.InvalidRequest(
                f"the token would travel in clear to {', '.join(self.targets)}: give tls=Tls(...), "
                "or tls=False if something else encrypts the traffic"
            )
        if tls and not isinstance(tls, Tls):
            raise errors.InvalidRequest("tls must be a Tls, such as Tls() for the system's roots")
        self._credentials = tls and grpc.ssl_channel_credentials(tls.ca, tls.key, tls.certificate)
        self._current, self._one_name_for_several = 0, _may_be_several(self.targets[0])

    def open(self, api: Any, target: str) -> Any:
        """A channel from `api`, which is `grpc` or `grpc.aio`."""
        # An http_proxy in the environment would carry a local call, and its token, off the machine.
        options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not is_local(target)))]
        if self._credentials:
            return api.secure_channel(target, self._credentials, options)
        return api.insecure_channel(target, options)

    def headers(self, size: int) -> tuple[tuple[str, str], ...] | None:
        """A large request announces its size, so that a busy replica can refuse it before it is sent."""
        if size > _ANNOUNCED_BYTES:
            return (*self._headers, (SIZE_HEADER, str(size)))
        return self._headers or None

    def attempts(self, timeout: float | None) -> Iterator[tuple[float, str, float]]:
        """For each try: how long to pause first, the replica, and how long to wait for its answer."""
        timeout = timeout or self.timeout
        deadline, size, first = time.monotonic() + timeout, len(self.targets), self._current
        for attempt in itertools.count():
            lap, step = divmod(attempt, size)
            pause = _JITTER.uniform(0.5, 1) * min(0.02 * 2 ** min(lap, 5), 0.5) if lap and not step else 0.0
            left = deadline - time.monotonic() - pause
            if left <= 0:
                return
            self._current = (first + attempt) % size
            # A replica that hangs must leave time for another. Behind one name, the second try finds it.
            limited = size > 1 or (self._one_name_for_several and left > timeout * 2 / 3)
            wait = min(left, timeout / max(3, size + 1)) if limited else left
            yield pause, self.targets[self._current], wait

    def unreachable(self, last: str) -> errors.Unavailable:
        reason = last or "no time to try"
        return errors.Unavailable(f"no answer from cohortd at {', '.join(self.targets)}: {reason}")


def _reason_to_retry(error: Any, earlier: str) -> str:
    """Raises the typed error, unless another try may succeed."""
    if earlier and error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
        return earlier  # the last try has only what time was left, and its end explains nothing
    if error.code() in _RETRIED:
        return str(error.details())
    if _TOO_LARGE_FOR_PROXY.search(error.details() or ""):
        raise errors.LimitExceeded(
            "a proxy in front of cohortd refused the request as too large (HTTP 413): raise its limit on "
            "request bodies, which in nginx is client_max_body_size"
        ) from None
    trailers = {key: value for key, value in error.trailing_metadata() or ()}  # noqa: C416 (aio's is no mapping)
    detail = selection_pb2.ErrorDetail.FromString(trailers.get(ERROR_TRAILER, b""))
    kind = _ERRORS.get(detail.kind) or _ERRORS_BY_STATUS.get(error.code().name, errors.CohortdError)
    if kind is errors.NotEnoughClients:
        raise errors.NotEnoughClients(error.details(), detail.excluded) from None
    if kind is errors.RoundClosed:
        raise errors.RoundClosed(error.details(), detail.round_id) from None
    raise kind(error.details()) from None


class _Channel:
    def __init__(self, channel: Any) -> None:
        self.close = channel.close
        self.stub = cache(lambda kind, method: getattr(channel, kind)(f"/{SERVICE}/{method}"))


class _Channels:
    def __init__(self, replicas: Replicas, api: Any) -> None:
        self.replicas, self._api = replicas, api
        self._channels = {target: _Channel(replicas.open(api, target)) for target in replicas.targets}

    def _failed(self, error: Any, target: str, earlier: str) -> str:
        """The reason to try again. Raises the typed error if there is none."""
        if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            # A frozen replica keeps its connections but completes no new one, so a new channel leaves it
            # out. The old channel closes when the calls that still use it have let go of it.
            self._channels[target] = _Channel(self.replicas.open(self._api, target))
        return _reason_to_retry(error, earlier)

    def _try(self, call: Call[T], target: str, timeout: float, whole: bool = False) -> Any:
        """The answer, or under asyncio what to await for it."""
        size = sum(map(len, call.payload))
        whole = whole or size <= _WHOLE_BYTES
        request = b"".join(call.payload) if whole else wire.pieces(call.payload, _PIECE_BYTES)
        if whole and _ANNOUNCED_BYTES < size <= _WHOLE_BYTES:
            # Freed with the round's other buffers, it would have the allocator give them all back to the
            # system, and faulting them in again takes a fifth of a round at 100,000 candidates.
            self._last_large_request = request
        stub = self._channels[target].stub("unary_unary" if whole else "stream_unary", call.method)
        return stub(request, timeout=timeout, metadata=self.replicas.headers(size))


class Transport(_Channels):
    def __init__(self, replicas: Replicas) -> None:
        super().__init__(replicas, grpc)

    def run(self, call: Call[T]) -> T:
        reason = ""
        for pause, target, timeout in self.replicas.attempts(call.timeout):
            if pause:
                time.sleep(pause)
            try:
                answer = self._try(call, target, timeout)
            except grpc.RpcError as error:
                reason = self._failed(error, target, reason)
            else:
                return call.finish(answer)
        raise self.replicas.unreachable(reason)

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()


class AsyncTransport(_Channels):
    def __init__(self, replicas: Replicas) -> None:
        super().__init__(replicas, grpc.aio)

    async def run(self, call: Call[T]) -> T:
        call = replace(call, payload=[b"".join(call.payload)])  # other tasks may change the caller's arrays
        reason, whole = "", False
        for pause, target, timeout in self.replicas.attempts(call.timeout):
            if pause:
                await asyncio.sleep(pause)
            try:
                answer = await self._try(call, target, timeout, whole)
            except grpc.RpcError as error:
                if error.code() is grpc.StatusCode.INTERNAL and not whole:
                    whole = True  # grpc.aio hides why a stream of pieces was cut off
                else:
                    reason = self._failed(error, target, reason)
            else:
                return call.finish(answer)
        raise self.replicas.unreachable(reason)

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()
