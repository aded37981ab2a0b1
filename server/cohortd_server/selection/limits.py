"""Stated limits. Each is above real use; a request past one is refused before any work is done on it."""

from typing import SupportsFloat

from cohortd.errors import LimitExceeded

CANDIDATES = 2_000_000
ID_BYTES = 256
NAME_BYTES = 256
PARAMS_CHARACTERS = 16 << 10
SMALL_BYTES = 128 << 10  # a request this small is not sized up, and no text in a larger one may be longer
NAMES = 16_000_000  # ids and labels in one request
LOOSE_BYTES = 4 << 20
LABEL_CLASSES = 1_024
LABEL_COUNTS = 1 << 27  # candidates times classes, which is all that one request could carry
DIVERSITY_STEPS = 10**10
QUOTA_CELLS = 20_000_000
COHORT = 100_000
LEASE_SECONDS = 7 * 24 * 3600
OPEN_ROUNDS = 200_000
ABANDONED_ROUNDS = 64
WAIT_SECONDS = 7 * 24 * 3600
NOTES = 1_000  # of waiting selections in a population, and as many of other demand
JOBS = 1_000
SERVERS = 10_000
LABELS = 10_000
ATTRIBUTES = 32
CONDITIONS = 64
EXPLAINED = 500
TTL_SECONDS = 24 * 3600
GATEWAYS = 10_000
RULE_SETS = 1_000
WINDOWS = 32
ROUNDS_PER_DAY = 1_000_000
REST_SECONDS = 366 * 24 * 3600


def check(what: str, value: SupportsFloat, limit: float, fix: str) -> None:
    if float(value) > limit:
        raise LimitExceeded(f"{what}: {float(value):,.0f} is over the limit of {limit:,.0f}; {fix}")
