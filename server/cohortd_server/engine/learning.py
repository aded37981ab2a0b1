"""A replica's part in learning: it serves published weights, records steps, and refits conflict models."""

import threading
import time
from weakref import WeakKeyDictionary

import numpy as np
import structlog

from cohortd.columns import Array
from cohortd.errors import CohortdError
from cohortd_server import metrics
from cohortd_server.engine import transaction
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.signals.conflict.refit import Refit
from cohortd_server.selection.state.population import Changes
from cohortd_server.selection.strategies.conflict_aware import ConflictAware
from cohortd_server.selection.strategies.learned.steps import finished_steps
from cohortd_server.selection.strategies.learned.strategy import LearnedStrategy
from cohortd_server.store.base import Mirror

_REFIT_SECONDS = 0.05  # of each tick, for one population; the servers left over come first in the next

_log = structlog.get_logger()


class Learning:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active: WeakKeyDictionary[Mirror, dict[tuple[str, str], None]] = WeakKeyDictionary()

    def policy(self, mirror: Mirror, request: SelectRequest) -> Array | None:
        """The weights for this request's strategy. Read afresh, so that every replica has the same."""
        strategy = request.strategy
        if (
            isinstance(strategy, LearnedStrategy | ConflictAware)
            or request.filters.max_conflict_risk is not None
        ):
            self._mind(mirror, request.job, request.server)
        if not isinstance(strategy, LearnedStrategy):
            return None
        return mirror.agents.policy(strategy.agent(request.job, request.server))

    def committed(self, mirror: Mirror, changes: Changes) -> None:
        """Call once for each selection and report that this replica commits, without the mirror's lock."""
        for change in changes.rows:
            if change.table[0] == "server" and np.count_nonzero(change.records["conflicted"]):
                self._mind(mirror, *change.table[1:])
        for (job, server), record in changes.servers.items():
            if record.conflict_model.fitted_round:
                self._mind(mirror, job, server)
        for name, step in finished_steps(changes):
            try:
                mirror.agents.record(name, step)
            except CohortdError as error:  # the report has committed, and must be answered as such
                _log.warning("step_not_recorded", population=mirror.name, error=str(error))

    def _mind(self, mirror: Mirror, job: str, server: str) -> None:
        """Only a server that reads risk or has met a conflict is refitted."""
        with self._lock:
            self._active.setdefault(mirror, {})[job, server] = None

    def tend(self, mirror: Mirror) -> None:
        """Call about once a second for each mirror, off the request path and without the mirror's lock."""
        wait = mirror.agents.longest_wait()
        metrics.LEARNER_LAG.labels(*metrics.bounded(mirror.name)).set(wait)
        self.refit(mirror)

    def refit(self, mirror: Mirror) -> None:
        """Refit the conflict models that are due. Call without the mirror's lock."""
        deadline = time.monotonic() + _REFIT_SECONDS
        with self._lock:
            waiting = list(self._active.get(mirror, ()))
        for server in waiting:
            with self._lock:
                del self._active[mirror][server]
            _refit(mirror, *server)
            if time.monotonic() > deadline:
                return


def _refit(mirror: Mirror, job: str, server: str) -> None:
    def call() -> CallContext:
        return CallContext(mirror.name, deadline=time.monotonic() + 1)

    if refit := transaction.read(mirror, call(), lambda held: Refit.if_due(held.population, job, server)):
        fitted = refit.fit()
        transaction.write(mirror, call(), lambda held: (None, refit.changes(held.population, fitted)), None)
