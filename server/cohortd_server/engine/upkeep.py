"""Work between calls: keeping idle mirrors current, ending overdue rounds, and reading the gauges."""

import time
from collections import Counter

import structlog
from prometheus_client import Gauge

from cohortd.errors import CohortdError
from cohortd_server import metrics
from cohortd_server.engine import transaction
from cohortd_server.engine.engine import Engine
from cohortd_server.engine.transaction import Call
from cohortd_server.store.mirror import Mirror

_log = structlog.get_logger()


def tend(engine: Engine) -> None:
    totals: Counter[tuple[Gauge, tuple[str, ...]]] = Counter()

    def measure(mirror: Mirror) -> None:
        population, label = mirror.population, metrics.bounded(mirror.name)
        totals[metrics.LEASED, label] += population.leased_count()
        totals[metrics.OPEN_ROUNDS, label] += len(population.catalog.open_rounds)
        totals[metrics.CLIENTS, label] += population.directory.size - 1
        for name, job in population.catalog.jobs.items():
            metrics.FAIRNESS.labels(*metrics.bounded(mirror.name, name)).set(job.fairness)

    for mirror in engine.mirrors.held():
        try:
            transaction.read(mirror, Call(mirror.name, deadline=time.monotonic() + 1), measure)
            engine.learning.tend(mirror)
        except CohortdError as error:
            _log.debug("upkeep_skipped", population=mirror.name, error=str(error))
        except Exception:
            _log.exception("upkeep_failed", population=mirror.name)
    for (gauge, label), total in totals.items():
        gauge.labels(*label).set(total)
