"""The situations that the benchmark runs."""

import math
from dataclasses import dataclass

from cohortd.columns import unknown_name

OVERCOMMIT = 1.3


@dataclass(frozen=True, kw_only=True)
class Scenario:
    name: str
    title: str
    clients: int = 1_000
    quorum: int = 10
    servers: int = 1
    """They train one model in step. A client is in reach of one, and of each other with chance 0.6."""
    cross_silo: bool = False
    """Sites are always online."""
    alpha: float | None = 0.5
    """Of the Dirichlet division of labels. None is IID."""
    slow_share: float = 0.0
    """If above 0, three classes are held only by this share of the devices, the slowest."""
    dropout: float = 0.05
    """The mean chance of failing in mid-round. Each client has a chance of its own."""
    noisy_share: float = 0.0
    """Of clients, whose labels are random."""
    inflating_share: float = 0.0
    """Of clients, who report five times their loss."""
    columns: tuple[str, ...] = ("latency_seconds", "num_samples", "label_counts")
    """What is sent with the candidates."""
    steps: int = 6
    batch: int = 24
    learning_rate: float = 0.2
    model_megabytes: float = 1.0

    @property
    def invited(self) -> int:
        return math.ceil(round(OVERCOMMIT * self.quorum, 6))


_NO_LABELS = ("latency_seconds", "num_samples")

SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario(name="iid", title="IID", alpha=None),
        Scenario(name="skewed", title="Dirichlet 0.1", alpha=0.1),
        Scenario(name="skewed-blind", title="Dirichlet 0.1, no label counts", alpha=0.1, columns=_NO_LABELS),
        Scenario(name="slow-classes", title="Slow classes", slow_share=0.35),
        Scenario(
            name="slow-classes-blind",
            title="Slow classes, no label counts",
            slow_share=0.35,
            columns=_NO_LABELS,
        ),
        Scenario(name="dropout", title="30% dropout, bare ids", dropout=0.3, columns=()),
        Scenario(
            name="noisy",
            title="Noisy labels, inflated losses",
            noisy_share=0.1,
            inflating_share=0.1,
            columns=_NO_LABELS,
        ),
        Scenario(name="contended", title="Three servers contending", servers=3, alpha=0.3),
        Scenario(name="cross-silo", title="20 sites", clients=20, quorum=5, cross_silo=True),
    )
}


def scenario_named(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise unknown_name("scenario", name, SCENARIOS)
    return SCENARIOS[name]
