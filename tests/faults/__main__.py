"""The long runs: `python -m tests.faults run` and `python -m tests.faults soak`."""

import os
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import psutil
import typer

from tests.faults.faults import FAULTS, inflict
from tests.faults.rig import Rig
from tests.faults.servers import Sentinels, Single

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@contextmanager
def checked_run(set_up, seed, **options):
    os.environ["OMP_NUM_THREADS"], started = "1", time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        set_up(Path(folder)) as redis,
        Rig(redis, seed, **options) as rig,
    ):
        yield rig
    minutes, cpu_minutes = (time.monotonic() - started) / 60, sum(os.times()[:4]) / 60
    print(*rig.problems[:20], sep="\n")
    print(f"{rig.rounds:,} rounds, {rig.audits} audits, {len(rig.problems)} violations")
    print(f"{minutes:.1f} minutes, {cpu_minutes:.1f} of CPU")
    raise typer.Exit(bool(rig.problems))


@app.command()
def run(rounds: int = 100_000, faults: int = 200, seed: int = 0, learns: float = 0.05):
    """Inflict faults on three replicas behind Redis Sentinel, and check the history."""
    with checked_run(Sentinels, seed, learns=learns) as rig:
        plan, times = (FAULTS * faults)[:faults], defaultdict(list)
        rig.random.shuffle(plan)
        for name, seconds in inflict(rig, plan, rounds):
            times[name].append(seconds)
            typer.echo(
                f"round {rig.rounds}: {name}, {seconds:.2f} s, {len(rig.problems)} violations", err=True
            )
        print("| Fault | Times | Median recovery, s | Longest, s |\n|---|---|---|---|")
        for name in (fault.__name__ for fault in FAULTS if times[fault.__name__]):
            seconds = times[name]
            print(f"| {name} | {len(seconds)} | {statistics.median(seconds):.2f} | {max(seconds):.2f} |")


@app.command()
def soak(rounds: int = 25_000, cohort: int = 300, seed: int = 0, learns: float = 0.05):
    """Run two replicas on one Redis without faults, and print their memory as it goes."""
    with checked_run(Single, seed, replicas=2, coordinators=4, cohort=cohort, learns=learns) as rig:
        print(
            "| Rounds | Redis used, MiB | Redis resident, MiB | Replicas resident, MiB |\n|---|---|---|---|"
        )
        for tenth in range(1, 11):
            rig.run_until(rounds * tenth // 10)
            with rig.at_rest():
                memory = rig.redis.redis.info("memory")
                redis = " | ".join(
                    f"{memory[name] / 2**20:.1f}" for name in ("used_memory", "used_memory_rss")
                )
                sizes = (psutil.Process(it.process.pid).memory_info().rss for it in rig.replicas)
                replicas = ", ".join(f"{size / 2**20:.1f}" for size in sizes)
                print(f"| {rig.rounds:,} | {redis} | {replicas} |", flush=True)
                if tenth == 10:
                    rig.audit()


app()
