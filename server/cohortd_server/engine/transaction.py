"""Deciding on a mirror and committing to its store, until a decision was made on the latest state."""

import itertools
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from cohortd.errors import CohortdError, RequestIdReused, Unavailable
from cohortd_server import metrics
from cohortd_server.selection.rounds import leases
from cohortd_server.selection.rounds.stamping import stamp
from cohortd_server.selection.rules import usage
from cohortd_server.selection.state.population import Changes
from cohortd_server.store import codec
from cohortd_server.store.base import Mirror

T = TypeVar("T")

DIGEST_BYTES = 16
_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.0005, 0.01
_GLANCE_SECONDS = 1.5
_MIN_LOCK_MS = 250
_MAX_FIRST_LOCK_MS = 2_000


class CallContext(msgspec.Struct, frozen=True):
    """Who is asking, and for how long."""

    population: str
    request_key: bytes = msgspec.field(default_factory=lambda: secrets.token_bytes(DIGEST_BYTES))
    """A digest of the request id."""
    payload_digest: bytes = bytes(DIGEST_BYTES)
    deadline: float = math.inf
    """On `time.monotonic`. Nothing is committed after it, as the caller has gone."""
    caller: str = ""
    """The name of its token or certificate."""

    def check_deadline(self) -> None:
        if time.monotonic() > self.deadline:
            raise Unavailable("the deadline passed before the call could commit")


@dataclass
class Done(Generic[T]):
    answer: T
    committed: Changes | None
    """None for a repeat, and for a call that changed nothing."""


@contextmanager
def _locked(mirror: Mirror, call: CallContext) -> Iterator[None]:
    mirror.commit_lock.queued.add(thread := threading.get_ident())
    acquired = mirror.lock.acquire(timeout=min(max(call.deadline - time.monotonic(), 0), 3600))
    mirror.commit_lock.queued.remove(thread)
    if not acquired:
        raise Unavailable(f"the deadline passed while other calls used population {mirror.name!r}")
    try:
        yield
    finally:
        try:
            mirror.commit_lock.end_unless_kept()
        finally:
            mirror.lock.release()


def read(mirror: Mirror, call: CallContext, look: Callable[[Mirror], T]) -> T:
    """`look` at the state as it is now. Just after a failover, only a refusal is sure to rest on that."""
    with _locked(mirror, call):
        _refresh(mirror, call, b"", 0)
        try:
            return look(mirror)
        except CohortdError:
            if not mirror.replicated:
                raise
        _refresh(mirror, call, b"", 0, confirmed=True)
        return look(mirror)


def glance(mirror: Mirror, call: CallContext, look: Callable[[Mirror], T]) -> T:
    """`read` of a state that may be a moment old: after a call's first `read`, or between calls."""
    with _locked(mirror, call):
        if not mirror.heard_within(_GLANCE_SECONDS):
            _refresh(mirror, call, b"", 0)
        return look(mirror)


def answered(mirror: Mirror, call: CallContext, kind: type[T]) -> T | None:
    """The first answer, if the call is a repeat."""
    with _locked(mirror, call):
        receipt = _refresh(mirror, call, call.request_key, 0)
    return _first_answer(call, receipt, kind) if receipt else None


