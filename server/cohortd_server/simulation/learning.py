"""A `DirectClient` that also learns as the service does, but at once and so repeatably."""

from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cohortd import Cohort
from cohortd.columns import Array
from cohortd_server.selection.learned.steps import LESSON_STEPS, REPLAY_STEPS, AgentName, finished_steps
from cohortd_server.selection.learned.strategy import LearnedStrategy
from cohortd_server.selection.population import Changes, Population
from cohortd_server.selection.refit import Refit
from cohortd_server.simulation.direct import DirectClient, DirectJob
from cohortd_server.simulation.extras import needs_extra


@dataclass
class Pupil:
    """One agent's replay and weights."""

    replay: deque[Array] = field(default_factory=lambda: deque(maxlen=REPLAY_STEPS))
    new_steps: int = 0
    checkpoint: bytes | None = None
    policy: Array | None = None

    def study(self, name: AgentName) -> None:
        with needs_extra("rl"):
            from cohortd_server.rl.lessons import take_lesson
            from cohortd_server.rl.sac import Diverged
        with suppress(Diverged):
            agent = take_lesson(name, self.checkpoint, np.array(self.replay), self.new_steps)
            self.checkpoint, self.policy = agent.checkpoint(), agent.policy()
        self.new_steps = 0


class LearningClient(DirectClient):
    """Refits conflict models, and if `train`, trains each server's agent, which needs torch."""

    def __init__(self, *, train: bool = True) -> None:
        super().__init__()
        self.train = train
        self.pupils: dict[str, dict[AgentName, Pupil]] = defaultdict(lambda: defaultdict(Pupil))
        """By population."""

    def job(
        self,
        name: str,
        *,
        population: str = "default",
        server: str = "default",
        strategy: str | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> "LearningJob":
        job = LearningJob(
            self.populations.setdefault(population, Population()), name, server, strategy, params
        )
        job.pupils, job.train = self.pupils[population], self.train
        return job


class LearningJob(DirectJob):
    pupils: dict[AgentName, Pupil]
    train: bool

    def select(self, *arguments: Any, **options: Any) -> Cohort:
        if refit := Refit.if_due(self.population, self.name, self.server):
            self._commit(refit.changes(self.population, refit.fit()) or Changes())
        if isinstance(self.strategy, LearnedStrategy):
            options["policy"] = self.pupils[self.strategy.agent(self.name, self.server)].policy
        return super().select(*arguments, **options)

    def _commit(self, changes: Changes) -> None:
        super()._commit(changes)
        for name, step in finished_steps(changes):
            pupil = self.pupils[name]
            pupil.replay.append(step)
            pupil.new_steps += 1
            if self.train and pupil.new_steps >= LESSON_STEPS:
                pupil.study(name)
