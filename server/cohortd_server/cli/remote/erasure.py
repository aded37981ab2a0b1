"""Commands that erase."""

from typing import Annotated

import typer

from cohortd import Client, InvalidRequest
from cohortd_server.cli.remote import arguments, output
from cohortd_server.cli.remote.connect import Json, Population, connected

app = typer.Typer()

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


@app.command()
@connected
def forget(
    client: Client,
    id: Annotated[str, typer.Argument(help="The client.")],
    population: Population = "default",
    as_json: Json = False,
) -> None:
    """Erase a client's id, records and rules, a ban too, and list the retained rounds that it joined."""
    forgotten = client.forget(id, population)
    if not forgotten.known and len(arguments.split([id])) > 1:
        raise InvalidRequest(f"no client has the id {id!r}, so nothing was erased: forget one id at a time")
    if as_json:
        output.print_json(forgotten)
    elif forgotten.known:
        output.print_fields({"forgotten": id, "joined_rounds": forgotten.round_ids})
        if forgotten.had_rules:
            output.warn(["its ban or other rules are gone too: if it comes back, it is a new client"])
    else:
        print(f"Population {population!r} holds nothing of {id!r}.")


@app.command()
@connected
def delete_job(
    client: Client,
    job: Annotated[str, typer.Argument(help="The job to erase.")],
    population: Population = "default",
    yes: Yes = False,
) -> None:
    """Erase a job's records, rounds and learned policies."""
    if not yes:
        typer.confirm(f"Erase job {job!r} of population {population!r} for good?", abort=True)
    client.job(job, population=population).delete()


@app.command()
@connected
def prune(
    client: Client,
    unseen_days: Annotated[float, typer.Option(help="How long since a call last named a client.")],
    population: Population = "default",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    as_json: Json = False,
) -> None:
    """Erase the clients that have not been seen for a while, with their history."""
    if not unseen_days > 0:
        raise InvalidRequest(f"--unseen-days is {unseen_days:g}: give a number above 0")
    pruned = client.prune(population, unseen_seconds=unseen_days * 86_400, dry_run=dry_run)
    if as_json:
        output.print_json(pruned)
    else:
        output.print_fields({"would_prune" if dry_run else "pruned": pruned.pruned, "kept": pruned.kept})


@app.command()
@connected
def delete_population(
    client: Client,
    population: Annotated[str, typer.Argument(help="The population to erase.")],
    yes: Yes = False,
) -> None:
    """Erase a population with all its clients, jobs and rounds."""
    if not yes:
        typer.confirm(f"Erase population {population!r} and all its jobs for good?", abort=True)
    client.delete_population(population)
