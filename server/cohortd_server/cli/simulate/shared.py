"""What the simulate commands have in common: options, the service, progress bars and output."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

    from cohortd import Client, Tls
    from cohortd_server.simulation.report import Report

DEFAULT_OUT = Path("cohortd-report")

Out = Annotated[Path, typer.Option(file_okay=False, help="Folder for report.html, report.json and plots.")]
Service = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Select through this live service, not in process.")
]
Seed = Annotated[int, typer.Option(min=0, help="The first world's seed.")]
Data = Annotated[Path | None, typer.Option(exists=True, help="The dataset's folder or tar archive.")]


@dataclass(frozen=True)
class Simulation:
    live: "Client | None"
    _progress: "Progress"
    _write: Callable[["Report"], Path]

    def task(self, label: str, total: int) -> Callable[..., None]:
        """Start a progress bar. The function returned advances it, by one step unless told."""
        from rich.markup import escape

        return partial(self._progress.advance, self._progress.add_task(escape(label), total=total))

    def publish(self, report: "Report") -> None:
        """Write the report's files, and print its tables."""
        from rich import box
        from rich.console import Console
        from rich.table import Column, Table

        page = self._write(report)
        self._progress.stop()
        console = Console(markup=False, highlight=False)
        for table in (table for section in report.sections for table in section.tables):
            first, *rest = table.columns
            columns = (Column(name, justify="right") for name in rest)
            printed = Table(first, *columns, title=table.title, box=box.SIMPLE_HEAD, collapse_padding=True)
            for row in table.text_rows():
                printed.add_row(*row)
            console.print(printed)
        typer.echo(f"Report: {page}")


@contextmanager
def simulation(
    out: Path, service: str | None = None, token: str | None = None, tls: "Tls | None" = None
) -> Iterator[Simulation]:
    """Fails before any long work if the report could not be written."""
    from rich.console import Console
    from rich.progress import Progress

    from cohortd import Client
    from cohortd_server.simulation.report_files import write_report

    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        live = stack.enter_context(Client(service, token=token, tls=tls)) if service else None
        progress = stack.enter_context(Progress(console=Console(stderr=True), refresh_per_second=2))
        yield Simulation(live, progress, partial(write_report, folder=out))
