"""Reports on their way to the service. Training does not wait for them, and an outage does not lose them."""

import atexit
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from cohortd.adapters import log
from cohortd.answers import Cohort
from cohortd.client import Job
from cohortd.errors import Unavailable
from cohortd.inputs import Results

PARTING_SECONDS = 120.0
"""How long a run that has ended goes on trying to deliver its reports."""
_PATIENCE_SECONDS = 2.0
_RETRY_SECONDS = 0.5
_IDLE_SECONDS = 60.0


class Outbox:
    """Delivers in order, from a thread that ends once it has been idle for a while."""

    def __init__(self, parting_seconds: float = PARTING_SECONDS) -> None:
        self.parting_seconds = parting_seconds
        self._queue: deque[Callable[[], bool]] = deque()
        self._changed = threading.Condition()
        self._behind = self._has_thread = self.has_delivered = False

    def __len__(self) -> int:
        return len(self._queue)

    def post(self, job: Job, cohort: Cohort, results: Results | None, final: bool) -> None:
        """Reports `results`, or without any cancels the round."""
        if cohort.round_id:
            self.send(
                partial(deliver_report, job, cohort, results, final), f"round {cohort.round_id}'s report"
            )

    def send(self, deliver: Callable[[], bool], what: str) -> None:
        """`deliver` is called until it is true. This waits for it only while the service keeps up."""
        with self._changed:
            self._queue.append(deliver)
            self._changed.notify_all()
            if not self._has_thread:
                self._has_thread = True
                threading.Thread(target=self._deliver_all, name="cohortd-reports", daemon=True).start()
            if not self._behind and not self.flush(_PATIENCE_SECONDS):
                self._behind = True
                atexit.register(self.flush, self.parting_seconds)
                log.warning("cohortd has not taken %s: it will follow", what)

    def flush(self, seconds: float = _PATIENCE_SECONDS) -> bool:
        """Waits so long at most for every report to be delivered, and says whether they are."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._queue, seconds)

    def _deliver_all(self) -> None:
        while True:
            if not self._queue[0]():
                time.sleep(_RETRY_SECONDS)
                continue
            with self._changed:
                self._queue.popleft()
                self.has_delivered = True
                if not self._queue:
                    if self._behind:
                        atexit.unregister(self.flush)
                    self._behind = False
                    self._changed.notify_all()
                    if not self._changed.wait_for(lambda: self._queue, _IDLE_SECONDS):
                        self._has_thread = False
                        return


def deliver_report(job: Job, cohort: Cohort, results: Results | None, final: bool) -> bool:
    """False if it is worth trying again. A result that arrives twice counts once."""
    try:
        if results is None:
            job.cancel(cohort)
            return True
        receipt = job.report(cohort, results, final=final)
    except Unavailable:
        return False
    except Exception as error:  # as from a closed `Client`. The reports behind it must still go
        log.warning("could not report round %s: %s", cohort.round_id, error)
        return results is None or not final or deliver_report(job, cohort, None, final)
    for warning in [] if receipt.fallback else receipt.warnings:
        log.warning("%s", warning)
    return not receipt.fallback
