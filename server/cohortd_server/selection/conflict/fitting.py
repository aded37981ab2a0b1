"""Incremental Baum-Welch (eqs. 7 to 12): hmmlearn's E-step on recent rounds, blended with earlier ones."""

from typing import Any

import numpy as np
from hmmlearn.hmm import CategoricalHMM

from cohortd.columns import Array
from cohortd_server.selection.conflict.beliefs import WINDOW
from cohortd_server.selection.conflict.model import ConflictModel

MISSING = 2
MOST_CLIENTS = 512
"""A refit samples this many of the clients that were seen lately."""

_PRIOR = ConflictModel()
_KEEP = 0.9  # of the earlier evidence, for each window's worth of new rounds
_PRIOR_STARTS, _PRIOR_STEPS, _PRIOR_OBSERVATIONS = 20, 100, 10  # what the prior counts for, in each state


class GappedHmm(CategoricalHMM):  # type: ignore[misc]
    """Takes the symbol `MISSING`, which is as likely in one state as in any other."""

    @classmethod
    def of(cls, model: ConflictModel) -> "GappedHmm":
        chance = np.array(model.conflict_chance)
        hmm = cls(len(chance), n_features=3, implementation="scaling")
        hmm.startprob_, hmm.transmat_ = np.array(model.start), np.array(model.transitions)
        hmm.emissionprob_ = np.stack((1 - chance, chance, np.zeros_like(chance)), axis=1)
        return hmm

    def _compute_likelihood(self, X: Array) -> Any:
        return super()._compute_likelihood(X) + (X == MISSING)

    def expected_counts(self, symbols: Array, lengths: Array) -> Array:
        stats, _ = self._do_estep(symbols[:, None], lengths)
        return _pack(stats["start"], stats["trans"], stats["obs"][:, :MISSING])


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


def sequences(records: Array, round_number: int) -> tuple[Array, Array]:
    """The window that ends at `round_number`, as hmmlearn's joined sequences and their lengths.

    Each runs from a client's first observation in the window to its last.
    """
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
    return np.where(seen, conflicted, MISSING)[inside], inside.sum(axis=1)


def refit(
    model: ConflictModel, records: Array, round_number: int, prior: ConflictModel = _PRIOR, passes: int = 3
) -> ConflictModel:
    """The model after learning from these records. The pseudocounts keep every chance off 0 and 1."""
    symbols, lengths = sequences(records, round_number)
    # Windows overlap, so each counts only for the share of it that is new.
    fresh = min(max(round_number - model.fitted_round, 0) / min(max(round_number, 1), WINDOW), 1)
    pseudocounts = _pseudocounts(prior)
    earlier = _KEEP**fresh * np.reshape(model.evidence or 0 * pseudocounts, pseudocounts.shape)
    for _ in range(passes):
        evidence = earlier
        if len(lengths):
            evidence = earlier + fresh * GappedHmm.of(model).expected_counts(symbols, lengths)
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
