"""The unit costs in docs/measurements/memory.md. Run with `python -m benchmarks.sizing`."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import redis

from cohortd import Candidates, Client, Job, Results
from cohortd_server.cli.local import local_service
from cohortd_server.store.redis.private import private_redis

CLIENTS = 1_000_000
COHORT = 100
_BATCH = 50_000
_MB = 1e6


def play(job: Job, candidates: Candidates, count: int) -> None:
    cohort = job.select(candidates, count, keep_alive=False)
    ones = np.ones(len(cohort.primary))
    job.report(cohort, Results(cohort.primary, duration_seconds=ones, loss=ones))


def cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


@contextmanager
def replica(redis_url: str) -> Iterator[tuple[psutil.Process, Client]]:
    with local_service("--redis-url", redis_url) as service, Client(service.address, timeout=300) as client:
        yield psutil.Process(service.process.pid), client


def measure_memory(redis_url: str, store: redis.Redis, client: Client, ids: list[str]) -> None:
    """Every client gets a history: with one job, then a second, then with a second server of that job."""
    for job, server in (("a", "one"), ("b", "one"), ("b", "two")):
        handle = client.job(job, server=server, strategy="uniform")
        for start in range(0, CLIENTS, _BATCH):
            play(handle, Candidates(ids[start : start + _BATCH]), _BATCH)
        with replica(redis_url) as (process, newcomer):
            idle, started = process.memory_info().rss, cpu_seconds(process)
            newcomer.job(job).stats(ids[:1])
            print(
                f"job {job}, server {server}: Redis holds {store.info()['used_memory'] / _MB:.0f} MB; "
                f"a new replica grows from {idle / _MB:.0f} to {process.memory_info().rss / _MB:.0f} MB "
                f"in {cpu_seconds(process) - started:.1f} CPU s"
            )


def measure_rounds(processes: list[psutil.Process], client: Client, ids: list[str]) -> None:
    job = client.job("a", server="one", strategy="fair")
    for size, rounds in ((1_000, 300), (100_000, 100), (CLIENTS, 20)):
        requests = [Candidates(ids[:size]), Candidates(ids[size - 2 :: -1])]  # never the same twice running
        play(job, requests[1], COHORT)
        started = np.array([cpu_seconds(process) for process in processes])
        for number in range(rounds):
            play(job, requests[number % 2], COHORT)
        ours, theirs = ([cpu_seconds(process) for process in processes] - started) * 1000 / rounds
        print(f"{size:,} candidates: {ours:.1f} CPU ms a round in the replica, {theirs:.1f} in Redis")


def main() -> None:
    ids = [str(uuid.UUID(int=number)) for number in range(CLIENTS)]
    with (
        tempfile.TemporaryDirectory() as folder,
        private_redis(Path(folder)) as url,
        redis.from_url(url, protocol=2) as store,
        replica(url) as (process, client),
    ):
        measure_memory(url, store, client, ids)
        measure_rounds([process, psutil.Process(store.info()["process_id"])], client, ids)


if __name__ == "__main__":
    main()
