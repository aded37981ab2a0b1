"""Who waits for clients, and each job's share of them."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """Where a selection stands while it waits. The fields are as in `Waiter`."""

    needed: int
    free: int
    behind: list[str]
    excluded: dict[str, int]


OnWait = Callable[[Place], bool | None]


@dataclass(frozen=True)
class Waiter:
    """A selection in the queue."""

    job: str
    server: str
    priority: int
    weight: float
    waited_seconds: float
    needed: int
    """How many clients it waits for."""
    free: int
    """How many clients it can use that no round has, and that are not held for a job before it."""
    behind: list[str]
    """The jobs that have the clients that it needs, or that go before it."""
    excluded: dict[str, int]
    """Why its candidates were not eligible when it last tried."""
    holds: bool
    """Whether clients are held back for it. None are while too few exist that it could use."""


@dataclass(frozen=True)
class Share:
    """How much of the population's clients one job has had."""

    job: str
    priority: int
    weight: float
    device_seconds: float
    """The time for which its rounds have had clients, summed over the clients."""
    share: float
    """Its part of the population's recent device time, from 0 to 1. Time counts half after an hour."""
    in_flight: int
    """How many clients it has now."""


@dataclass(frozen=True)
class Queue:
    """Who waits for a population's clients, and each job's share of them."""

    waiting: list[Waiter]
    """In the order of service."""
    shares: list[Share]
    """By the job's name."""
    short: list[Waiter]
    """The coordinators that do not wait, and whose latest selection other jobs left short or refused."""
