"""The commands that call a service, each in a new process."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.fleet import Fleet
from benchmarks.timing import Trial, plain
from cohortd import Candidates, NotFound

COHORTD = [sys.executable, "-m", "cohortd_server"]


def _write_candidates(fleet: Fleet, path: Path) -> None:
    ids, columns = fleet.window(fleet.reports)
    columns = {name: values.round(2) if values.dtype == float else values for name, values in columns.items()}
    columns["network"] = np.where(columns["network"] == 1, "wifi", "cellular")
    rows = zip(ids.tolist(), *(values.tolist() for values in columns.values()), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in (["id", *columns], *rows)))


def trials(fleet: Fleet, count: int, address: str, folder: Path) -> dict[str, Trial]:
    """To be timed one after another: each leaves at most one round open, which the next cancels."""
    path, job, someone = folder / "candidates.csv", fleet.job("ucb"), fleet.ids[0]
    _write_candidates(fleet, path)

    def command(*words, given: str = "", shared: bool = True):
        line = [*COHORTD, *map(str, words), "--address", address]
        line += ["--population", fleet.population] if shared else []

        def run():
            done = subprocess.run(line, input=given, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr

        return run

    def end_rounds():
        for found in fleet.client.rounds(fleet.population, page_size=2).items:
            job.cancel(found.round_id)

    def after_a_select(words):
        def prepare():
            end_rounds()
            cohort = job.select(fleet.ids[:1_000], count, keep_alive=False, explain=[someone])
            return command(*words(cohort.round_id), given="\n".join(["id", *map(str, cohort.primary)]))

        return prepare

    def select():
        end_rounds()
        return command("select", path, "--job", "bench", "--strategy", "ucb", "--count", count)

    def register_anew():
        with suppress(NotFound):
            fleet.client.delete_population(unseen := f"{fleet.population}-new")
        return command("register", path, "--population", unseen, shared=False)

    def forget():
        job.register(Candidates(fleet.ids[-1:], cpu_usage=0.5))
        return command("forget", fleet.ids[-1])

    def delete():
        fleet.client.job("doomed", population=fleet.population).select(fleet.ids, count, keep_alive=False)
        return command("delete-job", "doomed", "--yes")

    return {
        "select, from CSV": select,
        "report": after_a_select(lambda round_id: ["report", round_id, "-"]),
        "report-arrivals": after_a_select(lambda _: ["report-arrivals", "-", "--job", "bench"]),
        "renew": after_a_select(lambda round_id: ["renew", round_id]),
        "explain": after_a_select(lambda round_id: ["explain", someone, "--round", round_id]),
        "cancel": after_a_select(lambda round_id: ["cancel", round_id]),
        "clients": plain(command("clients", "--job", "bench")),
        "clients, all of them": plain(command("clients", "--job", "bench", "--limit", 0)),
        "summary, by client": plain(command("summary", "--job", "bench", "--by", "client")),
        **{name: plain(command(name)) for name in ("rounds", "audit", "jobs", "queue")},
        **{name: plain(command(name, shared=False)) for name in ("populations", "strategies", "status")},
        "register, from CSV": register_anew,
        "check-in, from CSV": plain(command("check-in", path)),
        "presence": plain(command("presence")),
        "check-out": plain(command("check-out", someone)),
        **{name: plain(command(name, someone)) for name in ("ban", "rules", "unban")},
        "set-rules": plain(command("set-rules", someone, "--capacity", 2)),
        "clear-rules": plain(command("clear-rules", someone)),
        "prune, dry run": plain(command("prune", "--unseen-days", 1, "--dry-run")),
        "forget": forget,
        "delete-job": delete,
    }
