"""Conflict risk: a hidden Markov model of whether other servers are using a client."""

from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from cohortd.columns import Array

STATES = 2
_HORIZON = 64

FIELDS: list[tuple[str, Any, float]] = [
    ("observed_round", "<u4", 0),
    ("belief", ("<f4", STATES), 0),
]
"""A server's record of one client: when it last learned something, and its belief after that."""


class ConflictModel(msgspec.Struct, frozen=True):
    start: tuple[float, ...] = (0.9, 0.1)
    transitions: tuple[tuple[float, ...], ...] = ((0.98, 0.02), (0.18, 0.82))
    conflict_chance: tuple[float, ...] = (0.02, 0.8)


@lru_cache(maxsize=256)
def _powers(model: ConflictModel) -> Array:
    transitions = np.array(model.transitions)
    return np.array([np.linalg.matrix_power(transitions, gap) for gap in range(_HORIZON + 1)], np.float32)


def _predict(model: ConflictModel, records: Array, round_number: int) -> Array:
    seen = records["observed_round"].astype(np.int64)
    steps = _powers(model).take(round_number - seen, axis=0, mode="clip")
    states: Array = np.einsum("ni,nij->nj", records["belief"], steps)
    states[seen == 0] = model.start
    return states


def risk(model: ConflictModel, records: Array, round_number: int) -> Array:
    """The chance of a conflict with each client in the server's round `round_number`."""
    chance: Array = (
        _predict(model, records, round_number) * np.array(model.conflict_chance, np.float32)
    ).sum(axis=1)
    return chance


def observe(model: ConflictModel, records: Array, round_number: int, conflicted: Array) -> None:
    """Update `records` with what the server saw in that round."""
    chance = np.array(model.conflict_chance, np.float32)
    belief = _predict(model, records, round_number) * np.where(conflicted[:, None], chance, 1 - chance)
    records["belief"] = belief / belief.sum(axis=1, keepdims=True)
    records["observed_round"] = np.maximum(records["observed_round"], round_number)
