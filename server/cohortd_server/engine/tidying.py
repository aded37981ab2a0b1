"""Work between calls that keeps a population from growing for ever."""

import math
import time
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import structlog

from cohortd.errors import CohortdError
from cohortd_server.engine import transaction
from cohortd_server.engine.engine import Engine
from cohortd_server.engine.folding import Folding
from cohortd_server.engine.sweep import MOST_SEEN_IDS, sweep
from cohortd_server.engine.transaction import CallContext
from cohortd_server.store.base import Mirror

_SWEEP_SECONDS = 300
_RETENTION_CHECKS, _MOST_RETENTION_CHECK_SECONDS = 10, 3_600  # in each span of the retention

_log = structlog.get_logger()


@dataclass
class _LastSweep:
    at: float
    clients: int = 0
    rounds: int = 0


class Tidying:
    """Call `tend` about once a second. Any number of replicas may."""

    def __init__(self, engine: Engine, retention_seconds: float | None = None) -> None:
        self._engine, self._retention = engine, retention_seconds
        self._sweeps: WeakKeyDictionary[Mirror, _LastSweep] = WeakKeyDictionary()
        self._pruned_at, self._folding = -math.inf, Folding()

    def tend(self) -> None:
        for mirror in self._engine.store.held():
            try:
                mirror.check_ins.tidy()
                self._engine.seen.store(mirror, CallContext(mirror.name))
                self._folding.tend(mirror)
                self._sweep_if_due(mirror)
            except CohortdError as error:
                _log.debug("tidying_skipped", population=mirror.name, error=str(error))
        if self._retention:
            self._prune_if_due(self._retention)

    def _sweep_if_due(self, mirror: Mirror) -> None:
        """After many new ids, and otherwise every few minutes in which rounds ran."""
        call, now = CallContext(mirror.name), time.monotonic()
        last, (clients, rounds) = self._sweeps.setdefault(mirror, _LastSweep(now)), _counts(mirror, call)
        grew = clients - last.clients > max(MOST_SEEN_IDS // 2, last.clients // 10)
        if rounds != last.rounds and (grew or now - last.at > _SWEEP_SECONDS):
            self._sweeps[mirror] = _LastSweep(now, clients - sweep(mirror, call), rounds)

    def _prune_if_due(self, retention: float) -> None:
        if time.monotonic() - self._pruned_at < min(
            retention / _RETENTION_CHECKS, _MOST_RETENTION_CHECK_SECONDS
        ):
            return
        self._pruned_at = time.monotonic()
        for name in self._engine.store.populations():
            try:
                if pruned := self._engine.erasure.prune(CallContext(name), retention).pruned:
                    _log.info("pruned", population=name, clients=pruned)
            except CohortdError as error:
                _log.warning("not_pruned", population=name, error=str(error))


def _counts(mirror: Mirror, call: CallContext) -> tuple[int, int]:
    return transaction.glance(
        mirror, call, lambda held: (held.population.directory.clients, held.population.catalog.rounds_started)
    )
