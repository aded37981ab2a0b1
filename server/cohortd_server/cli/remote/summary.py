"""`cohortd summary`: how a job is going, and whom it uses."""

import sys
from typing import Annotated, Any

import typer

from cohortd import Client, InvalidRequest
from cohortd.tables import display, layouts
from cohortd_server.cli.remote import output, spreadsheet
from cohortd_server.cli.remote.connect import JobName, Json, Population, connected

app = typer.Typer()


@app.command()
@connected
def summary(
    client: Client,
    population: Population = "default",
    job: JobName = "default",
    by: Annotated[str, typer.Option(help="speed, site, client, region, network or an attribute.")] = "speed",
    over_time: Annotated[bool, typer.Option("--over-time", help="A row for each period, not group.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: Json = False,
) -> None:
    """Show a job's round time, completion and loss, and who was eligible, was selected and contributed."""
    if as_csv and as_json:
        raise InvalidRequest("give --csv or --json, not both")
    found = client.job(job, population=population).summary(by=by)
    if as_json:
        output.print_json(found)
        return
    if as_csv:
        table = layouts.summary_table(found, over_time)
        cells = ([name, *(_csv_cell(name, it) for it in values)] for name, (_, values) in table.items())
        sys.stdout.buffer.write("".join(spreadsheet.safe_lines(zip(*cells, strict=True))).encode())
    else:
        print(display.as_text(layouts.summary_layout(found, None, over_time)))
    if found.sampled and not over_time:
        print(f"note: {layouts.SAMPLED}", file=sys.stderr)


def _csv_cell(name: str, value: Any) -> Any:
    if name.endswith("_at") or isinstance(value, bool | dict):
        return "" if value == {} else output.cell(name, value)
    return float(f"{value:.7g}") if isinstance(value, float) else value
