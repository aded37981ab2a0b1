"""Commands that run a round."""

from contextlib import suppress
from typing import Annotated, Any

import typer

from cohortd import (
    ArrivalsReceipt,
    Client,
    Cohort,
    Constraints,
    Filters,
    Groups,
    InvalidRequest,
    NotFound,
    Receipt,
)
from cohortd.constraints import strata_names
from cohortd.tables import display, layouts
from cohortd.tables.headings import heading
from cohortd_server.cli.remote import arguments, output
from cohortd_server.cli.remote.connect import JobName, Json, Population, Server, connected
from cohortd_server.cli.remote.file_options import FileReader, reads_files

app = typer.Typer()

File = Annotated[
    typer.FileBinaryRead,
    typer.Argument(help="CSV or JSON with a column of ids, or - for standard input."),
]
RoundId = Annotated[str, typer.Argument(help="As `select` printed it.")]
Owner = Annotated[str, typer.Option("--job", help="Refuse if the round is another job's.")]
ModelVersion = Annotated[int | None, typer.Option(help="The global model's, to measure staleness.")]
RequestId = Annotated[str | None, typer.Option(help="A repeat with the same id returns the first answer.")]


def _narrowing(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Filters and constraints")


def _params(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise InvalidRequest(f"--param is {pair!r}: write NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


@app.command()
@connected
@reads_files
def select(
    reader: FileReader,
    client: Client,
    file: Annotated[
        typer.FileBinaryRead | None,
        typer.Argument(help="CSV or JSON with a column of ids, or -. Without it, those checked in."),
    ] = None,
    count: Annotated[
        int | None, typer.Option(help="How many to choose, unless the strategy sets that.")
    ] = None,
    fraction: Annotated[float | None, typer.Option(help="Or a share of those available.")] = None,
    concurrency: Annotated[int | None, typer.Option(help="Or a top-up to this many in flight.")] = None,
    across_servers: Annotated[
        bool, typer.Option("--across-servers", help="Count the whole job's clients in flight.")
    ] = False,
    results: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(help="For a top-up: results of any open rounds, to take first."),
    ] = None,
    population: Population = "default",
    job: JobName = "default",
    server: Server = "default",
    strategy: Annotated[str | None, typer.Option(help="See `cohortd strategies`.")] = None,
    param: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Of the strategy.")] = None,
    min_count: Annotated[int, typer.Option(help="Refuse if fewer are eligible.")] = 1,
    quorum: Annotated[int | None, typer.Option(help="How many successes the round needs.")] = None,
    backups: Annotated[
        str | None, typer.Option(metavar="N|auto", help="How many, or enough to reach the quorum.")
    ] = None,
    work: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LEAST MOST", help="Multiples of the usual training."),
    ] = None,
    wait_seconds: Annotated[float, typer.Option(help="How long to queue for a full cohort.")] = 0,
    priority: Annotated[int, typer.Option(help="Higher goes first in the queue.")] = 0,
    weight: Annotated[float, typer.Option(help="The job's share of device time, within its priority.")] = 1,
    lease_seconds: Annotated[float, typer.Option(help="Cover the whole round, or use `renew`.")] = 300,
    exclusive: Annotated[bool, typer.Option(help="Take and respect leases.")] = True,
    seed: Annotated[int | None, typer.Option(help="The same seed and history give the same cohort.")] = None,
    model_version: ModelVersion = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Lease and count nobody.")] = False,
    explain: Annotated[list[str] | None, typer.Option(metavar="IDS", help="Say why, for these.")] = None,
    min_battery: Annotated[float | None, _narrowing("0 to 1.")] = None,
    require_charging: Annotated[bool, _narrowing("Only clients on a charger.")] = False,
    network: Annotated[list[str] | None, _narrowing("Allowed networks, such as wifi,ethernet.")] = None,
    max_cpu_usage: Annotated[float | None, _narrowing("0 to 1.")] = None,
    min_samples: Annotated[float | None, _narrowing("The least data.")] = None,
    max_latency_seconds: Annotated[float | None, _narrowing("The longest expected time.")] = None,
    require: Annotated[list[str] | None, _narrowing("Clients that must be taken, such as 003,004.")] = None,
    prefer: Annotated[list[str] | None, _narrowing("Clients to take if eligible.")] = None,
    block: Annotated[list[str] | None, _narrowing("Clients never to take.")] = None,
    only: Annotated[list[str] | None, _narrowing("Take none but these clients.")] = None,
    where: Annotated[list[str] | None, _narrowing("Such as os=android,ios or app_version>=5.2.")] = None,
    group_by: Annotated[str | None, _narrowing("The column for --group-min and --group-max.")] = None,
    group_min: Annotated[int, _narrowing("The fewest from each group.")] = 0,
    group_max: Annotated[int | None, _narrowing("The most from each group.")] = None,
    min_gap_rounds: Annotated[int | None, _narrowing("Rounds to sit out after a selection.")] = None,
    max_selections: Annotated[int | None, _narrowing("The most selections of one client.")] = None,
    request_id: RequestId = None,
    as_json: Json = False,
) -> None:
    """Choose and lease a cohort from a file of candidates, or from the devices that are checked in."""
    if not group_by and (group_min or group_max is not None):
        raise InvalidRequest("--group-min and --group-max need --group-by")
    if backups not in (None, "auto") and not str(backups).isdecimal():
        raise InvalidRequest(f"--backups is {backups!r}: give a number or auto")
    groups = Groups(heading(group_by), group_min, group_max) if group_by else None
    params = _params(param or [])
    if strata := list(map(heading, strata_names(params.get("strata", "")))):
        params["strata"] = ",".join(strata)
    used = {*map(arguments.attribute, where or ()), *strata, *([groups.by] if groups else [])}
    candidates = reader.candidates(file, used) if file else None
    explained = arguments.client_ids("--explain", explain, candidates)
    handle = client.job(
        job,
        population=population,
        server=server,
        strategy=strategy,
        params=params,
        priority=priority,
        weight=weight,
    )
    cohort = handle.select(
        candidates,
        count,
        fraction=fraction,
        concurrency=concurrency,
        across_servers=across_servers,
        results=reader.results(results) if results else None,
        min_count=min_count,
        wait_seconds=wait_seconds,
        quorum=quorum,
        backups=None if backups is None else "auto" if backups == "auto" else int(backups),
        filters=Filters(
            min_battery=min_battery,
            require_charging=require_charging,
            networks=arguments.split(network or ()),
            max_cpu_usage=max_cpu_usage,
            min_samples=min_samples,
            max_latency_seconds=max_latency_seconds,
        ),
        constraints=Constraints(
            required=arguments.client_ids("--require", require, candidates),
            preferred=arguments.client_ids("--prefer", prefer, candidates),
            blocked=arguments.client_ids("--block", block, candidates),
            only=arguments.client_ids("--only", only, candidates) if only else None,
            where=[arguments.where(condition, candidates) for condition in where or ()],
            groups=groups,
            min_gap_rounds=min_gap_rounds,
            max_selections=max_selections,
        ),
        work=work,
        exclusive=exclusive,
        lease_seconds=lease_seconds,
        keep_alive=False,
        seed=seed,
        model_version=model_version,
        request_id=request_id,
        dry_run=dry_run,
        explain=explained or None,
    )
    if as_json:
        output.print_json(cohort)
    else:
        _print_cohort(cohort, lease_seconds if exclusive and cohort.round_id else None, explained)


def _print_receipt(receipt: Receipt | ArrivalsReceipt) -> None:
    output.warn(receipt.warnings)
    output.print_fields(
        {name: value for name, value in vars(receipt).items() if name not in ("warnings", "fallback")}
    )


def _print_cohort(cohort: Cohort, lease_seconds: float | None, explained: list[str]) -> None:
    output.warn(cohort.warnings)
    if cohort.receipt:
        _print_receipt(cohort.receipt)
    lease = lease_seconds and round(lease_seconds)
    print(display.as_text(layouts.cohort_layout(cohort, None, lease_seconds=lease)))
    for id_, explanation in zip(explained, cohort.explanations, strict=True):
        print(f"\n{output.cell('', id_)}: {output.cell('', explanation.summary)}")


@app.command()
@connected
@reads_files
def report(
    reader: FileReader,
    client: Client,
    round_id: RoundId,
    file: File,
    population: Population = "default",
    job: Owner = "",
    final: Annotated[
        bool, typer.Option("--final/--partial", help="Final: primaries left out dropped out.")
    ] = True,
    model_version: ModelVersion = None,
    request_id: RequestId = None,
    as_json: Json = False,
) -> None:
    """Hand in a round's results from a file."""
    results = reader.results(file)
    handle = client.job(job, population=population)
    with suppress(NotFound):  # `report` says why, or answers a repeat
        arguments.check_spelling(results.ids, (member.id for member in handle.round(round_id).members))
    receipt = handle.report(
        round_id, results, final=final, model_version=model_version, request_id=request_id
    )
    if as_json:
        output.print_json(receipt)
    else:
        _print_receipt(receipt)
    if final and not len(results):
        output.warn(["the file has no results, so every primary that had not reported counts as a dropout"])
    if len(receipt.refused) == len(results) > 0:
        raise InvalidRequest(
            f"no id in the file belongs to the round: `cohortd rounds {round_id}` lists them"
        )


@app.command()
@connected
@reads_files
def report_arrivals(
    reader: FileReader,
    client: Client,
    file: File,
    population: Population = "default",
    job: JobName = "default",
    model_version: ModelVersion = None,
    request_id: RequestId = None,
    as_json: Json = False,
) -> None:
    """Hand in results from any of a job's open rounds."""
    results = reader.results(file)
    handle = client.job(job, population=population)
    receipt = handle.report_arrivals(results, model_version=model_version, request_id=request_id)
    (output.print_json if as_json else _print_receipt)(receipt)
    if len(receipt.refused) == len(results) > 0:
        raise InvalidRequest(f"no id in the file is awaited by an open round of job {job!r}")


@app.command()
@connected
def renew(client: Client, round_id: RoundId, population: Population = "default", job: Owner = "") -> None:
    """Restart the clock on a round's leases."""
    client.job(job, population=population).renew(round_id)


@app.command()
@connected
def cancel(
    client: Client,
    round_id: RoundId = "",
    all_open: Annotated[
        bool, typer.Option("--open", help="Or every open round of --job and --server.")
    ] = False,
    population: Population = "default",
    job: Owner = "",
    server: Server = "default",
) -> None:
    """End a round and free its clients, blaming none."""
    if all_open == bool(round_id) or (all_open and not job):
        raise InvalidRequest("give either a round's id, or --open with --job")
    handle = client.job(job, population=population, server=server)
    if round_id:
        handle.cancel(round_id)
        return
    cancelled = [found.round_id for found in handle.open_rounds()]
    for each in cancelled:
        handle.cancel(each)
    output.print_fields({"cancelled": cancelled})


@app.command()
@connected
@reads_files
def register(
    reader: FileReader,
    client: Client,
    file: File,
    population: Population = "default",
) -> None:
    """Store slow-changing columns, so that rounds need not send them."""
    clients = reader.candidates(file)
    output.warn(client.job("", population=population).register(clients))
    output.print_fields({"clients": len(clients), "columns": sorted([*clients.columns, *clients.attributes])})
