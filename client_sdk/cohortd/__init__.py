"""The Python SDK of cohortd, which tells federated-learning coordinators which clients to train on."""

from cohortd.answers import ArrivalsReceipt, ClientStats, Cohort, Explanation, Receipt
from cohortd.check_in_calls import Assignment, CheckInReply, Presence
from cohortd.client import AsyncClient, AsyncJob, AsyncPopulation, Client, Job, Population
from cohortd.columns import ClientId, Network, Outcome
from cohortd.constraints import Bandwidth, Constraints, Filters, Groups, Where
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
from cohortd.estimates import Estimate
from cohortd.inputs import Candidates, Results
from cohortd.inspection import Forgotten, JobInfo, Member, Page, Pruned, RoundInfo, Status, StrategyInfo
from cohortd.reports import AuditedRound, AuditPage, Exclusion, Group, Period, ShadowSummary, Summary
from cohortd.rules import PopulationRules, Rules, Window
from cohortd.sharing import Place, Queue, Share, Waiter
from cohortd.stats import Stats
from cohortd.transport.channels import Tls

__version__ = "0.2.0"

__all__ = [
    "ArrivalsReceipt",
    "Assignment",
    "AsyncClient",
    "AsyncJob",
    "AsyncPopulation",
    "AuditPage",
    "AuditedRound",
    "Bandwidth",
    "Candidates",
    "CheckInReply",
    "Client",
    "ClientId",
    "ClientStats",
    "Cohort",
    "CohortdError",
    "Constraints",
    "Estimate",
    "Exclusion",
    "Explanation",
    "Filters",
    "Forgotten",
    "Group",
    "Groups",
    "InvalidRequest",
    "Job",
    "JobInfo",
    "LimitExceeded",
    "Member",
    "Network",
    "NotEnoughClients",
    "NotFound",
    "Outcome",
    "Page",
    "Period",
    "PermissionDenied",
    "Place",
    "Population",
    "PopulationRules",
    "Presence",
    "Pruned",
    "Queue",
    "Receipt",
    "RequestIdReused",
    "Results",
    "RoundClosed",
    "RoundInfo",
    "Rules",
    "ShadowSummary",
    "Share",
    "Stats",
    "Status",
    "StrategyInfo",
    "Summary",
    "Tls",
    "Unauthenticated",
    "Unavailable",
    "Unsupported",
    "Waiter",
    "Where",
    "Window",
]
