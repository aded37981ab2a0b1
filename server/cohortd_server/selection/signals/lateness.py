"""How much longer than expected a job's clients take, which sets the margins of its deadlines."""

import math
from functools import cache
from typing import Literal

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.signals.base import Field, Reported, Signal
from cohortd_server.selection.state.records import JobRecord

Basis = Literal["timed", "claimed", "unknown"]
"""What was expected of a client: its measured time, its claim, or for want of both one second."""

_MEMORY, _SLOWEST_MEMORY = 0.99, 0.999  # at each result
_FIRST_SPREAD, _FIRST_RESULTS = 0.3, 2  # the belief before any result, and how many results it is worth
_BEYOND = 1.25  # how much longer than it was given a late client is taken to have needed
_WILD = math.log(4)  # a timed client that is further out has changed, and says nothing of the others


class Lateness(Signal):
    """It runs before `Speed`, so the records still hold what was expected."""

    fields = (Field("last_seconds"),)  # of the usual work; a mean would lag behind a lasting slowdown

    def on_reported(self, records: Array, event: Reported) -> None:
        if event.round.exact or event.round.top_up:
            return
        seconds, finished = event.usual_seconds, event.succeeded
        measured = records["mean_duration"]
        np.copyto(records["last_seconds"], seconds, where=finished & (told := seconds > 0))
        claimed = records["claim"] * records["claim_scale"]
        expected = np.where(claimed > 0, claimed, measured)
        # An attempt that was cut short tells something only if it was already late.
        at = (told & (finished | (event.cut_short & ~(seconds <= expected)))).nonzero()[0]
        if not len(at):
            return
        seconds = np.where(finished, seconds, _BEYOND * seconds)[at].astype(np.float64)
        expected, timed, totals = expected[at], measured[at] > 0, dict(event.job.totals)
        unknown = ~(expected > 0)
        errors = np.log(seconds / np.where(unknown, 1, expected))
        _add(totals, "timed", np.minimum(np.maximum(errors[timed], -_WILD), _WILD))
        if np.count_nonzero(timed) < len(timed):
            _add(totals, "claimed", errors[~timed & ~unknown])
            _add(totals, "unknown", errors[unknown])
        if "slowest_seconds" in totals or finished[at].any():
            before = totals.get("slowest_seconds", 0) * _SLOWEST_MEMORY ** len(at)
            totals["slowest_seconds"] = max(float(seconds.max()), before)
        event.update_job(totals=totals)


def _add(totals: dict[str, float], basis: Basis, errors: Array) -> None:
    if len(errors):
        keep, sums = _MEMORY ** len(errors), (len(errors), float(errors.sum()), float(errors @ errors))
        for name, value in zip(_names(basis), sums, strict=True):
            totals[name] = keep * totals.get(name, 0) + value


@cache
def _names(basis: Basis) -> tuple[str, str, str]:
    return f"lateness_{basis}_count", f"lateness_{basis}_sum", f"lateness_{basis}_squares"


def slowest_seconds(job: JobRecord) -> float | None:
    """The longest that a client has lately needed for the usual work. None until one has been timed."""
    return job.totals.get("slowest_seconds")


def factor(job: JobRecord, basis: Basis, deviations: float) -> float | None:
    """Time taken over time expected, this many deviations above its log-normal mean. None with no result."""
    count, total, squares = (job.totals.get(name, 0) for name in _names(basis))
    if not count:
        return None
    scatter = max(squares - total**2 / count, 0) + _FIRST_RESULTS * _FIRST_SPREAD**2
    return math.exp(total / count + deviations * math.sqrt(scatter / (count + _FIRST_RESULTS)))
