"""`cohortd simulate worlds` and `cohortd simulate fit`."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cohortd.errors import InvalidRequest
from cohortd_server.cli.option_groups import first_from
from cohortd_server.cli.simulate.shared import Data, DeviceFolder, Options, simulation, strategy_option

if TYPE_CHECKING:
    from cohortd_server.simulation.worlds.generator import Split
    from cohortd_server.simulation.worlds.world import World


class SplitName(StrEnum):
    HELD_OUT = "held-out"
    TUNING = "tuning"


Count = Annotated[int, typer.Option("--worlds", min=1, max=10_000, help="How many worlds to draw.")]
Plays = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Plays, as plain or .xz text, for the text task."),
]


def _draw(
    split: "Split", count: int, first: int, data: Path | None, text: Path | None, devices: Path | None
) -> tuple[Iterator["World"], dict[str, Any]]:
    """Worlds of the tasks that have data, and the report's settings."""
    from cohortd_server.simulation import datasets
    from cohortd_server.simulation.worlds import generator
    from cohortd_server.simulation.worlds.fleet import Devices
    from cohortd_server.simulation.worlds.tasks import Tasks

    fleet = Devices.measured(devices) if devices else Devices.generated()
    has_images = data or datasets.DEBIAN_FASHION_MNIST.exists()
    tasks = Tasks(datasets.load_fashion_mnist(data) if has_images else None, text)
    for task, option in (("images", "--data"), ("text", "--text")):
        if task in generator.TASKS[split] and task not in tasks.names:
            typer.echo(f"Worlds of {task} are left out: give {option} to draw them too.", err=True)
    drawn = generator.numbers(split, tasks.names, count, first)
    names = ", ".join(task for task in generator.TASKS[split] if task in tasks.names)
    settings = {"split": split, "worlds": count, "tasks": names, "devices": fleet.name}
    return generator.build(split, drawn, tasks, fleet), settings


@first_from(Options)
def worlds(
    options: Options,
    strategy: Annotated[list[str] | None, strategy_option("A strategy to race", "adaptive")] = None,
    split: Annotated[SplitName, typer.Option(help="Which draws.")] = SplitName.HELD_OUT,
    work: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="LEAST MOST",
            help="Also race with plans in this range, and the peers at other workloads and with PyramidFL.",
        ),
    ] = None,
    count: Count = 24,
    data: Data = None,
    text: Plays = None,
    devices: DeviceFolder = None,
) -> None:
    """Race strategies against uniform and Oort, in worlds drawn at random."""
    with simulation(options) as run:
        from cohortd_server.selection.request import check_work
        from cohortd_server.simulation.report import Report
        from cohortd_server.simulation.worlds.comparison import Comparison
        from cohortd_server.simulation.worlds.contenders import CONTROL, Contender
        from cohortd_server.simulation.worlds.race import Race
        from cohortd_server.simulation.worlds.summary import sections

        contenders = [Contender(method) for method in run.methods(strategy or ["adaptive"])]
        if work:
            check_work(work)
            contenders += [planned for each in contenders for planned in each.planned(work)]
        contenders.append(CONTROL)
        drawn, settings = _draw(split.value, count, options.seed, data, text, devices)
        advance, compared = run.task("Worlds", count), []
        for world in drawn:
            compared.append(Comparison.of(Race(world, run.live, run.saved), contenders, bool(work)))
            advance()
        run.publish(Report("Generated worlds", settings, sections(compared), compared))


@first_from(Options)
def fit(
    options: Options,
    strategy: Annotated[
        str, typer.Option(metavar="NAME[:KEY=VALUE,...]", help="The strategy to fit.")
    ] = "adaptive",
    search: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=LOW:HIGH", help="A parameter to search for; repeat for more."),
    ] = None,
    ablate: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE,...", help="A change to measure after the search; repeat for more."),
    ] = None,
    trials: Annotated[int, typer.Option(min=1, max=100_000, help="Settings to try.")] = 40,
    count: Count = 24,
    data: Data = None,
    devices: DeviceFolder = None,
) -> None:
    """Search for a strategy's parameters on the tuning worlds, and measure what each term earns."""
    if not (search or ablate):
        raise InvalidRequest("there is nothing to fit: give --search KEY=LOW:HIGH or --ablate KEY=VALUE")
    with simulation(options) as run:
        from cohortd_server.simulation.report import Report, Section, Table
        from cohortd_server.simulation.worlds import fit as fitting
        from cohortd_server.simulation.worlds.contenders import Contender
        from cohortd_server.simulation.worlds.race import TARGET, Race

        given = Contender(run.methods([strategy])[0])
        name, ranges = given.method.strategy, [fitting.Range.parse(text) for text in search or ()]
        run.methods(f"{name}:{each.name}={bound}" for each in ranges for bound in (each.low, each.high))
        changes = {text: run.methods([f"{name}:{text}"])[0].params for text in ablate or ()}
        drawn, settings = _draw("tuning", count, options.seed, data, None, devices)
        races = [Race(world, run.live, run.saved, [TARGET]) for world in drawn]
        variants, tables, best = {strategy: given}, [], {}
        if ranges:
            best = fitting.search(races, given, ranges, trials, options.seed, run.task("Trials", trials))
            variants = {"fitted": fitting.with_params(given, best)} | variants
            tables.append(Table("Fitted", ["Parameter", "Value"], [[key, f"{best[key]:g}"] for key in best]))
        variants |= {text: fitting.with_params(given, {**best, **params}) for text, params in changes.items()}
        tables.append(fitting.ablations(races, variants, run.task("Ablations", len(variants))))
        settings |= {"search": search, "trials": trials}
        run.publish(Report(f"Fit of {name}", settings, [Section("fit", "Fit", tables=tables)], best))
