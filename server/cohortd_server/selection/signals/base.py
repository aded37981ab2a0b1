"""What a signal is: some fields in each client's record, and what selections and results do to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, Literal

import msgspec
import numpy as np

from cohortd.columns import Array, Outcome
from cohortd_server.selection.rounds.round import DROPPED, Round, Seats
from cohortd_server.selection.state.layout import Field, Layout
from cohortd_server.selection.state.records import JobRecord, ServerRecord

__all__ = ["Event", "Field", "Reported", "Selected", "Signal"]


@dataclass(kw_only=True)
class Event:
    """Something that happened to some members of a round. Its arrays hold one value for each of them."""

    round: Round
    job: JobRecord
    server: ServerRecord
    now_ms: int
    numbers: Callable[[str], Array]
    """A column of what the caller sent, with NaN for unknown. Do not alter it."""

    def update_job(self, **fields: Any) -> None:
        """Change fields of `job`. A plug-in keeps its own in `totals`."""
        self.job = msgspec.structs.replace(self.job, **fields)


@dataclass(kw_only=True)
class Selected(Event):
    """Clients were told to train. `numbers` has their candidate columns, which are unknown for a backup."""


@dataclass(kw_only=True)
class Reported(Event):
    """Results came, or a final report left primaries without one. `numbers` has the result columns.

    They may be of several rounds, which have the same job, server and timeout. `round` is the first.
    """

    outcome: Array
    seats: Seats
    was_dropout: Array
    """The result replaces a dropout that signals have already heard of, and should undo."""

    @cached_property
    def usual_seconds(self) -> Array:
        """Each duration as it would have been at the usual work. `Workload` sets it if work was planned."""
        return self.numbers("duration_seconds")

    def of_rounds(self, field: str) -> Array:
        """For each client, this field of its own round."""
        values = np.array([getattr(round_, field) for round_, _ in self.seats])
        return values.repeat([len(at) for _, at in self.seats])

    def _is(self, *outcomes: int) -> Array:
        return _among(outcomes).take(self.outcome)

    @cached_property
    def succeeded(self) -> Array:
        return self._is(Outcome.COMPLETED)

    @cached_property
    def faulted(self) -> Array:
        """The client is to blame."""
        return self._is(Outcome.FAILED, Outcome.TIMED_OUT, DROPPED)

    @cached_property
    def conflicted(self) -> Array:
        return self._is(Outcome.CONFLICT)

    @cached_property
    def cut_short(self) -> Array:
        """The client would have needed longer than its duration."""
        return self._is(Outcome.TIMED_OUT, Outcome.CANCELLED)

    @cached_property
    def silent(self) -> Array:
        """Nothing was heard from the client."""
        return self._is(Outcome.CANCELLED, DROPPED)


@cache
def _among(outcomes: tuple[int, ...]) -> Array:
    """By outcome: whether it is one of these."""
    return np.isin(np.arange(DROPPED + 1), outcomes)


class Signal:
    """One thing that the service learns about clients. Strategies read its fields with `Pool.history`.

    Each hook gets the clients' records of its scope, and edits its own fields in place. It may run several
    times for one call, so it must change nothing else but the event's job.
    """

    scope: ClassVar[Literal["clients", "job", "server"]] = "job"
    """Whether the fields are kept for the whole population, for each job, or for each server of a job."""
    fields: ClassVar[Layout]

    def on_selected(self, records: Array, event: Selected) -> None:
        """Called for primaries when their round starts, and for a backup when it is first used."""

    def on_reported(self, records: Array, event: Reported) -> None:
        """Called once for each result, late ones too, and for each dropout."""

    def statistics(self, records: Array, job: JobRecord, server: ServerRecord) -> dict[str, Array]:
        """Columns of the message `ClientStats`, with NaN for unknown."""
        return {}
