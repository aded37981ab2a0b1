"""Check-ins, plans, sharing, rules, summaries and shadow mode through each interface, small and large."""

import asyncio
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.bench import Bench, running
from benchmarks.commands import COHORTD
from benchmarks.fleet import Fleet
from benchmarks.timing import Trial, ms, plain, print_table, side_by_side
from cohortd import AsyncClient, Candidates, Client, Results, Tls, Window
from cohortd_server.cli.local import local_service

_COUNT, _BATCH, _JOBS = 37, 997, 23


def _guarded_client(bench: Bench, stack: ExitStack) -> Client:
    """Of a replica that requires mutual TLS and a token."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    subprocess.run([*COHORTD, "credentials", "init", folder], check=True, capture_output=True)
    files = {"tls-cert": "server.pem", "tls-key": "server.key", "tls-client-ca": "ca.pem"}
    files["tokens-file"] = "tokens.json"
    flags = (f"--{flag}={folder / 'server' / name}" for flag, name in files.items())
    service = stack.enter_context(local_service("--redis-url", bench.redis_url, "--no-learner", *flags))
    tls = Tls(*((folder / "client" / name).read_bytes() for name in ("ca.pem", "client.pem", "client.key")))
    return Client(service.address, tls=tls, token=(folder / "client/admin.token").read_text())


def _trials(fleet: Fleet, client: Any, wait: Callable[[Any], Any]) -> Iterator[tuple[str, Trial]]:
    """Each is set up as it is reached, and keeps what those before it set up."""
    job, devices, ids = fleet.job("adaptive", client), client.population(fleet.population), fleet.ids
    batch = min(_BATCH, fleet.size)

    def call(method, *arguments, **options) -> Trial:
        return plain(lambda: wait(method(*arguments, **options)))

    def results(clients) -> Results:
        return Results(clients, **fleet.results(len(clients)))

    def round_of(start: Callable[[], Any]) -> Trial:
        return plain(lambda: wait(job.report(cohort := wait(start()), results(cohort.primary))))

    def check_in(start: int) -> None:
        columns = {name: values[start : start + batch] for name, values in fleet.reports.items()}
        sent = Candidates(ids[start : start + batch], **columns)
        wait(devices.check_in(sent, gateway=f"gateway-{start % 7}", ttl_seconds=3_600))

    wait(job.register(Candidates(ids, region=[f"region-{code}" for code in fleet.column("region")])))
    yield "a round", fleet.rounds(job, _COUNT, wait=wait)
    yield "with a plan of work", fleet.rounds(job, _COUNT, wait=wait, work=(0.25, 3))
    yield "observed", round_of(lambda: job.observe(sent := fleet.window({})[0], sent[:_COUNT]))
    for start in range(0, fleet.total, batch):
        check_in(start)
    yield f"a check-in of up to {_BATCH}", plain(lambda: check_in(int(fleet.rng.integers(fleet.size))))
    yield "presence", call(devices.presence)
    yield "a round among check-ins", round_of(lambda: job.select(count=_COUNT))

    topped = fleet.job("adaptive", client, server="asynchronous")
    flying = list(wait(topped.select(concurrency=_COUNT)).primary)

    def top_up() -> None:
        flying[:] = flying[5:] + wait(topped.select(concurrency=_COUNT, results=results(flying[:5]))).primary

    yield "a top-up with 5 results", plain(top_up)
    others = [client.job(f"job-{number}", population=fleet.population) for number in range(_JOBS)]
    held = [wait(other.select(ids[: fleet.size], 3)) for other in others]
    yield f"a round beside {_JOBS} jobs", fleet.rounds(job, _COUNT, wait=wait, wait_seconds=5)
    yield "resume", call(others[0].resume, held[0])
    yield "the queue", call(client.queue, fleet.population)
    yield "a ban of a fiftieth", call(devices.ban, ids[::50])
    wait(devices.set_rules(rounds_per_day=100_000, capacity=2, windows=Window("00:00", "00:00")))
    yield "a round under rules too", fleet.rounds(job, _COUNT, wait=wait)
    yield "a page of rules", call(devices.rules)
    for by in ("speed", "region", "client"):
        yield f"a summary by {by}", call(job.summary, by)
    yield "a page of the audit", call(client.audit, fleet.population, page_size=20)
    yield "a sorted page of clients", call(job.clients, sort="selected", descending=True)
    yield "a dry run of pruning", call(client.prune, fleet.population, unseen_seconds=3_600, dry_run=True)


def main(
    sizes: Annotated[list[int] | None, typer.Argument(help="Default: 331 and 100003.")] = None,
    seconds: Annotated[float, typer.Option(help="The time given to each figure.")] = 0.25,
) -> None:
    """Median ms, on a fleet with UUIDs for ids, in rounds of 37 under `adaptive`."""
    with running(seconds, 0) as bench, asyncio.Runner() as loop, ExitStack() as stack:

        async def connect():
            return AsyncClient(bench.service.address)

        awaited, memory = loop.run(connect()), stack.enter_context(Client(":memory:"))
        guarded = stack.enter_context(_guarded_client(bench, stack))
        for size in sizes or (331, 100_003):
            interfaces = {
                name: _trials(Fleet(client, size, "uuid"), client, lambda answer: answer)
                for name, client in (
                    ("Sync", bench.client),
                    ("TLS and token", guarded),
                    ("In memory", memory),
                )
            }
            wait = loop.get_loop().run_until_complete
            interfaces["Asyncio"] = _trials(Fleet(bench.client, size, "uuid"), awaited, wait)
            rows = []
            for steps in zip(*interfaces.values(), strict=True):
                names, trials = zip(*steps, strict=True)
                timings = side_by_side(dict(zip(interfaces, trials, strict=True)), seconds)
                rows.append([names[0], *(ms(timing.median) for timing in timings.values())])
            print_table(f"Median ms among {size:,} clients", ["", *interfaces], rows)
        loop.run(awaited.close())


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()
