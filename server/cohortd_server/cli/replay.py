"""`cohortd replay`: what each strategy would have made of a log of past rounds."""

import math
import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cohortd import InvalidRequest
from cohortd_server.cli.remote import arguments, output
from cohortd_server.cli.remote.connect import Json
from cohortd_server.cli.remote.file_options import FileReader, reads_files

if TYPE_CHECKING:
    from cohortd_server.simulation.replay.compare import Estimate, Replay

_MOST_PROCESSES, _MOST_SHOWN = 8, 4

Heading = Annotated[str, typer.Option(metavar="HEADING", help="If the file's heading does not say.")]


def _assuming(help: str, **limits: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="What the log may not show", **limits)


@reads_files
def replay(
    reader: FileReader,
    log: Annotated[
        typer.FileBinaryRead,
        typer.Argument(
            help="CSV or JSON Lines with round, id, duration and outcome, or - for standard input."
        ),
    ],
    strategy: Annotated[list[str] | None, typer.Option(help="Only these. Default: all.")] = None,
    by: Annotated[list[str] | None, typer.Option(help="Columns to group by. Default: all that fit.")] = None,
    rounds: Annotated[int | None, typer.Option(min=1, help="Run just so many of the latest rounds.")] = None,
    quorum: Annotated[int | None, _assuming("How many results end a round.", min=1)] = None,
    timeout: Annotated[float | None, _assuming("The seconds after which a round ends.")] = None,
    clients: Annotated[int | None, _assuming("The size of the whole fleet.", min=1, max=10**9)] = None,
    available: Annotated[float, _assuming("The share of the fleet that a round can use.")] = 1.0,
    round_column: Heading = "",
    duration_column: Heading = "",
    outcome_column: Heading = "",
    as_json: Json = False,
) -> None:
    """Estimate each strategy's round time, failures and who it leaves out, from a log. Needs no service."""
    from concurrent.futures import ProcessPoolExecutor

    from cohortd_server.cli.remote.log_file import read_log
    from cohortd_server.selection.strategies import registry
    from cohortd_server.simulation.replay.compare import compare

    for name, value, most in (("timeout", timeout, math.inf), ("available", available, 1)):
        if value is not None and not 0 < value <= most:
            raise InvalidRequest(
                f"--{name} is {value:g}: give a number above 0" + " and at most 1" * (most == 1)
            )
    names = [registry.create(name).name for name in arguments.split(strategy or ())]
    columns = {
        "round_column": round_column,
        "duration_column": duration_column,
        "outcome_column": outcome_column,
    }
    read = read_log(
        log.read(),
        arguments.split(by or ()),
        **vars(reader),
        **columns,
    )
    names = names or [name for name, kind in registry.strategy_classes().items() if not kind.evaluates]
    with ProcessPoolExecutor(min(len(names), _MOST_PROCESSES, os.cpu_count() or 1)) as pool:
        found = compare(
            read,
            names,
            quorum=quorum,
            timeout=timeout,
            clients=clients,
            available=available,
            rounds=rounds,
            each=pool.map,
        )
    if as_json:
        output.print_json(found)
    else:
        _print(found)


def _ranged(estimate: "Estimate | None", form: str) -> str:
    return output.ranged(estimate.value, estimate.low, estimate.high, form) if estimate else "-"


def _print(found: "Replay") -> None:
    print(f"The log has {found.logged_rounds} round(s) and {found.logged_clients} client(s).\n")
    if figures := [it for it in found.strategies if it.groups]:
        rows = [
            ["STRATEGY", "ROUND SECONDS", "FAILURES", "NEVER PICKED", "LEFT OUT"],
            ["(as logged)", output.cell("", found.round_seconds), f"{found.failure_rate:.1%}", "", ""],
        ]
        for it in sorted(figures, key=lambda it: it.round_seconds.value if it.round_seconds else math.inf):
            left_out = [
                f"{group.by} {group.group}: {_ranged(group.share_of_picks, '.0%')} of picks"
                for group in it.groups
                if group.left_out
            ]
            shown = "; ".join(left_out[:_MOST_SHOWN] + ["more with --json"] * (len(left_out) > _MOST_SHOWN))
            cells = (
                _ranged(it.round_seconds, ".4g"),
                _ranged(it.failure_rate, ".1%"),
                _ranged(it.never_picked, ".0%"),
            )
            rows.append([it.strategy, *cells, output.cell("", shown or None)])
        output.print_rows(rows)
        print("\nIn brackets are 95% intervals. A group is left out if it gets under a quarter of its share.")
    for note in (*(f"{it.strategy}: {it.note}." for it in found.strategies if it.note), *found.notes):
        print(note)
