"""Incremental Baum-Welch (eqs. 7 to 12): hmmlearn's E-step on recent rounds, blended with earlier ones."""

import numpy as np
from hmmlearn import _hmmc  # its models import scikit-learn, which takes a second and 100 MB

from cohortd.columns import Array
from cohortd_server.selection.signals.conflict.beliefs import WINDOW
from cohortd_server.selection.state.conflict_model import ConflictModel

MISSING, BOUNDARY = 2, 3
"""Symbols beside 0 and 1: a round without news, equally likely in each state, and a new client's start."""
MOST_CLIENTS = 512
"""A refit samples this many of the clients that were seen lately."""

_PRIOR = ConflictModel()
_KEEP = 0.9  # of the earlier evidence, for each window's worth of new rounds
_PRIOR_STARTS, _PRIOR_STEPS, _PRIOR_OBSERVATIONS = 20, 100, 10  # what the prior counts for, in each state


def expected_counts(model: ConflictModel, symbols: Array) -> Array:
    """The E-step, in one call for all clients.

    An extra state emits each `BOUNDARY` and leads on to the start distribution. All states are equally likely
    to enter it, so each client's posteriors are exactly those of its sequence alone.
    """
    states, chance = len(model.start), np.array(model.conflict_chance)
    steps = np.block(
        [[np.array(model.transitions) / 2, np.full((states, 1), 0.5)], [np.array(model.start), 0]]
    )
    by_symbol, start = np.zeros((BOUNDARY + 1, states + 1)), np.eye(states + 1)[-1]
    by_symbol[:BOUNDARY, :-1], by_symbol[BOUNDARY, -1] = (1 - chance, chance, np.ones(states)), 1
    likelihoods = by_symbol.take(symbols, axis=0)
    _, forward, scales = _hmmc.forward_scaling(start, steps, likelihoods)
    backward = _hmmc.backward_scaling(start, steps, likelihoods, scales)
    taken = _hmmc.compute_scaling_xi_sum(forward, steps, backward, likelihoods)
    posteriors = forward * backward
    posteriors /= np.einsum("ts->t", posteriors)[:, None]
    observed = np.stack([np.bincount(symbols, state, BOUNDARY)[:MISSING] for state in posteriors.T[:-1]])
    return _pack(taken[-1, :-1], taken[:-1, :-1], observed)


def _pack(starts: Array, steps: Array, observations: Array) -> Array:
    """A row for each state: how often it starts, leads to each state, and shows each observation."""
    return np.column_stack((starts, steps, observations))


def _pseudocounts(prior: ConflictModel) -> Array:
    chance = np.array(prior.conflict_chance)
    return _pack(
        _PRIOR_STARTS * np.array(prior.start),
        _PRIOR_STEPS * np.array(prior.transitions),
        _PRIOR_OBSERVATIONS * np.stack((1 - chance, chance), axis=1),
    )


def sequences(records: Array, round_number: int) -> Array:
    """Each client's symbols, from its first observation to its last in the window up to `round_number`."""
    age = np.maximum(round_number - records["observed_round"].astype(np.int64), 0).astype(np.uint64)
    recent = np.flatnonzero(records["seen"] << age)
    if len(recent) > MOST_CLIENTS:
        recent = np.random.default_rng(round_number).choice(recent, MOST_CLIENTS, replace=False)
    oldest_first = np.arange(WINDOW, dtype=np.uint64)[::-1]
    seen, conflicted = (
        ((records[field][recent] << age[recent])[:, None] >> oldest_first & 1).astype(bool)
        for field in ("seen", "conflicted")
    )
    inside = np.maximum.accumulate(seen, axis=1) & np.maximum.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
    symbols = np.insert(np.where(seen, conflicted, MISSING), 0, BOUNDARY, axis=1)
    return symbols[np.insert(inside, 0, True, axis=1)]


def refit(
    model: ConflictModel, records: Array, round_number: int, prior: ConflictModel = _PRIOR, passes: int = 3
) -> ConflictModel:
    """The model after learning from these records. The pseudocounts keep every chance off 0 and 1."""
    symbols = sequences(records, round_number)
    # Windows overlap, so each counts only for the share of it that is new.
    fresh = min(max(round_number - model.fitted_round, 0) / min(max(round_number, 1), WINDOW), 1)
    pseudocounts = _pseudocounts(prior)
    earlier = _KEEP**fresh * np.reshape(model.evidence or 0 * pseudocounts, pseudocounts.shape)
    for _ in range(passes):
        evidence = earlier
        if len(symbols):
            evidence = earlier + fresh * expected_counts(model, symbols)
        counts = evidence + pseudocounts
        starts, steps, observations = counts[:, 0], counts[:, 1:-2], counts[:, -2:]
        model = ConflictModel(
            start=tuple((starts / starts.sum()).tolist()),
            transitions=tuple(map(tuple, (steps / steps.sum(axis=1, keepdims=True)).tolist())),
            conflict_chance=tuple((observations[:, 1] / observations.sum(axis=1)).tolist()),
            fitted_round=round_number,
            evidence=tuple(evidence.ravel().tolist()),
        )
    return model
