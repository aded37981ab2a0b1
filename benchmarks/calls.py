"""Every call other than a round's two, and rounds through the adapters and the command line."""

import asyncio
import subprocess
import sys
import tempfile
import uuid
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from benchmarks import commands, peers
from benchmarks.bench import Bench
from benchmarks.fleet import Fleet
from benchmarks.timing import Timing, Trial, ms, once, plain, print_table, side_by_side
from cohortd import AsyncClient, Candidates

_SIZES = (100, 10_000, 100_000, 1_000_000)
_ADAPTER_COUNT = 50


def _print(title: str, heading: str, columns: dict[int, dict[str, Timing | list[Timing]]]) -> None:
    def cell(found: Timing | list[Timing]) -> str:
        return " / ".join(ms(timing.median) for timing in (found if isinstance(found, list) else [found]))

    names = next(iter(columns.values()))
    rows = [[name, *(cell(column[name]) for column in columns.values())] for name in names]
    print_table(title, [heading, *(f"{size:,}" for size in columns)], rows)


def _call_trials(fleet: Fleet, client, wait) -> dict[str, Trial]:
    """`wait` turns what a method of `client` returns into its answer."""
    job, population, everyone = fleet.job("ucb", client), fleet.population, fleet.ids[: fleet.size]
    count, latitudes = min(100, fleet.size // 10), fleet.column("num_samples")[: fleet.size] % 90
    kept = wait(fleet.job("ucb", client, server="kept").select(everyone, count, explain=everyone[:1]))
    topped, in_flight = fleet.job("ucb", client, server=uuid.uuid4().hex), []

    def call(method, *args, **options):
        return lambda: wait(method(*args, **options))

    def cancel_earlier():
        while in_flight:
            wait(topped.cancel(in_flight.pop()))

    def on_a_new_round(method, **options):
        def prepare():
            cancel_earlier()
            in_flight.append(wait(job.select(everyone[:1_000], count, **options)))
            return call(method, in_flight[-1])

        return prepare

    def top_up():
        cancel_earlier()
        in_flight.append(wait(topped.select(everyone[:1_000], concurrency=count)))
        return lambda: in_flight.append(wait(topped.select(everyone, concurrency=count + 10)))

    def delete():
        doomed = client.job("doomed", population=population, strategy="uniform")
        wait(doomed.select(everyone, count))
        return call(doomed.delete)

    def forget():
        wait(job.register(Candidates(fleet.ids[-1:], cpu_usage=0.5)))
        return call(client.forget, fleet.ids[-1], population)

    return {
        "renew": plain(call(job.renew, kept)),
        "round": plain(call(job.round, kept)),
        "explain, retained": plain(call(job.explain, everyone[0], kept)),
        "explain, dry run": plain(call(job.select, everyone, count, dry_run=True, explain=everyone[:1])),
        "promote": on_a_new_round(job.promote, backups=10),
        "cancel": on_a_new_round(job.cancel),
        "stats of 100": plain(call(job.stats, everyone[:100])),
        "stats of all, and one column": plain(lambda: wait(job.stats(everyone)).column("selected")),
        "stats of all, and every record": plain(lambda: deque(wait(job.stats(everyone)), 0)),
        "register all": plain(lambda: wait(job.register(Candidates(everyone, latitude=latitudes)))),
        "a page of clients": plain(call(job.clients)),
        "a page of rounds": plain(call(client.rounds, population)),
        "jobs": plain(call(client.jobs, population)),
        **{name: plain(call(getattr(client, name))) for name in ("populations", "strategies", "status")},
        "forget": forget,
        "delete a job": delete,
        "top up by 10": top_up,
    }


def _peers(fleet: Fleet, take) -> dict[str, Trial]:
    ids = fleet.ids[: fleet.size].tobytes()
    return {
        "Flower's sampler": peers.flower_sampler(fleet.size, _ADAPTER_COUNT),
        "bare gRPC, empty": plain(lambda: take(b"")),
        "bare gRPC, the ids as uint64": plain(lambda: take(ids)),
    }


def calls(bench: Bench) -> None:
    """Each other call, through both clients."""
    columns = {}
    with asyncio.Runner() as loop, peers.bare_grpc() as take:

        async def connect():
            return AsyncClient(bench.service.address, timeout=120)

        client = loop.run(connect())
        for size in bench.sizes(*_SIZES):
            fleet = bench.fleet(size)
            blocking = _call_trials(fleet, bench.client, lambda answer: answer)
            awaited = _call_trials(fleet, client, loop.get_loop().run_until_complete)
            columns[size] = {
                name: [*side_by_side({"sync": trial, "asyncio": awaited[name]}, bench.seconds / 20).values()]
                for name, trial in blocking.items()
            } | side_by_side(_peers(fleet, take), bench.seconds / 20)
        loop.run(client.close())
    _print("Median ms a call, sync / asyncio", "Call", columns)


def interfaces(bench: Bench) -> None:
    """Rounds through the adapters, beside each framework alone."""
    from benchmarks import flower_rounds, nvflare_rounds

    address, rounds = bench.service.address, {}
    with peers.bare_grpc() as take:
        for size in bench.sizes(*_SIZES):
            fleet = bench.fleet(size)
            with ExitStack() as stack:
                trials = flower_rounds.trials(fleet, _ADAPTER_COUNT)
                trials |= nvflare_rounds.trials(fleet, _ADAPTER_COUNT, address, stack)
                rounds[size] = side_by_side(trials | _peers(fleet, take), bench.seconds / 4)
    _print(f"Median ms a round of {_ADAPTER_COUNT}", "Interface", rounds)


def command_line(bench: Bench) -> None:
    """Each command that calls a service. A process takes a third of a second, so each is run only thrice."""
    lines = {}
    with tempfile.TemporaryDirectory() as folder:
        for size in bench.sizes(_SIZES[0], _SIZES[-1]):
            trials = commands.trials(bench.fleet(size), _ADAPTER_COUNT, bench.service.address, Path(folder))
            lines[size] = {name: Timing([once(trial()) for _ in range(3)]) for name, trial in trials.items()}
    _print("Median ms a command", "`cohortd`", lines)


def startup(bench: Bench) -> None:
    """How long a new process takes."""
    lines = {
        "python, doing nothing": [sys.executable, "-c", "pass"],
        "import cohortd": [sys.executable, "-c", "import cohortd"],
        "cohortd --help": [*commands.COHORTD, "--help"],
    }
    trials = {
        name: plain(lambda command=command: subprocess.check_output(command))
        for name, command in lines.items()
    }
    rows = [[name, ms(timing.median)] for name, timing in side_by_side(trials, bench.seconds).items()]
    print_table("Start-up", ["Command", "Median ms"], rows)
