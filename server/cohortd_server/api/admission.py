"""Keeping the calls in flight within the replica's threads and memory.

gRPC tells a handler nothing of a request's size until it has all arrived. So requests that are arriving are
watched by the memory that the process gains meanwhile, and those that have arrived are charged an estimate.
"""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import grpc
import psutil

from cohortd.errors import InvalidRequest, Unavailable
from cohortd_server import metrics

WATCH_SECONDS = 0.05
_UPLOAD_SECONDS = 300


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
        metrics.CALLS_IN_FLIGHT.set_function(self._calls.__len__)

    def enter(self, call: grpc.ServicerContext) -> None:
        with self._lock:
            if len(self._calls) < self._capacity.calls:
                self._calls[call] = 0
                return
        raise _busy("calls", f"{self._capacity.calls} calls are in flight (--max-calls)")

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
        except grpc.RpcError:
            raise Unavailable("the call ended before its request had arrived") from None
        finally:
            del self._arriving[call]

    def charge(self, call: grpc.ServicerContext, size: int) -> None:
        """The last call to be let in may overshoot, so that small calls cannot starve a large one."""
        with self._lock:
            if self._charged < self._capacity.call_bytes:
                self._calls[call] = size
                self._charged += size
                return
        raise _busy(
            "memory", f"large calls hold all {self._capacity.call_bytes >> 20} MiB (--call-memory-mb)"
        )

    def watch_uploads(self) -> None:
        """Call every `WATCH_SECONDS`. Past the budget, only the oldest upload goes on."""
        now = time.monotonic()
        slow = {call: since for call, since in self._arriving.copy().items() if now - since > WATCH_SECONDS}
        resident = self._process.memory_info().rss
        if len(slow) < 2:
            self._resting_bytes = resident
        over = resident - self._resting_bytes > self._capacity.call_bytes
        for place, (call, since) in enumerate(slow.items()):
            if (over and place) or now - since > _UPLOAD_SECONDS:
                metrics.SHED.labels("upload").inc()
                call.cancel()


def _busy(reason: str, cause: str) -> Unavailable:
    metrics.SHED.labels(reason).inc()
    return Unavailable(f"the replica is busy, as {cause}: try again, or on another replica")
