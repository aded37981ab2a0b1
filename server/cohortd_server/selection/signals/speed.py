"""How long each client takes in a job, and whether what it claims can be believed."""

from collections.abc import Callable

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.signals.base import Field, Reported, Selected, Signal
from cohortd_server.selection.state.records import JobRecord, ServerRecord

WINDOW = 10
_HONEST_FACTOR = 2  # a claim that is further than this from the measured duration is not believed
_FAULTS_TO_DOUBT = 2  # nor is the claim of a client that has only ever failed, this many times


class Speed(Signal):
    fields = (
        Field("timed", "u4"),  # how many durations were ever measured
        Field("mean_duration", default=np.nan),
        Field("duration_floor"),  # the longest unfinished attempt since the last measured one
        Field("durations", shape=(WINDOW,)),
        Field("claim", default=np.nan),  # its `latency_seconds` when it was last selected
        Field("claim_scale", default=1),  # measured over claimed; NaN while its claims are not believed
    )

    def on_selected(self, records: Array, event: Selected) -> None:
        records["claim"] = event.numbers("latency_seconds")

    def on_reported(self, records: Array, event: Reported) -> None:
        """A finished attempt measures the client's speed. One cut short only bounds it."""
        seconds = event.usual_seconds
        measured = event.succeeded & ~np.isnan(seconds)
        at = measured.nonzero()[0]
        timed, durations = records["timed"], records["durations"]
        durations[at, timed[at] % WINDOW] = seconds[at]
        timed += measured
        held = np.minimum(timed, np.float32(WINDOW), dtype=np.float32)
        records["mean_duration"][at] = durations[at].sum(axis=1) / held[at]
        floor = records["duration_floor"]
        floor[at] = 0
        np.fmax(floor, seconds, out=floor, where=event.cut_short)

        scale = records["claim_scale"]
        with np.errstate(all="ignore"):
            error = seconds / records["claim"]
            error[(error > _HONEST_FACTOR) | (error < 1 / _HONEST_FACTOR)] = np.nan
            np.copyto(scale, np.where(np.isnan(scale), error, scale + (error - scale) / held), where=measured)
        untimed = timed == 0
        if np.count_nonzero(untimed):
            doubted = (records["completed"] == 0) & (records["failed"] >= _FAULTS_TO_DOUBT)
            scale[untimed] = np.where(doubted[untimed], np.nan, 1)

    def statistics(self, records: Array, job: JobRecord, server: ServerRecord) -> dict[str, Array]:
        return {"mean_duration_seconds": records["mean_duration"]}


def known_seconds(claims: Array | None, history: Callable[[str], Array]) -> Array:
    """Each client's duration, or NaN if it was neither claimed nor measured. A claim of 0 is no claim.

    A claim knows today's network and load, so it counts for as long as measurements bear it out, scaled by
    how far off it has been. Otherwise the measured mean counts. Neither is below an unfinished attempt.
    """
    if claims is None:
        seconds = history("mean_duration")
    else:
        seconds = history("claim_scale")
        seconds *= claims
        if not seconds.min(initial=np.inf) > 0:
            seconds = np.where(seconds > 0, seconds, history("mean_duration"))
    return np.maximum(seconds, history("duration_floor"), out=seconds)
