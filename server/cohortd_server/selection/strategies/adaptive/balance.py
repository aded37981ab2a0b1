"""Filling a cohort so that its classes are in the fleet's proportions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.strategies.adaptive.sample import Sample

ANY_TIER = -1

_MOST_CLASSES = 64  # more are folded together, which bounds both the work and the stored imbalance
_TEAM = 16  # a larger cohort is filled as teams of this size, side by side
_CARRY = 0.97  # of the imbalance, for each client chosen
_WRONG_TIER = 1e6


@dataclass
class Mix:
    shares: Array
    """Clients x classes. A client whose classes are not known is taken to be typical."""
    target: Array

    @classmethod
    def of(cls, sample: Sample, sizes: Array) -> Self:
        """With no label counts, everything is of one class."""
        counts = sample.pool.reported("label_counts")
        if counts is not None and counts.shape[1] > _MOST_CLASSES:
            counts = np.add.reduceat(
                counts, np.arange(_MOST_CLASSES) * counts.shape[1] // _MOST_CLASSES, axis=1
            )
        if counts is None or not (known := (totals := np.einsum("nc->n", counts)) > 0).any():
            return cls(np.ones((len(sample), 1), np.float32), np.ones(1, np.float32))
        shares = counts / np.where(known, totals, 1)[:, None]
        shares[~known] = 0
        target = np.einsum("n,nc->c", sizes * sample.weights, shares)
        target /= target.sum()
        shares[~known] = target
        return cls(shares, target)


def fill(
    sample: Sample,
    mix: Mix,
    sizes: Array,
    priority: Array,
    chosen: Array,
    among: Array,
    places: Array,
    strength: float,
    memory: dict[str, Any],
) -> Array:
    """Those `chosen`, and a client for each place: of the tier that the place names, or else the nearest.

    Priority is traded against the square of the imbalance in classes that a client would leave. What is left
    of the imbalance is remembered, so that even cohorts of one balance over time.
    """
    if not len(places):
        return chosen
    if len(mix.target) == 1:
        return np.concatenate((chosen, among[_take_turns(places, sample.tiers[among], priority[among])]))
    both, classes = np.concatenate((chosen, among)), len(mix.target)
    likely = np.exp(2 * (priority[both] - priority[both].max()))
    weights = sizes[both] * np.float32(strength**0.5 * likely.sum() / (sizes[both] @ likely))
    excess = (mix.shares[both] - mix.target) * weights[:, None] / np.sqrt((mix.target * classes).clip(0.01))
    # A small client leaves little imbalance only because it adds little, which must not count in its favour.
    usual_excess = likely @ np.einsum("nc,nc->n", excess, excess) / likely.sum()
    priority = priority[among] + usual_excess * np.log(sizes[among])
    imbalance, excess = excess[: len(chosen)].sum(axis=0), excess[len(chosen) :]
    if len(memory.get("imbalance", b"")) == 2 * classes:
        imbalance += np.frombuffer(memory["imbalance"], "<f2")
    picks = _take_turns(places, sample.tiers[among], priority, (excess, imbalance))
    left = (imbalance + excess[picks].sum(axis=0)) * _CARRY ** (len(chosen) + len(picks))
    memory["imbalance"] = left.clip(-100, 100).astype("<f2").tobytes()
    return np.concatenate((chosen, among[picks]))


def _take_turns(
    places: Array, tiers: Array, priority: Array, classes: tuple[Array, Array] | None = None
) -> Array:
    """`classes` are each client's excess and the imbalance so far, if there is more than one."""
    teams = -(-len(places) // _TEAM)
    score, tiers, team = (
        _dealt(priority.astype(np.float64), teams, -np.inf),
        _dealt(tiers, teams, 0),
        np.arange(teams),
    )
    turns = _dealt(places, teams, ANY_TIER)
    penalties = _WRONG_TIER * (turns != ANY_TIER)
    tiered = penalties.any(axis=1).tolist()
    if classes:
        dealt, imbalance = _dealt(classes[0], teams, 0), np.tile(classes[1] / teams, (teams, 1))
        score -= np.einsum("ntc,ntc->nt", dealt, dealt) / 2
    elif not any(tiered):  # so no pick depends on the one before
        return np.ravel(np.argsort(-score, axis=0)[: len(turns)] * teams + team)[: len(places)]
    for turn, penalty, has_tiers in zip(turns, penalties, tiered, strict=True):
        gain = score - np.einsum("ntc,tc->nt", dealt, imbalance) if classes else score
        turn[:] = (gain - np.abs(tiers - turn) * penalty if has_tiers else gain).argmax(axis=0)
        score[turn, team] = -np.inf
        if classes:
            imbalance += dealt[turn, team]
    picks: Array = (turns * teams + team).ravel()[: len(places)]
    return picks


def _dealt(values: Array, teams: int, padding: float) -> Array:
    """To the teams in turn, so that each team gets the whole range of speeds."""
    dealt = np.full((len(values) + -len(values) % teams, *values.shape[1:]), padding, values.dtype)
    dealt[: len(values)] = values
    return dealt.reshape(-1, teams, *values.shape[1:])
