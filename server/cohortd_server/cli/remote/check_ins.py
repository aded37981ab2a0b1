"""Commands that do a gateway's work."""

from typing import Annotated

import typer

from cohortd import Candidates, Client
from cohortd_server.cli.remote import arguments, output
from cohortd_server.cli.remote.connect import Json, Population, connected
from cohortd_server.cli.remote.file_options import FileReader, reads_files

app = typer.Typer()

Devices = Annotated[
    typer.FileBinaryRead | None,
    typer.Argument(help="CSV or JSON with a column of ids, or -. Without it, only ask for assignments."),
]


@app.command()
@connected
@reads_files
def check_in(
    reader: FileReader,
    client: Client,
    file: Devices = None,
    population: Population = "default",
    gateway: Annotated[str, typer.Option(help="Where these devices can be reached.")] = "default",
    ttl_seconds: Annotated[float, typer.Option(help="How long they count as present.")] = 120,
    as_json: Json = False,
) -> None:
    """Say that a file's devices are present, and list the gateway's assignments."""
    devices = reader.candidates(file) if file else Candidates([])
    reply = client.population(population).check_in(devices, gateway=gateway, ttl_seconds=ttl_seconds)
    if as_json:
        output.print_json(reply)
        return
    output.warn(reply.warnings)
    output.print_fields({"checked_in": len(devices), "retry_after_seconds": reply.retry_after_seconds})
    print()
    output.print_table(reply.assignments, ["id", "job", "round_id", "deadline_seconds", "work"])


@app.command()
@connected
def check_out(
    client: Client,
    ids: Annotated[list[str], typer.Argument(help="The devices, such as 003,004.")],
    population: Population = "default",
    gateway: Annotated[str | None, typer.Option(help="Spare those now at another gateway.")] = None,
    as_json: Json = False,
) -> None:
    """Say that devices have left."""
    left = {"checked_out": client.population(population).check_out(arguments.split(ids), gateway=gateway)}
    (output.print_json if as_json else output.print_fields)(left)


@app.command()
@connected
def presence(client: Client, population: Population = "default", as_json: Json = False) -> None:
    """Count the devices that are checked in, by gateway."""
    found = client.population(population).presence()
    if as_json:
        output.print_json(found)
        return
    output.print_fields({"devices": found.devices})
    print()
    rows = [{"gateway": name, "devices": count} for name, count in sorted(found.gateways.items())]
    output.print_table(rows, ["gateway", "devices"])
