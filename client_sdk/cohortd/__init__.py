"""The Python SDK of cohortd, which tells federated-learning coordinators which clients to train on."""

from cohortd.answers import ClientStats, Cohort, Receipt
from cohortd.client import AsyncClient, AsyncJob, Client, Job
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
from cohortd.transport import Tls

__version__ = "0.1.0"

__all__ = [
    "AsyncClient",
    "AsyncJob",
    "Bandwidth",
    "Candidates",
    "Client",
    "ClientId",
    "ClientStats",
    "Cohort",
    "CohortdError",
    "Filters",
    "InvalidRequest",
    "Job",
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
    "Tls",
    "Unauthenticated",
    "Unavailable",
    "Unsupported",
]
