"""The groups of `benchmarks.beside`. It runs in either tree, so it uses only what both have."""

import asyncio
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import redis

from benchmarks.bench import running
from benchmarks.calls import _call_trials
from benchmarks.commands import COHORTD
from benchmarks.commands import trials as command_trials
from benchmarks.rounds import _NEEDS
from benchmarks.timing import once, plain
from cohortd import AsyncClient, Candidates, Client, Constraints, Groups, Where

_trials, _stack = {}, ExitStack()


def _round(size, strategy="ucb", id_kind="uint64", count=100):
    fleet = bench.fleet(size, id_kind)
    count, job = min(count, size // 2), fleet.job(strategy)
    return {f"{strategy}, {count:,} of {size:,} {id_kind} ids": fleet.rounds(job, count)}


def _asyncio():
    """A client, and what turns the result of its methods into their answers."""

    async def connect():
        return AsyncClient(bench.service.address)

    loop = _stack.enter_context(asyncio.Runner())
    client = loop.run(connect())
    _stack.callback(lambda: loop.run(client.close()))
    return client, loop.get_loop().run_until_complete


def rounds():
    small = _round(100) | _round(1_000) | _round(1_000, id_kind="string") | _round(1_000, "adaptive")
    return small | _round(100_000) | _round(100_000, "adaptive")


def strategies():
    fleet, trials = bench.fleet(10_000), {}
    for name in (strategy.name for strategy in bench.client.strategies()):
        extra = {_NEEDS[name]: fleet.column(_NEEDS[name])} if name in _NEEDS else {}
        job = fleet.job(name, params={"rate": 0.01} if name == "poisson" else None)
        count = None if name == "poisson" else 100
        trials[f"{name}, of 10,000"] = fleet.rounds(job, count, fleet.reports | extra)
    labelled = fleet.reports | {"label_counts": fleet.column("label_counts")}
    return trials | {"adaptive with labels, of 10,000": fleet.rounds(fleet.job("adaptive"), 100, labelled)}


def inputs():
    fleet, (client, wait) = bench.fleet(100_000), _asyncio()
    job, lists = fleet.job("ucb"), {name: values.tolist() for name, values in fleet.reports.items()}
    sites = [f"site-{site}" for site in fleet.column("region")]
    job.register(Candidates(fleet.ids, attributes={"site": sites}))
    constraints = Constraints(
        blocked=fleet.ids[:100],
        where=[Where("site", none_of=["site-1"])],
        groups=Groups("site", at_most=8),
        min_gap_rounds=3,
    )
    return {
        **_round(100_000, id_kind="uuid"),
        "the same with uint64 ids, from lists": fleet.listed().rounds(job, 100, lists),
        "through asyncio": fleet.rounds(fleet.job("ucb", on=client), wait=wait),
        "with four constraints": fleet.rounds(job, constraints=constraints),
        "with sites as strings": fleet.rounds(job, 100, fleet.reports | {"attributes": {"site": sites}}),
        **_round(100_000, count=10_000),
    }


def million():
    numbers = _round(1_000_000) | _round(1_000_000, "adaptive") | _round(1_000_000, "uniform")
    return numbers | _round(1_000_000, id_kind="string")


def calls():
    trials = _call_trials(bench.fleet(10_000), bench.client, lambda answer: answer)
    awaited = _call_trials(bench.fleet(10_000), *_asyncio())
    return trials | {f"{name}, through asyncio": awaited[name] for name in ("renew", "stats of 100")}


def adapters():
    from benchmarks import flower_rounds, nvflare_rounds

    fleet = bench.fleet(10_000)
    trials = flower_rounds.trials(fleet, 50) | nvflare_rounds.trials(fleet, 50, bench.service.address, _stack)
    return {name: trial for name, trial in trials.items() if "cohortd" in name}


def commands():
    folder = Path(_stack.enter_context(tempfile.TemporaryDirectory()))
    trials = command_trials(bench.fleet(10_000), 50, bench.service.address, folder)
    return {
        "import cohortd": plain(lambda: subprocess.check_output([sys.executable, "-c", "import cohortd"])),
        "--help": plain(lambda: subprocess.check_output([*COHORTD, "--help"])),
        **{name: trials[name] for name in ("select, from CSV", "report", "audit", "status")},
    }


def load():
    small, large, pool = (
        bench.fleet(1_000),
        bench.fleet(100_000),
        _stack.enter_context(ThreadPoolExecutor(33)),
    )

    def contending(*clients):
        jobs = [small.job("ucb", on=clients[at % len(clients)], server=f"edge-{at}") for at in range(32)]
        return plain(lambda: list(pool.map(lambda job: [small.rounds(job, 10)()() for _ in range(3)], jobs)))

    def beside_large_rounds():
        done = threading.Event()
        neighbour = pool.submit(lambda: [large.rounds(large.job("ucb"))()() for _ in iter(done.is_set, True)])
        for _ in range(20):
            small.rounds(small.job("ucb"))()()
        done.set()
        neighbour.result()

    def cold():
        newest.close()
        client = newest.enter_context(Client(newest.enter_context(bench.replica()).address))
        return large.rounds(large.job("ucb", on=client))()

    newest = _stack.enter_context(ExitStack())
    second = _stack.enter_context(Client(_stack.enter_context(bench.replica()).address))
    return {
        "20 small rounds beside large ones": plain(beside_large_rounds),
        "96 rounds by 32 coordinators": contending(bench.client),
        "the same on two replicas": contending(bench.client, second),
        "a new replica's first round of 100,000": cold,
    }


def prepare(group):
    _trials.update(globals()[group]())
    return list(_trials)


def _cpu_seconds(pids):
    """Of these processes, by Linux's clock for each, and of this one's children that have ended."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids) + ended.ru_utime + ended.ru_stime


def turn(name, seconds):
    """The mean seconds of a run, on the clock and of CPU."""
    runs = spent = used = 0
    while not runs or spent < seconds:
        run = _trials[name]()
        if not runs:
            pids = {os.getpid(), redis_pid, *(child.pid for child in psutil.Process().children())}
        used -= _cpu_seconds(pids)
        spent += once(run)
        used += _cpu_seconds(pids)
        runs += 1
    return spent / runs, used / runs


if __name__ == "__main__":
    with running(1, 0) as bench, _stack:
        with redis.from_url(bench.redis_url, protocol=2) as store:
            redis_pid = store.info()["process_id"]
        for line in sys.stdin:
            task, arguments = json.loads(line)
            print(json.dumps(globals()[task](*arguments)), flush=True)