def write(
    mirror: Mirror,
    call: CallContext,
    decide: Callable[[Mirror], tuple[T, Changes | None]],
    kind: type[T] | None,
) -> Done[T]:
    """Commit what `decide` returns, exactly once. It may run several times, and must change nothing itself.

    The answer is kept as a `kind`, for repeats of the call. Without a `kind`, nothing is kept.
    """
    request_key, lock_ms = call.request_key if kind else b"", 0
    confirmed = False

    def stands() -> bool:
        """Whether an answer that commits nothing rests on the latest state. If not, the next try's will."""
        nonlocal confirmed
        if not fresh or confirmed:
            return fresh
        confirmed = mirror.replicated
        return not confirmed

    with _locked(mirror, call):
        for attempt in itertools.count():
            fresh = attempt > 0 or not _may_guess(mirror)
            if fresh:
                lock_ms = lock_ms or (_MIN_LOCK_MS if mirror.commit_lock.contended else 0)
                if (receipt := _refresh(mirror, call, request_key, lock_ms, confirmed)) and kind:
                    return Done(_first_answer(call, receipt, kind), None)
            started = time.monotonic()
            try:
                answer, changes = decide(mirror)
            except CohortdError:
                if stands():
                    raise
                continue
            if changes is None:
                if stands():
                    return Done(answer, None)
                continue
            call.check_deadline()
            # A guess is also wrong if a lease has run out since.
            if _commit(
                mirror,
                changes,
                request_key=request_key,
                receipt=call.payload_digest + codec.encode(answer) if kind else b"",
                valid_until_ms=0 if fresh else mirror.population.open.next_expiry_ms(),
            ):
                return Done(answer, changes)
            metrics.LOST_RACES.inc()
            if fresh:
                mirror.commit_lock.note_contention()
                # The time may have gone on a stall, and a replica that dies holds up the rest for as long as
                # it has the lock. So a hold grows long only when shorter ones were not enough.
                wanted_ms = _MIN_LOCK_MS + round(3_000 * (time.monotonic() - started))
                lock_ms = min(wanted_ms, max(_MAX_FIRST_LOCK_MS, 2 * lock_ms))
    raise AssertionError


def _may_guess(mirror: Mirror) -> bool:
    """Whether to decide without catching up, and so on a time that is a little old."""
    return mirror.probably_current and not ((book := mirror.population.catalog.rules) and book.needs_the_time)


def write_pages(mirror: Mirror, call: CallContext) -> None:
    """After an erasure, any commit brings the pages and the checkpoint up to date."""
    write(mirror, call, lambda _: (None, Changes()), None)


def delete(mirror: Mirror, call: CallContext) -> bool:
    """Erase the whole population, and say whether there was one."""
    with _locked(mirror, call):
        for attempt in itertools.count():
            _refresh(mirror, call, b"", _MIN_LOCK_MS if attempt else 0)
            if (existed := mirror.delete(call.request_key)) is not None:
                return existed
    raise AssertionError


def _refresh(
    mirror: Mirror, call: CallContext, request_key: bytes, lock_ms: int, confirmed: bool = False
) -> bytes | None:
    """Catch up, end the rounds whose leases have run out, and wait for the commit lock if asked to."""
    started = time.monotonic()
    while True:
        call.check_deadline()
        if receipt := mirror.catch_up(request_key, lock_ms, confirmed):
            return receipt
        if lock_ms and not mirror.commit_lock.held:
            mirror.commit_lock.note_contention()
            # Asking less often as the wait grows leaves the processor to the replica that has the lock.
            time.sleep(min(max((time.monotonic() - started) / 16, _MIN_POLL_SECONDS), _MAX_POLL_SECONDS))
        elif not (expiry := leases.expire(mirror.population)).closed:
            break
        elif not _commit(mirror, expiry):
            lock_ms = lock_ms or _MIN_LOCK_MS
    return None


def _first_answer(call: CallContext, receipt: bytes, kind: type[T]) -> T:
    if receipt[:DIGEST_BYTES] != call.payload_digest:
        raise RequestIdReused("request_id was already used for another request: use a new one for each")
    metrics.REPEATS.inc()
    return codec.decode(receipt[DIGEST_BYTES:], kind)


def _commit(mirror: Mirror, changes: Changes, **conditions: Any) -> bool:
    population = mirror.population
    ending = [round_ for round_ in changes.closed if round_.serial in population.catalog.open_rounds]
    changes.rows += usage.recorded(population, changes, mirror.retained_rounds)
    if changes.closed:
        stamp(population, changes, mirror.clock_ms())
    if not mirror.commit(changes, **conditions):
        return False
    for round_ in ending:
        mirror.closed_round_at = time.monotonic()
        metrics.series(metrics.ROUNDS_ENDED, *metrics.bounded(mirror.name, round_.job), round_.ending).inc()
    return True
