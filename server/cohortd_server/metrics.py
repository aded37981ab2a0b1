"""Every Prometheus metric. No label holds a client id, and the labels that users name are bounded."""

import threading
from bisect import bisect_left
from functools import cache
from typing import Any

import numpy as np
import prometheus_client
from prometheus_client import Counter, Gauge

from cohortd.columns import Array

MAX_LABELLED, MAX_ATTRIBUTES = 200, 32
OTHER = "(other)"

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_SIZES = (1, 3, 10, 30, 100, 300, 1_000, 10_000, 100_000, 1_000_000)
_WAITS = (0.1, 1, 5, 15, 60, 300, 900, 3_600, 14_400)
_TRAINING = (0.1, 0.3, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1_200, 1_800, 3_600, 7_200, 21_600, 86_400)
_JOB = ("population", "fl_job")  # Prometheus keeps the label `job` for its scrape jobs


class Histogram(prometheus_client.Histogram):
    """The library's takes microseconds over each value, as it walks the buckets."""

    def observe(self, amount: float, exemplar: object = None) -> None:
        self._sum.inc(amount)
        self._buckets[bisect_left(self._upper_bounds, amount)].inc(1)

    def observe_all(self, values: Array, times: Array | None = None) -> None:
        """`observe` for many values, each so many `times`."""
        counts = np.bincount(np.searchsorted(self._upper_bounds, values), times, len(self._buckets))
        for bucket, count in zip(self._buckets, counts.tolist(), strict=True):
            bucket.inc(count)
        self._sum.inc(float(np.sum(values if times is None else values * times, dtype=np.float64)))


CALLS = Counter("cohortd_calls_total", "gRPC calls, by status.", ("method", "code"))
CALL_SECONDS = Histogram("cohortd_call_seconds", "Time to answer a call.", ("method",), buckets=_SECONDS)
REPEATS = Counter("cohortd_repeated_calls_total", "Retries that got their first answer again.")
CALLS_IN_FLIGHT = Gauge("cohortd_calls_in_flight", "Calls let in and not yet answered.")
SHED = Counter("cohortd_shed_calls_total", "Calls turned away for load.", ("reason",))
CERTIFICATE_EXPIRY = Gauge(
    "cohortd_certificate_expiry_timestamp_seconds", "When the served certificate ends; 0 without TLS."
)
CREDENTIALS_STALE = Gauge(
    "cohortd_credentials_stale", "1 while a changed certificate or tokens file is unusable."
)

ROUNDS = Counter("cohortd_rounds_total", "Rounds started.", (*_JOB, "strategy"))
ROUNDS_ENDED = Counter(
    "cohortd_rounds_ended_total",
    "Rounds that ended: finished, cancelled, superseded or expired.",
    (*_JOB, "ending"),
)
CANDIDATES = Histogram("cohortd_candidates", "Candidates in a round.", buckets=_SIZES)
COHORT_SIZE = Histogram("cohortd_cohort_size", "Primaries in a round.", _JOB, buckets=_SIZES[:-1])
SHORTFALL = Counter("cohortd_shortfall_clients_total", "Primaries asked for and not given.", _JOB)
EXCLUDED = Counter("cohortd_excluded_clients_total", "Candidates that were not eligible.", (*_JOB, "reason"))
OUTCOMES = Counter(
    "cohortd_results_total", "Results by outcome, and dropouts as `dropped`.", (*_JOB, "outcome")
)
CONFLICTS_AVOIDED = Counter(
    "cohortd_conflicts_avoided_total",
    "How many already leased clients uniform draws would be expected to have booked.",
    _JOB,
)
WAIT_SECONDS = Histogram(
    "cohortd_wait_seconds", "Time in the queue, of selections that have left it.", _JOB, buckets=_WAITS
)
WAITING = Gauge("cohortd_waiting_seconds", "How long a job's oldest selection in the queue has waited.", _JOB)
DEVICE_SHARE = Gauge("cohortd_device_time_share", "A job's part of recent device time.", _JOB)
EVENNESS = Gauge(
    "cohortd_evenness",
    "Jain's index of selections, over the highest that so many allow. At 1, nobody is overused.",
    _JOB,
)
LEFT_OUT = Gauge(
    "cohortd_left_out_share",
    "The share of recent candidates whose group is left out, by speed and by each attribute.",
    (*_JOB, "by"),
)
ROUND_SECONDS = Histogram(
    "cohortd_round_seconds",
    "The time to the quorum by the reported durations, or without any on the service's clock.",
    _JOB,
    buckets=_TRAINING,
)
CLIENT_SECONDS = Histogram(
    "cohortd_client_seconds", "The reported durations of clients that completed.", _JOB, buckets=_TRAINING
)
REFUSED = Counter(
    "cohortd_refused_selections_total",
    "Selections refused, by error, such as NotEnoughClients.",
    (*_JOB, "kind"),
)
LEARNER_LAG = Gauge(
    "cohortd_learner_lag_seconds",
    "The longest that a policy has been waiting for a learner.",
    ("population",),
)
LEASED = Gauge("cohortd_leased_clients", "Clients under a lease.", ("population",))
OPEN_ROUNDS = Gauge("cohortd_open_rounds", "Rounds that have not ended.", ("population",))
CLIENTS = Gauge("cohortd_stored_clients", "Clients that have a record.", ("population",))
PRESENT = Gauge(
    "cohortd_present_devices", "Devices that are checked in; an estimate above 8,000.", ("population",)
)
CHECK_INS = Counter("cohortd_check_ins_total", "Devices checked in, repeats included.", ("population",))
CHECK_OUTS = Counter("cohortd_check_outs_total", "Present devices checked out.", ("population",))

REDIS_UP = Gauge("cohortd_redis_up", "1 if this replica can use Redis.")
REDIS_SECONDS = Histogram("cohortd_redis_seconds", "Time spent on Redis.", ("operation",), buckets=_SECONDS)
LOST_RACES = Counter(
    "cohortd_lost_races_total", "Decisions made again because another replica committed first."
)
MIRROR_LOADS = Counter(
    "cohortd_mirror_loads_total",
    "Populations read whole from Redis. A steady rise means that the mirror limits are too low.",
)
MIRROR_BYTES = Gauge("cohortd_mirror_bytes", "Memory in this replica's copies of populations.")

_labelled: set[tuple[str, ...]] = set()
_attributes: set[str] = set()
_lock = threading.Lock()


def bounded(*names: str) -> tuple[str, ...]:
    """These label values, for the first `MAX_LABELLED` combinations seen; `OTHER` for the rest."""
    if names in _labelled:
        return names
    with _lock:
        if len(_labelled) < MAX_LABELLED:
            _labelled.add(names)
        return names if names in _labelled else (OTHER,) * len(names)


def bounded_attribute(name: str) -> str:
    with _lock:
        if len(_attributes) < MAX_ATTRIBUTES:
            _attributes.add(name)
        return name if name in _attributes else OTHER


@cache
def series(metric: Counter | Histogram, *labels: str) -> Any:
    """Remembered, since finding one costs several times what counting does. Only gauges are ever removed."""
    return metric.labels(*labels)
