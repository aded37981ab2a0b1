"""What state costs, beside an earlier release in the same run. Give it a checkout of that release."""

import typer

from benchmarks.trees import Earlier, trees

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)

_WORKER = "state_worker.py"


@app.command()
def memory(earlier: Earlier, seen: int = 10_000_000, registered: int = 5_000_000) -> None:
    """One more job, many jobs on a large fleet, and ids that are each seen once."""
    for task, arguments in (("one_more_job", ()), ("many_jobs", (registered,)), ("seen_once", (seen,))):
        with trees(earlier, _WORKER) as both:
            for label, tree in zip(("earlier", "now"), both, strict=True):
                print(f"{task}, {label}: {tree.run(task, *arguments)}", flush=True)


@app.command()
def migration(earlier: Earlier, clients: int = 1_000_000) -> None:
    """From the start of a new replica to the end of its first round, on what the earlier release stored."""
    with trees(earlier, _WORKER) as (old, new):
        print(f"{new.run('first_round', *old.run('stored_fleet', clients)):.1f} s")


if __name__ == "__main__":
    app()
