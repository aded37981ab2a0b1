"""Who races: a strategy, and how its coordinator sets each round's workload and deadline."""

from dataclasses import dataclass, replace

import numpy as np

from cohortd.columns import Array
from cohortd_server.simulation.method import Method

_PYRAMID_MOST_EXTRA = 10


@dataclass(frozen=True)
class Contender:
    method: Method
    workload: float = 1.0
    """Every client's local training, as a multiple of the scenario's."""
    deadline: bool = False
    """Whether the coordinator stops waiting at the cohort's deadline."""
    work: tuple[float, float] | None = None
    """The range within which the service may set each member's work."""
    pyramid: float = 0.0
    """The share of its idle time that each member fills, by PyramidFL's rule."""
    luck: int = 0
    """Another number gives other draws of cohorts, durations and batches, in the same world."""

    @property
    def label(self) -> str:
        return self.method.label

    def but(self, suffix: str, **changes: object) -> "Contender":
        return replace(self, method=replace(self.method, label=f"{self.label}, {suffix}"), **changes)  # type: ignore[arg-type]

    def planned(self, work: tuple[float, float]) -> list["Contender"]:
        """With the deadline alone, and with work too."""
        return [self.but("deadline", deadline=True), self.but("deadline and work", deadline=True, work=work)]


UNIFORM = Contender(Method("uniform", "uniform"))
OORT = Contender(Method("oort", "oort"))
TUNED_OORT = Contender(
    Method("oort, tuned", "oort", {"percentile": 5, "penalty": 4, "exploration_floor": 0.05})
)
PEERS = UNIFORM, OORT, TUNED_OORT
CONTROL = UNIFORM.but("other luck", luck=1)
"""How often it crosses a safety line is how often chance alone does."""


def pyramid_work(seconds: Array, step_seconds: Array, steps: Array, quorum: int, share: float) -> Array:
    """PyramidFL (Li et al. 2022): more steps for those who would finish before the quorum's last.

    As in the authors' code, it is given each client's true times, and no client trains less than usual.
    """
    idle = np.maximum(np.sort(seconds)[:quorum][-1] - seconds, 0)
    work: Array = 1 + np.minimum(share * np.floor(idle / step_seconds) / steps, _PYRAMID_MOST_EXTRA)
    return work
