"""The coordinator of a simulated job, which gets every cohort through the SDK's calls."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortd import Cohort, Outcome, Results
from cohortd.columns import Array
from cohortd_server.simulation.worlds.aggregation import Aggregator
from cohortd_server.simulation.worlds.contenders import Contender, pyramid_work
from cohortd_server.simulation.worlds.world import Attempts, World

_IDLE_SECONDS = 60.0
_LEASE_SECONDS = 3_600  # real ones, and no simulated round takes that long to compute


@dataclass
class Dispatch:
    """A cohort at work. Arrays stand beside `ids`."""

    job: Any
    cohort: Cohort
    ids: Array
    tried: Attempts
    outcome: Array
    seconds: Array
    """Until the coordinator hears from the client, or stops waiting for it."""
    loss: Array
    changes: Array
    """Of the weights, for the completed only."""

    @property
    def completed(self) -> Array:
        done: Array = self.outcome == Outcome.COMPLETED.value
        return done


def settle(tried: Attempts, quorum: int | None, limit: float) -> tuple[Array, Array]:
    """Outcomes and times. Waiting ends at the quorum's last result, when none is awaited, or at `limit`."""
    arrivals = np.sort(tried.seconds[tried.finishes])
    end = min(arrivals[quorum - 1] if quorum and len(arrivals) >= quorum else tried.seconds.max(), limit)
    unheard = Outcome.TIMED_OUT if end == limit else Outcome.CANCELLED
    heard = np.where(tried.finishes, Outcome.COMPLETED.value, Outcome.FAILED.value)
    return np.where(tried.seconds > end, unheard.value, heard), np.minimum(tried.seconds, end)


class Coordinator(ABC):
    def __init__(self, world: World, contender: Contender, jobs: Sequence[Any]) -> None:
        """`jobs` holds a handle for each server."""
        self.world, self.contender, self.jobs = world, contender, jobs
        self.aggregator = Aggregator(world.scenario.aggregation, world.model.initial_weights(world.seed))
        self.now = 0.0
        self.updates = np.zeros(world.scenario.clients, int)
        """How many of each client's have gone into the model."""
        self._rng = np.random.default_rng((world.seed, 1 + contender.luck))
        self._claims = world.claims(contender.workload)
        self._expected = world.expected_seconds(contender.workload)
        self._timeout = 1.5 * float(np.percentile(self._expected, 95))

    @abstractmethod
    def advance(self) -> None:
        """Play until the next model."""

    def close(self) -> None:  # noqa: B027
        """End the rounds that are still open."""

    def _dispatch(self, server: int, quorum: int | None, **size: int) -> Dispatch | None:
        """Select, and train those whose results will come in time."""
        world, contender, job = self.world, self.contender, self.jobs[server]
        online = world.presence.seconds_left(self.now)
        cohort = job.select(
            world.candidates(server, self.now, online, self._claims),
            quorum=quorum,
            min_count=0,
            seed=world.seed + contender.luck,
            lease_seconds=_LEASE_SECONDS,
            **size,
            work=contender.work,
        )
        if not cohort.primary:
            return None
        ids = np.array(cohort.primary)
        tried = world.attempt(ids, contender.workload * self._work(cohort, ids, quorum), online, self._rng)
        limit = self._timeout * max([1.0, *(cohort.work or ())])
        if contender.deadline and cohort.deadline_seconds:
            limit = min(limit, cohort.deadline_seconds)
        outcome, seconds = settle(tried, quorum, limit)
        done, loss = outcome == Outcome.COMPLETED.value, np.full(len(ids), np.nan)
        changes, loss[done] = world.train(
            self.aggregator.weights, tried.clients[done], tried.steps[done], self._rng
        )
        return Dispatch(job, cohort, ids, tried, outcome, seconds, loss, changes)

    def _work(self, cohort: Cohort, ids: Array, quorum: int | None) -> Array | float:
        if self.contender.pyramid and quorum:
            world, clients = self.world, ids % self.world.scenario.clients
            step_seconds = world.fleet.sample_seconds[clients] * world.scenario.batch
            return pyramid_work(
                self._expected[clients], step_seconds, world.steps[clients], quorum, self.contender.pyramid
            )
        return np.array(cohort.work or 1.0)

    def _report(self, sent: Dispatch, who: Array | slice, final: bool) -> None:
        tried, done, seconds = sent.tried, sent.completed, sent.seconds
        if self.contender.pyramid:  # its selector is told the time that the usual training would have taken
            usual = self.world.steps[tried.clients] / tried.steps
            seconds = seconds - done * (seconds - tried.transfer_seconds) * (1 - usual)
        known = {
            "duration_seconds": seconds,
            "transfer_seconds": np.where(done, tried.transfer_seconds, np.nan),
            "loss": sent.loss,
            "num_samples": np.where(done, self.world.shards.sizes[tried.clients], np.nan),
        }
        columns = {name: known[name][who] for name in self.world.scenario.result_columns}
        sent.job.report(
            sent.cohort, Results(sent.ids[who], outcome=sent.outcome[who], **columns), final=final
        )

    def _aggregate(self, clients: Array, changes: Array, staleness: Array | int = 0) -> None:
        self.aggregator.apply(changes, self.world.shards.sizes[clients], staleness)
        self.updates[clients] += 1


class Synchronous(Coordinator):
    def advance(self) -> None:
        scenario = self.world.scenario
        rounds = [
            sent
            for server in self._rng.permutation(len(self.jobs))
            if (sent := self._dispatch(server, scenario.quorum, count=scenario.invited))
        ]
        for sent in rounds:
            self._report(sent, slice(None), final=True)
        if rounds:
            self._aggregate(
                np.concatenate([sent.tried.clients[sent.completed] for sent in rounds]),
                np.concatenate([sent.changes for sent in rounds]),
            )
        self.now += max((float(sent.seconds.max()) for sent in rounds), default=_IDLE_SECONDS)


@dataclass
class _Flight:
    sent: Dispatch
    version: int
    heard_at: Array
    """Infinite once reported."""


class Buffered(Coordinator):
    """FedBuff: the model moves at every `quorum` results, and then the clients in flight are topped up."""

    def __init__(self, world: World, contender: Contender, jobs: Sequence[Any]) -> None:
        super().__init__(world, contender, jobs)
        self._flights: list[_Flight] = []
        self._version = 0

    def advance(self) -> None:
        scenario = self.world.scenario
        if sent := self._dispatch(0, None, concurrency=scenario.invited):
            self._flights.append(_Flight(sent, self._version, self.now + sent.seconds))
        if not self._flights:
            self.now += _IDLE_SECONDS
            return
        heard = np.concatenate([flight.heard_at for flight in self._flights])
        results = np.sort(heard[np.concatenate([flight.sent.completed for flight in self._flights])])
        full = np.append(results, np.full(scenario.quorum, np.inf))[scenario.quorum - 1]
        self.now = float(min(full, heard[np.isfinite(heard)].max()))
        buffer = []
        for flight in self._flights:
            if (due := flight.heard_at <= self.now).any():
                flight.heard_at[due] = np.inf
                sent = flight.sent
                self._report(sent, due, final=False)
                clients = sent.tried.clients[due & sent.completed]
                staleness = np.full(len(clients), self._version - flight.version)
                buffer.append((clients, sent.changes[due[sent.completed]], staleness))
        self._aggregate(*map(np.concatenate, zip(*buffer, strict=True)))
        self._flights = [flight for flight in self._flights if np.isfinite(flight.heard_at).any()]
        self._version += 1

    def close(self) -> None:
        for flight in self._flights:
            flight.sent.job.cancel(flight.sent.cohort)
