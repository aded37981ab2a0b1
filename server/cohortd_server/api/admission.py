"""Keeping the calls in flight within the replica's threads and memory.

gRPC tells a handler nothing of a request's size until it has all arrived. So a large call is charged for the
size that it announces, and again for what it turns out to hold. One that announces nothing, or too little, is
caught by the memory that the process gains while it arrives.
"""

import ctypes
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import grpc
import psutil

from cohortd.errors import InvalidRequest, Unavailable
from cohortd.transport import SIZE_HEADER
from cohortd_server import metrics
from cohortd_server.selection import limits

WATCH_SECONDS = 0.05
_UPLOAD_SECONDS = 300
_COPIES = 4  # gRPC alone makes three

# glibc keeps freed buffers in an arena for each thread, where they would pass for memory in use.
_return_free_memory = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)


@dataclass(frozen=True)
class Capacity:
    calls: int
    request_bytes: int
    call_bytes: int
    mirrors: int
    mirror_bytes: int


class Admission:
    """A call is known by its context. It is refused as `Unavailable`, which callers retry, or cancelled."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._calls: dict[grpc.ServicerContext, int] = {}
        self._charged = 0
        self._arriving: dict[grpc.ServicerContext, float] = {}
        self._process = psutil.Process()
        self._resting_bytes = self._process.memory_info().rss
        self._crowded = False
        metrics.CALLS_IN_FLIGHT.set_function(self._calls.__len__)

    def enter(self, call: grpc.ServicerContext) -> None:
        with self._lock:
            if len(self._calls) >= self._capacity.calls:
                raise _busy("calls", f"{self._capacity.calls} calls are in flight (--max-calls)")
            self._calls[call] = 0
        for key, value in call.invocation_metadata():
            if key == SIZE_HEADER and len(value) < 16 and value.isdigit():
                fix = "send fewer clients or columns, or raise --max-request-mb"
                limits.check("bytes in the request", int(value), self._capacity.request_bytes, fix)
                self.charge(call, int(value))

    def leave(self, call: grpc.ServicerContext) -> None:
        """Safe for a call that never entered."""
        if charge := self._calls.pop(call, 0):
            with self._lock:
                self._charged -= charge

    def receive(self, call: grpc.ServicerContext, requests: Iterator[bytes]) -> bytes:
        """The call's one message. Until this is called, gRPC holds only a flow-control window of it."""
        if (data := self.receive_next(call, requests)) is None:
            raise InvalidRequest("the call has no request message")
        return data

    def receive_next(self, call: grpc.ServicerContext, requests: Iterator[bytes]) -> bytes | None:
        self._arriving[call] = time.monotonic()
        try:
            return next(requests, None)
        except grpc.RpcError as error:
            error.__traceback__ = None  # gRPC keeps the error, in a cycle that would hold the message
            raise Unavailable("the call ended before its request had arrived") from None
        finally:
            del self._arriving[call]

    def charge(self, call: grpc.ServicerContext, request_bytes: int, work_bytes: int = 0) -> None:
        """Replaces the call's charge. The last one in may overshoot, so that no large call is starved."""
        size = _COPIES * request_bytes + work_bytes
        with self._lock:
            if (others := self._charged - self._calls[call]) < self._capacity.call_bytes:
                self._calls[call], self._charged = size, others + size
                return
        raise _busy(
            "memory", f"large calls hold all {self._capacity.call_bytes >> 20} MiB (--call-memory-mb)"
        )

    def watch_uploads(self) -> None:
        """Call every `WATCH_SECONDS`. Past the budget, only the oldest upload goes on."""
        now = time.monotonic()
        slow = {call: since for call, since in self._arriving.copy().items() if now - since > WATCH_SECONDS}
        over = self._gain_while_crowded(len(slow) > 1) > self._capacity.call_bytes
        for place, (call, since) in enumerate(slow.items()):
            if (over and place) or now - since > _UPLOAD_SECONDS:
                metrics.SHED.labels("upload").inc()
                call.cancel()

    def _gain_while_crowded(self, crowded: bool) -> int:
        """Resident bytes gained since there was last at most one slow upload."""
        resident: int = self._process.memory_info().rss
        swollen = resident - self._resting_bytes > self._capacity.call_bytes / 4
        if swollen or (crowded and not self._crowded):
            _return_free_memory(0)
            resident = self._process.memory_info().rss
        if resident < self._resting_bytes or (swollen and not crowded):
            self._resting_bytes = resident
        self._crowded = crowded
        return resident - self._resting_bytes


def _busy(reason: str, cause: str) -> Unavailable:
    metrics.SHED.labels(reason).inc()
    return Unavailable(f"the replica is busy, as {cause}: try again, or on another replica")
