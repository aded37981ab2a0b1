"""The paper's methods, the default strategy beside them, and the place where they are played."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cohortd import Client
from cohortd.columns import Array
from cohortd_server.simulation.checkpoints import Checkpoint
from cohortd_server.simulation.client import SimulatedClient
from cohortd_server.simulation.method import Method, new_population
from cohortd_server.simulation.paper.runner import ServerRound, open_jobs, play
from cohortd_server.simulation.paper.world import World

WARM_UP_ROUNDS = 200
"""The paper's servers train models one after another, so they know their clients before one starts."""


METHODS = {
    "rl-crp": Method("RL-CRP", "rl_crp"),
    "no-fairness": Method("RL-CRP without fairness", "rl_crp", {"fairness_weight": 0}),
    "ensac": Method("ENSAC", "ensac"),
    "fedavg": Method("FedAvg", "uniform"),
    "adaptive": Method("adaptive", "adaptive"),
}


@dataclass(frozen=True)
class Arena:
    live: Client | None
    """Without one, the service's selection code runs in this process."""
    task: Callable[[str, int], Callable[[int], None]]
    """Starts a progress bar of so many steps."""
    checkpoints: Path

    def play(
        self,
        method: Method,
        world: World,
        rounds: int,
        *,
        train: bool = False,
        leases: bool = False,
        label_counts: Array | None = None,
    ) -> list[list[ServerRound]]:
        """A live service trains its agents whatever `train` says."""
        service = self.live or SimulatedClient(train=train)
        jobs = open_jobs(service, world, method.strategy, method.params, population=new_population())
        return list(islice(play(world, jobs, leases=leases, label_counts=label_counts), rounds))

    def play_settled(
        self, method: Method, world: World, rounds: int, label_counts: Array | None = None
    ) -> list[list[ServerRound]]:
        return self.play(method, world, WARM_UP_ROUNDS + rounds, label_counts=label_counts)[WARM_UP_ROUNDS:]

    def checkpoint(self, name: str, *settings: object) -> Checkpoint:
        return Checkpoint.of(self.checkpoints, name, settings)
