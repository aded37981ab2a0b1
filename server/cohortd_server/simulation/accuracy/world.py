"""One seed's clients: their devices, data and faults. Every strategy meets the same world."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortd import Candidates, Outcome
from cohortd.columns import Array
from cohortd_server.simulation import datasets
from cohortd_server.simulation.accuracy.fleet import Devices, Fleet
from cohortd_server.simulation.accuracy.scenarios import Scenario

_MIN_SAMPLES = 5
_SLOW_CLASSES = 3
_INFLATION = 5
_REACH = 0.6
_DEADLINE_PERCENTILE = 95


@dataclass(frozen=True)
class Attempts:
    """What the coordinator sees of a cohort."""

    outcome: Array
    seconds: Array
    round_seconds: float


class World:
    def __init__(self, scenario: Scenario, labels: Array, devices: Devices, seed: int) -> None:
        self.scenario, self.seed = scenario, seed
        rng, clients = np.random.default_rng(seed), scenario.clients
        work = scenario.steps * scenario.batch
        self.fleet = Fleet(devices, clients, work, scenario.model_megabytes, rng)
        self.deadline = 1.5 * float(np.percentile(self.fleet.expected_seconds, _DEADLINE_PERCENTILE))
        self.shards = [rng.permutation(rows) for rows in self._partition(labels, rng)]
        self.samples = np.minimum([len(rows) for rows in self.shards], work)
        """Distinct images that each client trains on in a round: its weight in the average."""

        order = rng.permutation(clients)
        noisy, inflating = (
            round(clients * share) for share in (scenario.noisy_share, scenario.inflating_share)
        )
        self.labels = labels.copy()
        for client in order[:noisy]:
            self.labels[self.shards[client]] = rng.integers(datasets.CLASSES, size=len(self.shards[client]))
        self.loss_factor = np.ones(clients)
        self.loss_factor[order[noisy : noisy + inflating]] = _INFLATION
        dropout = scenario.dropout
        self._dropout = rng.beta(3 * dropout, 3 * (1 - dropout), clients) if dropout else np.zeros(clients)
        self._reach = rng.random((scenario.servers, clients)) < (_REACH if scenario.servers > 1 else 1)
        self._reach[rng.integers(scenario.servers, size=clients), np.arange(clients)] = True
        self._columns: dict[str, Array] = {
            "latency_seconds": self.fleet.expected_seconds,
            "num_samples": self.samples,
            "label_counts": datasets.label_counts(self.labels, self.shards),
        }

    def _partition(self, labels: Array, rng: np.random.Generator) -> list[Array]:
        scenario = self.scenario

        def divide(rows: Array, clients: int) -> list[Array]:
            if scenario.alpha is None:
                parts = datasets.iid_partition(labels[rows], clients, rng)
            else:
                parts = datasets.dirichlet_partition(labels[rows], clients, rng, scenario.alpha, _MIN_SAMPLES)
            return [rows[part] for part in parts]

        if not scenario.slow_share:
            return divide(np.arange(len(labels)), scenario.clients)
        rare = np.isin(labels, rng.choice(datasets.CLASSES, _SLOW_CLASSES, replace=False))
        slow = round(scenario.slow_share * scenario.clients)
        by_speed = divide(np.flatnonzero(~rare), scenario.clients - slow) + divide(np.flatnonzero(rare), slow)
        return [by_speed[rank] for rank in self.fleet.expected_seconds.argsort().argsort()]

    def seconds_left_online(self, now: float) -> Array:
        if self.scenario.cross_silo:
            return np.full(self.scenario.clients, np.inf)
        return self.fleet.seconds_left_online(now)

    def candidates(self, server: int, online: Array) -> Candidates:
        ids = np.flatnonzero((online > 0) & self._reach[server])
        columns: dict[str, Any] = {name: self._columns[name][ids] for name in self.scenario.columns}
        return Candidates(ids, **columns)

    def attempt(self, cohort: Array, online: Array, rng: np.random.Generator) -> Attempts:
        """The round ends at the quorum's last result; short of that, when none is awaited or at the deadline.

        A client that drops out or goes offline is seen to fail at that moment.
        """
        needed = self.fleet.draw_seconds(cohort, rng)
        drops = rng.random(len(cohort)) < self._dropout[cohort]
        seconds = np.minimum(np.where(drops, needed * rng.random(len(cohort)), needed), online[cohort])
        finishes = seconds == needed
        arrivals, quorum = np.sort(seconds[finishes]), self.scenario.quorum
        end = min(arrivals[quorum - 1] if len(arrivals) >= quorum else seconds.max(), self.deadline)
        unheard = Outcome.TIMED_OUT if end == self.deadline else Outcome.CANCELLED
        outcome = np.where(seconds > end, unheard, np.where(finishes, Outcome.COMPLETED, Outcome.FAILED))
        return Attempts(outcome, np.minimum(seconds, end), float(end))
