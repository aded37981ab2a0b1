"""Filling a cohort so that its classes are in the population's proportions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.strategies.adaptive.shortlist import Shortlist

_MOST_CLASSES = 64  # more are folded together, which bounds both the work and the stored debt
_STRENGTH = 8.0
_TEAM = 16  # a larger cohort is filled as teams of this size, side by side
_CARRY = 0.9  # of the debt, for each client chosen


@dataclass
class Mix:
    shares: Array
    """Shortlist x classes. A client whose classes are not known is taken to be typical."""
    target: Array
    faster_half: Array
    """The proportions among the faster half of the clients."""

    @classmethod
    def of(cls, shortlist: Shortlist, counts: Array | None) -> Self | None:
        if counts is None:
            return None
        if counts.shape[1] > _MOST_CLASSES:
            counts = np.add.reduceat(
                counts, np.arange(_MOST_CLASSES) * counts.shape[1] // _MOST_CLASSES, axis=1
            )
        totals = np.einsum("nc->n", counts)
        known = totals > 0
        if not (known & shortlist.typical).any():
            return None
        shares = counts / np.where(known, totals, 1)[:, None]
        shares[~known] = 0
        weights = shortlist.sizes * shortlist.typical
        target = np.einsum("n,nc->c", weights, shares)
        target /= target.sum()
        shares[~known] = target
        half = np.flatnonzero(shortlist.typical)[np.count_nonzero(shortlist.typical) // 2] + 1
        return cls(shares, target, np.einsum("n,nc->c", weights[:half], shares[:half]) / weights[:half].sum())

    def depends_on_speed(self) -> bool:
        """Whether a tenth of the data is of classes that the faster half lacks, or nearly."""
        return bool(np.minimum(2 * self.faster_half, self.target).sum() < 0.9)


def fill(
    shortlist: Shortlist, mix: Mix, chosen: Array, among: Array, places: int, debt: bytes
) -> tuple[Array, bytes]:
    """Add `places` clients to those `chosen`, trading priority against the imbalance that each leaves.

    `debt` is the imbalance that earlier rounds left, so that even cohorts of one balance over time.
    """
    classes = len(mix.target)
    both = np.concatenate((chosen, among))
    sizes, priority = shortlist.sizes[both], shortlist.priority[among]
    likely = np.exp(shortlist.priority[both] - shortlist.priority[both].max())
    weights = sizes * (likely.sum() / (sizes * likely).sum())
    excess = (
        (mix.shares[both] - mix.target) * weights[:, None] / np.sqrt(np.maximum(mix.target * classes, 0.01))
    )
    owed = excess[: len(chosen)].sum(axis=0)
    if len(debt) == 2 * classes:
        owed += np.frombuffer(debt, "<f2")

    # Deal the clients to the teams in turn, so that each team gets the whole range of speeds.
    teams = -(-places // _TEAM)
    padding = -len(among) % teams
    excess = np.concatenate((excess[len(chosen) :], np.zeros((padding, classes), excess.dtype)))
    score = (
        np.append(priority, np.full(padding, -np.inf)) / _STRENGTH - np.einsum("nc,nc->n", excess, excess) / 2
    )
    dealt, score = excess.reshape(-1, teams, classes), score.reshape(-1, teams)
    team, imbalance = np.arange(teams), np.tile(owed / teams, (teams, 1))
    turns = np.empty((-(-places // teams), teams), np.intp)
    for turn in turns:
        turn[:] = (score - np.einsum("ntc,tc->nt", dealt, imbalance)).argmax(axis=0)
        score[turn, team] = -np.inf
        imbalance += dealt[turn, team]
    picks = (turns * teams + team).ravel()[:places]
    left = (owed + excess[picks].sum(axis=0)) * _CARRY ** (len(chosen) + places)
    return among[picks], left.clip(-100, 100).astype("<f2").tobytes()
