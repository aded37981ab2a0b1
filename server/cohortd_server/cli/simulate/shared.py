"""What the simulate commands have in common: options, the service, progress bars and output."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cohortd import Client
from cohortd_server.cli.options import Ca, ClientCert, ClientKey, Token, client_tls

if TYPE_CHECKING:
    from rich.progress import Progress

    from cohortd_server.simulation.method import Method
    from cohortd_server.simulation.paper.methods import Arena
    from cohortd_server.simulation.report import Report


class DatasetName(StrEnum):
    CIFAR10 = "cifar10"
    FASHION_MNIST = "fashion-mnist"


Data = Annotated[Path | None, typer.Option(exists=True, help="The dataset's folder or tar archive.")]
DeviceFolder = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        file_okay=False,
        help="A folder of measured device data.",
        show_default="a generated fleet",
    ),
]


def strategy_option(purpose: str, default: str) -> Any:
    return typer.Option(
        metavar="NAME[:KEY=VALUE,...]", help=f"{purpose}; repeat for more.", show_default=default
    )


@dataclass(frozen=True)
class Options:
    """Those of every simulate command."""

    seed: Annotated[int, typer.Option(min=0, help="The first world's seed.")] = 0
    out: Annotated[
        Path, typer.Option(file_okay=False, help="Folder for report.html, report.json and plots.")
    ] = Path("cohortd-report")
    service: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Select through this live service, not in process."),
    ] = None
    token: Token = None
    ca: Ca = None
    client_cert: ClientCert = None
    client_key: ClientKey = None

    def seeds(self, worlds: int) -> range:
        return range(self.seed, self.seed + worlds)


@dataclass(frozen=True)
class Simulation:
    live: Client | None
    _options: Options
    _progress: "Progress"
    _write: Callable[["Report", Path], Path]

    def methods(self, texts: Iterable[str]) -> list["Method"]:
        """A misspelt one fails here, before any run. A live service may have other strategies installed."""
        from cohortd_server.selection.strategies import registry
        from cohortd_server.simulation.method import Method

        methods = [Method.parse(text) for text in dict.fromkeys(texts)]
        for method in () if self.live else methods:
            registry.create(method.strategy, method.params)
        return methods

    def arena(self) -> "Arena":
        from cohortd_server.simulation.paper.methods import Arena

        return Arena(self.live, self.task, self.saved)

    @property
    def saved(self) -> Path:
        """The folder of finished work."""
        return self._options.out / ("live-runs" if self.live else "runs")

    def task(self, label: str, total: int) -> Callable[..., None]:
        """Start a progress bar. The function returned advances it, by one step unless told."""
        from rich.markup import escape

        return partial(self._progress.advance, self._progress.add_task(escape(label), total=total))

    def publish(self, report: "Report") -> None:
        """Write the report's files, and print its conclusions and tables."""
        from rich import box
        from rich.console import Console
        from rich.table import Column, Table

        shared = {"seed": self._options.seed, "service": self._options.service or "in process"}
        page = self._write(replace(report, settings={**report.settings, **shared}), self._options.out)
        self._progress.stop()
        console = Console(markup=False, highlight=False, emoji=False)
        for conclusion in report.conclusions:
            console.print(conclusion, end="\n\n")
        for table in (table for section in report.sections for table in section.tables):
            first, *rest = table.columns
            columns = (Column(name, justify="right", overflow="fold") for name in rest)
            printed = Table(
                Column(first, overflow="fold"),
                *columns,
                title=table.title,
                box=box.SIMPLE_HEAD,
                collapse_padding=True,
                show_edge=False,
                pad_edge=False,
            )
            for row in table.text_rows():
                printed.add_row(*row)
            console.print(printed)
            console.line()
        typer.echo(f"Report: {page}")


@contextmanager
def simulation(options: Options) -> Iterator[Simulation]:
    """Fails before any long work if the report could not be written."""
    from rich.console import Console
    from rich.progress import Progress

    from cohortd_server.simulation.report_files import write_report

    options.out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        live = None
        if options.service:
            tls = client_tls(options.ca, options.client_cert, options.client_key)
            live = stack.enter_context(Client(options.service, token=options.token, tls=tls))
        progress = stack.enter_context(Progress(console=Console(stderr=True), refresh_per_second=2))
        yield Simulation(live, options, progress, write_report)
