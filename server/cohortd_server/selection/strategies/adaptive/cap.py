"""A round lasts as long as its slowest counted member, so choose that first: the cap."""

import numpy as np

from cohortd_server.selection.strategies.adaptive.balance import Mix
from cohortd_server.selection.strategies.adaptive.shortlist import Shortlist

_STEPS = np.linspace(0, 1, 24)
_DEPTH = 1.5  # how many times over the clients under a cap should be able to fill each class's places
_COVERAGE_POWER = 8  # a cap that shuts out a tenth of the data must be over twice as fast to win


def choose_cap(shortlist: Shortlist, mix: Mix | None, count: int, least: int) -> int:
    """How many of the fastest clients, `least` or more, to choose among for the most worth a second."""
    least = max(least, count)
    ranks = np.rint(least * (len(shortlist) / least) ** _STEPS).astype(np.intp)
    ends = np.array(sorted(set(shortlist.within(shortlist.seconds[ranks - 1]).tolist())))
    worth = np.array([np.partition(shortlist.worth[:end], -count)[-count:].sum() for end in ends]) / count
    rate = worth / shortlist.seconds[ends - 1]
    if mix:
        supply = np.add.reduceat(shortlist.worth[:, None] * mix.shares, np.append(0, ends[:-1])).cumsum(
            axis=0
        )
        covered = np.minimum(supply / (_DEPTH * count * worth[:, None]), mix.target).sum(axis=1)
        rate *= covered**_COVERAGE_POWER
    return int(ends[rate.argmax()])
