"""Playing a world's rounds through the SDK's calls, in process or on a live service."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortd import Bandwidth, Candidates, Client, Cohort, Job, Outcome, Results
from cohortd.columns import Array
from cohortd_server.selection.strategies.paper_reward import LATENCY_LIMIT_SECONDS, jain_index, paper_reward
from cohortd_server.simulation.paper.world import BANDWIDTH_HZ, Conditions, World


@dataclass(frozen=True)
class ServerRound:
    """What one server got from one round. Arrays hold client numbers."""

    selected: Array
    completed: Array
    conflicted: Array
    timed_out: Array
    risk: Array
    """Beside `selected`: the conflict risk that the service predicted."""
    seconds: float
    reward: float
    """Eq. 15, with fairness over the rounds that each covered client has completed for any server."""


@dataclass(frozen=True)
class Summary:
    conflicts: float
    """A round, over all servers. Each server that loses a client counts one."""
    timeouts: float
    seconds: float
    reward: float
    jain: float
    """Of the rounds that the covered clients completed."""


def open_jobs(
    service: Client,
    world: World,
    strategy: str,
    params: Mapping[str, Any] | None = None,
    *,
    population: str = "paper",
    shared: bool = True,
) -> list[Job]:
    """A handle for each server. If `shared` they are one job, with one set of participation counts."""
    return [
        service.job(
            "model" if shared else f"model-{server}",
            population=population,
            server=f"edge-{server}",
            strategy=strategy,
            params=params,
        )
        for server in range(world.servers)
    ]


def play(
    world: World, jobs: Sequence[Job], *, leases: bool = False, label_counts: Array | None = None
) -> Iterator[list[ServerRound]]:
    """Rounds without end. The servers select in random order, then all train, then all report.

    Nobody wins a conflict: a client with two users, servers or rivals, takes its time and gives nothing.
    With `label_counts`, clients x classes, the candidates also say what data they hold.
    """
    rng = np.random.default_rng((world.seed, 2))
    trained = np.zeros(world.covered, np.int64)
    for now in world.conditions():
        cohorts = {
            server: _select(jobs[server], world, now, server, leases, label_counts, int(rng.integers(2**63)))
            for server in rng.permutation(world.servers).tolist()
        }
        chosen = [np.array(cohorts[server].primary, np.int64) for server in range(world.servers)]
        users = np.bincount(np.concatenate(chosen), minlength=world.clients) + now.with_rival
        late = now.seconds > LATENCY_LIMIT_SECONDS
        outcomes = np.where(users > 1, Outcome.CONFLICT, np.where(late, Outcome.TIMED_OUT, Outcome.COMPLETED))
        for server, ids in enumerate(chosen):
            trained[ids] += outcomes[server, ids] == Outcome.COMPLETED
        rounds = []
        for server, ids in enumerate(chosen):
            outcome, seconds = (
                outcomes[server, ids],
                np.minimum(now.seconds[server, ids], LATENCY_LIMIT_SECONDS),
            )
            jobs[server].report(cohorts[server], Results(ids, outcome=outcome, duration_seconds=seconds))
            completed, slowest = ids[outcome == Outcome.COMPLETED], float(seconds.max(initial=0))
            rounds.append(
                ServerRound(
                    selected=ids,
                    completed=completed,
                    conflicted=ids[outcome == Outcome.CONFLICT],
                    timed_out=ids[outcome == Outcome.TIMED_OUT],
                    risk=np.array(cohorts[server].conflict_risk),
                    seconds=slowest,
                    reward=paper_reward(slowest, len(ids) - len(completed), trained),
                )
            )
        yield rounds


def _select(
    job: Job, world: World, now: Conditions, server: int, leases: bool, label_counts: Array | None, seed: int
) -> Cohort:
    ids = np.flatnonzero(world.coverage[server])
    held = None if label_counts is None else label_counts[ids]
    candidates = Candidates(
        ids,
        latency_seconds=now.expected_seconds[server, ids],
        channel_quality=now.snr[server, ids],
        bandwidth_demand=now.demand_hz[server, ids],
        num_samples=None if held is None else held.sum(axis=1),
        label_counts=held,
    )
    return job.select(
        candidates, world.count, min_count=0, exclusive=leases, bandwidth=Bandwidth(BANDWIDTH_HZ), seed=seed
    )


def summarise(world: World, rounds: Sequence[Sequence[ServerRound]]) -> Summary:
    played = [server_round for round_ in rounds for server_round in round_]
    trained = np.bincount(np.concatenate([each.completed for each in played]), minlength=world.covered)
    return Summary(
        conflicts=sum(len(each.conflicted) for each in played) / len(rounds),
        timeouts=sum(len(each.timed_out) for each in played) / len(rounds),
        seconds=float(np.mean([each.seconds for each in played])),
        reward=float(np.mean([each.reward for each in played])),
        jain=jain_index(trained),
    )
