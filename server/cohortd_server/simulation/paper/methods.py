"""The methods that the paper compares, and the place where they are played."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from cohortd.errors import InvalidRequest
from cohortd_server.simulation.learning import LearningClient
from cohortd_server.simulation.paper.checkpoints import Checkpoint
from cohortd_server.simulation.paper.runner import ServerRound, Service, open_jobs, play
from cohortd_server.simulation.paper.world import World

WARM_UP_ROUNDS = 200
"""The paper's servers train models one after another, so they know their clients before one starts."""


@dataclass(frozen=True)
class Method:
    label: str
    strategy: str
    params: Mapping[str, Any] = field(default_factory=dict)
    leases: bool = False

    @classmethod
    def parse(cls, text: str) -> "Method":
        """From `name` or `name:key=value,key=value`."""
        strategy, _, given = text.partition(":")
        pairs = [pair.partition("=") for pair in given.split(",") if pair]
        if not strategy or not all(value for _, _, value in pairs):
            raise InvalidRequest(f"strategy is {text!r}: give NAME or NAME:KEY=VALUE,KEY=VALUE")
        return cls(text, strategy, {key: value for key, _, value in pairs})

    def untrained(self) -> "Method":
        """The same method, starting from random weights if it learns."""
        return (
            self if self.strategy == "uniform" else replace(self, params={**self.params, "pretrained": False})
        )


METHODS = {
    "rl-crp": Method("RL-CRP", "rl_crp"),
    "no-fairness": Method("RL-CRP without fairness", "rl_crp", {"fairness_weight": 0}),
    "ensac": Method("ENSAC", "ensac"),
    "fedavg": Method("FedAvg", "uniform"),
}


@dataclass(frozen=True)
class Arena:
    live: Service | None
    """Without one, the service's selection code runs in this process."""
    task: Callable[[str, int], Callable[[int], None]]
    """Starts a progress bar of so many steps."""
    checkpoints: Path

    def play(self, method: Method, world: World, rounds: int, train: bool = False) -> list[list[ServerRound]]:
        """In a new population, so that no earlier run counts. A live service trains its agents regardless."""
        population = f"simulate-{uuid.uuid4().hex[:12]}"
        jobs = open_jobs(
            self.live or LearningClient(train=train),
            world,
            method.strategy,
            method.params,
            population=population,
        )
        return list(islice(play(world, jobs, leases=method.leases), rounds))

    def play_settled(self, method: Method, world: World, rounds: int) -> list[list[ServerRound]]:
        return self.play(method, world, WARM_UP_ROUNDS + rounds)[WARM_UP_ROUNDS:]

    def checkpoint(self, name: str, *settings: object) -> Checkpoint:
        return Checkpoint.of(self.checkpoints, name, settings)
