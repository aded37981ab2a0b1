"""Filtering and prediction (eqs. 3 to 6), for many clients at once.

A round in which the server learned nothing of a client is missing data, and moves its belief by one
transition. That is applied when the belief is next read, so a round touches only the clients that it saw.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.signals.base import Field, Reported, Signal
from cohortd_server.selection.state.arrays import opaque
from cohortd_server.selection.state.conflict_model import ConflictModel
from cohortd_server.selection.state.records import JobRecord, ServerRecord

WINDOW = 64
"""The rounds of history that a record holds."""
HORIZON = 1024
"""A longer gap counts as this long."""


class Conflict(Signal):
    """What a server saw of each client lately, and its belief after the last of that."""

    scope = "server"
    fields = (
        Field("seen", "u8"),  # bit n of these two is the round `observed_round - n`
        Field("conflicted", "u8"),
        Field("observed_round", "u4"),
        Field("belief", shape=(len(ConflictModel().start),)),
    )

    def on_reported(self, records: Array, event: Reported) -> None:
        heard = (~event.silent).nonzero()[0]  # silence says nothing of whether a rival had the client
        whole = opaque(records)
        beliefs = whole.take(heard)
        model, round_number = event.server.conflict_model, event.of_rounds("server_round")[heard]
        observe(model, beliefs.view(records.dtype), round_number, event.conflicted[heard])
        whole[heard] = beliefs

    def statistics(self, records: Array, job: JobRecord, server: ServerRecord) -> dict[str, Array]:
        return {"conflict_risk": risk(server.conflict_model, records, server.rounds + 1)}


class _Tables(NamedTuple):
    steps: Array
    """By gap: the transition matrix to that power."""
    chances: Array
    """By gap: the chance of a conflict that long after each state."""
    likelihoods: Array
    """By observation: its chance in each state."""
    start: Array
    start_chance: Array


@lru_cache(maxsize=256)
def _tables(model: ConflictModel) -> _Tables:
    start, chance, step = np.array(model.start), np.array(model.conflict_chance), np.array(model.transitions)
    steps = np.eye(len(start))[None]
    while len(steps) < HORIZON:
        steps, step = np.concatenate((steps, steps @ step)), step @ step
    arrays = steps, steps @ chance, np.stack((1 - chance, chance)), start, start @ chance
    return _Tables(*(np.asarray(array, np.float32) for array in arrays))


def risk(model: ConflictModel, records: Array, round_number: int) -> Array:
    """The chance of a conflict with each client in the server's round `round_number`."""
    tables, last = _tables(model), records["observed_round"].astype(np.intp)
    ahead = tables.chances.take(round_number - last, axis=0, mode="clip")
    chance: Array = np.einsum("ni,ni->n", records["belief"], ahead)
    chance += (last == 0) * tables.start_chance  # a blank record's belief is all zeros
    return chance


def observe(model: ConflictModel, records: Array, round_number: Array | int, conflicted: Array) -> None:
    """Update `records` with what the server saw in that round.

    A result older than a client's latest takes its true place in the history, but moves the belief as
    though it were the latest.
    """
    tables, last = _tables(model), records["observed_round"].astype(np.intp)
    latest = np.maximum(last, round_number)
    gap = latest - last
    belief = np.einsum("ni,nij->nj", records["belief"], tables.steps.take(gap, axis=0, mode="clip"))
    belief[last == 0] = tables.start
    belief *= tables.likelihoods.take(conflicted, axis=0)
    records["belief"] = belief / np.einsum("ni->n", belief)[:, None]
    records["observed_round"] = latest
    # numpy shifts by 64 or more to zero, which drops what has left the window.
    shift, bit = gap.astype(np.uint64), np.uint64(1) << (latest - round_number).astype(np.uint64)
    records["seen"] = records["seen"] << shift | bit
    records["conflicted"] = records["conflicted"] << shift | bit * conflicted
