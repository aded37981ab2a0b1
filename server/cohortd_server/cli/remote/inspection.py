"""Commands that ask what the service has stored."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, TypeVar

import typer

from cohortd import Candidates, Client, InvalidRequest, Page
from cohortd.columns import unknown_name
from cohortd.tables.layouts import STATS_SHOWN
from cohortd_server.cli.remote import arguments, output
from cohortd_server.cli.remote.connect import AnyJob, JobName, Json, Population, Server, connected

T = TypeVar("T")

app = typer.Typer()

Limit = Annotated[int, typer.Option(min=0, help="The most to list. 0: all.")]


def _items(fetch: Callable[..., Page[T]], limit: int = 0) -> Iterator[T]:
    def pages() -> Iterator[T]:
        token = ""
        while True:
            page = fetch(page_size=limit or 10_000, page_token=token)
            yield from page.items
            if not (token := page.next_page_token):
                return

    return itertools.islice(pages(), limit or None)


def _print_list(items: list[Any], columns: str, as_json: bool, limit: int = 0) -> None:
    if as_json:
        output.print_json(items)
    else:
        output.print_table(items, columns.split())
    if limit and len(items) == limit:
        output.warn([f"stopped at {limit}; --limit 0 lists all"])


@app.command()
@connected
def status(client: Client, as_json: Json = False) -> None:
    """Say whether the service is up, and what version it runs."""
    found = client.status()
    if as_json:
        output.print_json(found)
    else:
        output.print_fields(vars(found))


@app.command()
@connected
def strategies(
    client: Client,
    name: Annotated[str | None, typer.Argument(help="Show its parameters.")] = None,
    as_json: Json = False,
) -> None:
    """List the strategies, or describe one."""
    found = {strategy.name: strategy for strategy in client.strategies()}
    if name is not None and name not in found:
        raise unknown_name("strategy", name, found)
    if as_json:
        output.print_json(found[name] if name else list(found.values()))
    elif name:
        print(found[name].description, end="\n\n")
        output.print_table(found[name].parameters, ["name", "default_value", "description"])
    else:
        rows = [
            {"name": name, "does": " ".join(s.description.split("\n\n")[0].split())}
            for name, s in found.items()
        ]
        output.print_table(rows, ["name", "does"])


@app.command()
@connected
def populations(client: Client, as_json: Json = False) -> None:
    """List the populations."""
    _print_list([{"name": name} for name in _items(client.populations)], "name", as_json)


@app.command()
@connected
def jobs(client: Client, population: Population = "default", as_json: Json = False) -> None:
    """List a population's jobs."""
    columns = "name rounds open_rounds participants selections fairness completion_rate servers"
    _print_list(list(_items(partial(client.jobs, population))), columns, as_json)


@app.command()
@connected
def clients(
    client: Client,
    ids: Annotated[list[str] | None, typer.Argument(help="Default: those stored.")] = None,
    population: Population = "default",
    job: JobName = "default",
    server: Server = "default",
    sort: Annotated[str, typer.Option(help="A column, such as selected.")] = "",
    descending: Annotated[bool, typer.Option("--descending", help="The highest first.")] = False,
    where: Annotated[list[str] | None, typer.Option(help="Such as region=eu,us or failed>=3.")] = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """Show what is known of clients."""
    if ids and (sort or descending or where):
        raise InvalidRequest("--sort, --descending and --where search all the stored clients: give no ids")
    known = [found.name for found in _items(partial(client.jobs, population))]
    if known and job not in known:  # else a misspelt job would show as one that has selected nobody
        raise unknown_name("--job", job, known)
    handle = client.job(job, population=population, server=server)
    if ids:  # a stored id may itself hold a comma
        ids = arguments.split(
            ids, {each.id for each in handle.stats(ids) if each.selected or each.num_samples}
        )
    conditions = [arguments.where(condition, Candidates([])) for condition in where or ()]
    search = partial(handle.clients, sort=sort, descending=descending, where=conditions)
    _print_list(
        list(handle.stats(ids) if ids else _items(search, limit)),
        STATS_SHOWN,
        as_json,
        0 if ids else limit,
    )


@app.command()
@connected
def rounds(
    client: Client,
    round_id: Annotated[str | None, typer.Argument(help="Show its members.")] = None,
    population: Population = "default",
    job: AnyJob = None,
    only_open: Annotated[bool, typer.Option("--open", help="All open rounds of --job and --server.")] = False,
    server: Server = "default",
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List rounds, newest first, or show one."""
    if round_id is None:
        columns = "round_id job server strategy started_at state primaries completed quorum_met excluded"
        if not only_open:
            listed = list(_items(partial(client.rounds, population, job=job), limit))
        elif job:
            listed, limit = client.job(job, population=population, server=server).open_rounds()[::-1], 0
        else:
            raise InvalidRequest("--open needs --job")
        _print_list(listed, columns, as_json, limit)
        return
    found = client.job("", population=population).round(round_id)
    if as_json:
        output.print_json(found)
    else:
        output.print_fields({name: value for name, value in vars(found).items() if name != "members"})
        print()
        output.print_table(found.members, ["id", "role", "outcome", "duration_seconds"])


@app.command()
@connected
def explain(
    client: Client,
    id: Annotated[str, typer.Argument(help="The client.")],
    round_id: Annotated[str, typer.Option("--round", help="Default: the job's latest.")] = "",
    population: Population = "default",
    job: JobName = "default",
    as_json: Json = False,
) -> None:
    """Say why a client was or was not picked. For a dry run, use `select --dry-run --explain ID`."""
    found = client.job(job, population=population).explain(id, round_id)
    if as_json:
        output.print_json(found)
    else:
        print(output.cell("", f"Round {found.round_id}: {found.summary}"))


@app.command()
@connected
def queue(client: Client, population: Population = "default", as_json: Json = False) -> None:
    """Show who waits for clients and behind whom, and each job's share of device time."""
    found = client.queue(population)
    if as_json:
        output.print_json(found)
        return
    columns = ["job", "server", "priority", "waited_seconds", "needed", "free", "behind", "excluded"]
    for title, waiters in (("Waiting, in the order of service", found.waiting), ("Left short", found.short)):
        if waiters:
            print(f"{title}:")
            output.print_table(waiters, columns)
            print()
    output.print_table(found.shares, ["job", "priority", "weight", "share", "device_seconds", "in_flight"])
