"""The tasks of `benchmarks.state`. It runs in either tree, so it uses only what both have."""

import json
import re
import sys
import time
import urllib.request

import numpy as np
import psutil
import redis

from benchmarks.bench import running
from benchmarks.fleet import Fleet
from cohortd import Candidates, Client, LimitExceeded, Results
from cohortd_server.cli.local import local_service

_MIB = 1 << 20


def _play(job, candidates, count):
    cohort = job.select(candidates, count)
    job.report(cohort, Results(cohort.primary, duration_seconds=10, loss=1))


def _mib():
    """What the replica counts for its mirrors, what it holds in all, and what Redis holds."""
    time.sleep(2.5)  # for the gauge
    with urllib.request.urlopen(f"http://{bench.service.metrics_address}/metrics") as page:
        counted = float(re.search(r"^cohortd_mirror_bytes (\S+)", page.read().decode(), re.MULTILINE)[1])
    with redis.from_url(bench.redis_url, protocol=2) as store:
        sizes = (
            counted,
            psutil.Process(bench.service.process.pid).memory_info().rss,
            store.info()["used_memory"],
        )
    return np.array(sizes) / _MIB


def _shown(mib, digits=0):
    return "mirror {} MiB, replica {} MiB, Redis {} MiB".format(*(f"{size:,.{digits}f}" for size in mib))


def one_more_job():
    fleet = Fleet(bench.client, 200_000 * 10 // 11)
    before, job = _mib(), bench.client.job("another", population=fleet.population)
    for _ in range(10):
        _play(job, fleet.ids, 30)
    return _shown(_mib() - before, 2)


def many_jobs(size):
    """Fifty jobs, each with 20 rounds of 100 from a random 100,000."""
    rng, ids = np.random.default_rng(0), np.array([f"phone-{number:030}" for number in range(size)], object)
    try:
        for part in np.array_split(ids, 1 + size // 500_000):
            columns = {
                "num_samples": rng.integers(1, 500, len(part)),
                "region": rng.integers(20, size=len(part)),
            }
            bench.client.job("any").register(Candidates(part.tolist(), **columns))
        for number in range(50):
            candidates = Candidates(ids[rng.choice(size, 100_000, replace=False)].tolist())
            for _ in range(20):
                _play(bench.client.job(f"job-{number}"), candidates, 100)
    except LimitExceeded as refusal:
        return f"refused: {refusal}"
    return _shown(_mib())


def seen_once(size):
    """Rounds of 500 new ids, of which one is picked."""
    job, readings = bench.client.job("job", strategy="uniform"), []
    for step in np.array_split(np.arange(0, size, 500), 5):
        for start in step.tolist():
            _play(job, [f"phone-{number:030}" for number in range(start, start + 500)], 1)
        readings.append(f"after {start + 500:,}: {_shown(_mib())}")
    return "\n  " + "\n  ".join(readings)


def stored_fleet(size):
    fleet = Fleet(bench.client, size * 10 // 11, "uuid")
    bench.service.process.terminate()
    return bench.redis_url, fleet.population, fleet.ids[:1_000]


def first_round(redis_url, population, ids):
    started = time.perf_counter()
    with (
        local_service("--redis-url", redis_url, "--no-learner") as service,
        Client(service.address) as client,
    ):
        job = client.job("bench", population=population)
        _play(job, ids, 100)
        assert sum(stats.completed for stats in job.stats(ids)) == len(ids) + 100
        return time.perf_counter() - started


if __name__ == "__main__":
    with running(1, 0) as bench:
        for line in sys.stdin:
            task, arguments = json.loads(line)
            print(json.dumps(globals()[task](*arguments)), flush=True)
