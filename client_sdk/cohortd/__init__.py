"""The Python SDK of cohortd, which tells federated-learning coordinators which clients to train on."""

from cohortd.answers import ClientStats, Cohort, Receipt
from cohortd.columns import ClientId, Network, Outcome
from cohortd.errors import (
    CohortdError,
    InvalidRequest,
    LimitExceeded,
    NotEnoughClients,
    NotFound,
    PermissionDenied,
    RequestIdReused,
    RoundClosed,
    Unauthenticated,
    Unavailable,
    Unsupported,
)
from cohortd.inputs import Bandwidth, Candidates, Filters, Results

__version__ = "0.1.0"

__all__ = [
    "Bandwidth",
    "Candidates",
    "ClientId",
    "ClientStats",
    "Cohort",
    "CohortdError",
    "Filters",
    "InvalidRequest",
    "LimitExceeded",
    "Network",
    "NotEnoughClients",
    "NotFound",
    "Outcome",
    "PermissionDenied",
    "Receipt",
    "RequestIdReused",
    "Results",
    "RoundClosed",
    "Unauthenticated",
    "Unavailable",
    "Unsupported",
]
