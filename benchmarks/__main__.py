"""Runs the speed benchmarks and prints their tables. Run it on an otherwise idle machine."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from benchmarks import calls, frames, load, rounds
from benchmarks.bench import running

_SECTIONS = {
    section.__name__: section
    for section in (
        *(rounds.headline, rounds.strategies, rounds.inputs, frames.frames, rounds.constraints),
        *(calls.calls, calls.interfaces, calls.command_line, calls.startup),
        *(load.contention, load.neighbours, load.cold),
    )
}
Section = StrEnum("Section", list(_SECTIONS))


def main(
    sections: Annotated[list[Section] | None, typer.Argument(help="Default: all.")] = None,
    seconds: Annotated[float, typer.Option(help="Scales the time given to each figure.")] = 1.0,
    largest: Annotated[int, typer.Option(help="Leave out sizes above this.")] = 1_000_000,
) -> None:
    os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
    for section in sections or _SECTIONS:
        with running(seconds, largest) as bench:  # afresh, so that no section inherits another's memory
            _SECTIONS[section](bench)


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()
