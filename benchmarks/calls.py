"""Every call other than a round's two, and rounds through the adapters and the command line."""

import json
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.bench import Bench
from benchmarks.timing import Trial, ms, plain, print_table, side_by_side
from cohortd import Candidates

_COMMAND = [sys.executable, "-m", "cohortd_server"]


def _call_trials(bench: Bench, size: int) -> dict[str, Trial]:
    fleet, client = bench.fleet(size), bench.client
    job, population, everyone = fleet.job("ucb"), fleet.population, fleet.ids[:size]
    sizes, forgettable = fleet.column("num_samples")[:size], iter(fleet.ids[size:].tolist() * 1_000)
    kept = fleet.job("ucb", server="kept").select(everyone, 100, explain=everyone[:1])

    def on_a_new_round(call, **options):
        def prepare():
            cohort = job.select(everyone[:1_000], 100, **options)
            return lambda: call(cohort)

        return prepare

    def top_up():
        topped = fleet.job("ucb", server=uuid.uuid4().hex)
        for found in client.rounds(population, page_size=2).items:
            job.cancel(found.round_id)  # those of the last run, so that the pool does not drain
        topped.select(everyone[:1_000], concurrency=90)
        return lambda: topped.select(everyone, concurrency=100)

    def delete():
        doomed = client.job("doomed", population=population, strategy="uniform")
        doomed.select(everyone, 100)
        return doomed.delete

    def forget():
        victim = next(forgettable)
        job.register(Candidates([victim], cpu_usage=0.5))
        return lambda: client.forget(victim, population)

    return {
        "renew": plain(lambda: job.renew(kept)),
        "cancel": on_a_new_round(job.cancel),
        "promote": on_a_new_round(job.promote, backups=10),
        "round": plain(lambda: job.round(kept)),
        "explain, retained": plain(lambda: job.explain(everyone[0], kept)),
        "explain, dry run": plain(lambda: job.select(everyone, 100, dry_run=True, explain=everyone[:1])),
        "stats of 100": plain(lambda: job.stats(everyone[:100])),
        "stats of all": plain(lambda: job.stats(everyone)),
        "register all": plain(lambda: job.register(Candidates(everyone, latitude=sizes % 90))),
        "a page of clients": plain(job.clients),
        "a page of rounds": plain(lambda: client.rounds(population)),
        "jobs": plain(lambda: client.jobs(population)),
        "populations": plain(client.populations),
        "strategies": plain(client.strategies),
        "status": plain(client.status),
        "forget": forget,
        "delete a job": delete,
        "top up by 10": top_up,
    }


def calls(bench: Bench) -> None:
    """Each other call, in a small and a large population."""
    sizes = bench.sizes(1_000, 1_000_000)
    columns = [
        {
            name: side_by_side({name: trial}, bench.seconds / 10)[name]
            for name, trial in _call_trials(bench, size).items()
        }
        for size in sizes
    ]
    rows = [[name, *(ms(timings[name].median) for timings in columns)] for name in columns[0]]
    print_table("Median ms a call", ["Call", *(f"{size:,}" for size in sizes)], rows)


def _command_round(bench: Bench, size: int, folder: Path) -> Trial:
    fleet = bench.fleet(size)
    ids, columns = fleet.window(fleet.reports)
    cells = [
        ids.tolist(),
        *(
            np.round(values, 2).tolist() if values.dtype == float else values.tolist()
            for values in columns.values()
        ),
    ]
    cells[list(columns).index("network") + 1] = np.where(columns["network"] == 1, "wifi", "cellular").tolist()
    path = folder / f"{size}.csv"
    path.write_text(
        "\n".join(",".join(map(str, row)) for row in (["id", *columns], *zip(*cells, strict=True)))
    )
    shared = ["--address", bench.service.address, "--population", fleet.population, "--json"]
    select = [*_COMMAND, "select", path, "--job", "bench", "--strategy", "ucb", "--count", "50", *shared]

    def run():
        cohort = json.loads(subprocess.check_output(select))
        results = "\n".join(["id", *cohort["primary"]])
        subprocess.check_output(
            [*_COMMAND, "report", cohort["round_id"], "-", *shared], input=results.encode()
        )

    return plain(run)


def interfaces(bench: Bench) -> None:
    """Rounds through the Flower adapters, beside Flower alone, and through the command line."""
    from benchmarks import flower_rounds

    sizes, columns = bench.sizes(100, 10_000, 100_000, 1_000_000), []
    with tempfile.TemporaryDirectory() as folder:
        for size in sizes:
            trials = flower_rounds.trials(bench.fleet(size))
            trials["`cohortd select` and `report`, CSV"] = _command_round(bench, size, Path(folder))
            trials["Flower's sampler"] = peers.flower_sampler(size, 50)
            columns.append(side_by_side(trials, bench.seconds / 2))
    rows = [[name, *(ms(timings[name].median) for timings in columns)] for name in columns[0]]
    print_table("Median ms a round of 50", ["Interface", *(f"{size:,}" for size in sizes)], rows)


def startup(bench: Bench) -> None:
    """How long a new process takes."""
    commands = {
        "python, doing nothing": [sys.executable, "-c", "pass"],
        "import cohortd": [sys.executable, "-c", "import cohortd"],
        "cohortd --help": [*_COMMAND, "--help"],
    }
    trials = {
        name: plain(lambda command=command: subprocess.check_output(command))
        for name, command in commands.items()
    }
    rows = [[name, ms(timing.median)] for name, timing in side_by_side(trials, bench.seconds).items()]
    print_table("Start-up", ["Command", "Median ms"], rows)
