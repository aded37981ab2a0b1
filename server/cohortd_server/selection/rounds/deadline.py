"""Telling the clients that a round's deadline cut off from those that failed."""

import numpy as np

from cohortd.columns import Array, Outcome
from cohortd_server.selection.rounds.round import DROPPED, Round

_EARLY, _LATE, _SLACK_SECONDS = 0.9, 1.25, 1.0  # how near the deadline a coordinator is taken to have stopped


def excuse(round_: Round, outcome: Array, seconds: Array, now_ms: int) -> Array:
    """The outcomes, with "cancelled" for those that were cut off. It fills in their unknown `seconds`.

    A timeout at another time than the deadline is the coordinator's own, and is still the client's fault.
    """
    deadline = round_.deadline_seconds
    timed_out, silent = outcome == Outcome.TIMED_OUT.value, outcome == DROPPED
    if deadline is None or not np.count_nonzero(timed_out | silent):
        return outcome
    age = (now_ms - round_.started_ms) / 1000
    waited = np.where(np.isnan(seconds), np.where(timed_out, max(age, deadline), age), seconds)
    cut_off = (
        (timed_out | silent) & (waited >= _EARLY * deadline) & (waited <= _LATE * deadline + _SLACK_SECONDS)
    )
    seconds[cut_off & np.isnan(seconds)] = deadline
    return np.where(cut_off, Outcome.CANCELLED.value, outcome)
