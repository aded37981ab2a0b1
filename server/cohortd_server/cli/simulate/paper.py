"""`cohortd simulate paper`."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Annotated, Any

import typer

from cohortd_server.cli.option_groups import first_from
from cohortd_server.cli.simulate.shared import Data, DatasetName, Options, simulation


class MethodName(StrEnum):
    RL_CRP = "rl-crp"
    NO_FAIRNESS = "no-fairness"
    ENSAC = "ensac"
    FEDAVG = "fedavg"
    ADAPTIVE = "adaptive"


class PartitionName(StrEnum):
    IID = "iid"
    DIRICHLET = "dirichlet"
    EQUAL_DIRICHLET = "equal-dirichlet"


class Holders(StrEnum):
    COVERED = "covered"
    ALL = "all"


def _figure_2(purpose: str, **settings: Any) -> Any:
    return typer.Option(help=purpose, rich_help_panel="Figure 2: what the paper leaves open", **settings)


@dataclass(frozen=True)
class Size:
    rounds: int
    worlds: int


SCALED = {2: Size(100, 1), 3: Size(600, 1), 4: Size(200, 3)}
FULL = {2: Size(500, 3), 3: Size(3000, 5), 4: Size(1000, 5)}


@first_from(Options)
def paper(
    options: Options,
    figure: Annotated[
        list[int] | None,
        typer.Option(
            min=2,
            max=4,
            help="2 (accuracy), 3 (reward) or 4 (conflicts); repeat for more.",
            show_default="3 and 4, and 2 if a dataset is given",
        ),
    ] = None,
    method: Annotated[
        list[MethodName] | None,
        typer.Option(help="Repeat for more.", show_default="the paper's four, and adaptive in figure 2"),
    ] = None,
    dataset: Annotated[DatasetName | None, typer.Option(help="For figure 2.", show_default="cifar10")] = None,
    data: Data = None,
    full: Annotated[bool, typer.Option("--full", help="Full size: more rounds, worlds and models.")] = False,
    rounds: Annotated[int | None, typer.Option(min=1, max=100_000, help="Overrides each figure's.")] = None,
    worlds: Annotated[int | None, typer.Option(min=1, max=1000, help="Overrides each figure's.")] = None,
    partition: Annotated[
        list[PartitionName] | None,
        _figure_2("How the images are divided; repeat for more.", show_default="iid and dirichlet"),
    ] = None,
    holders: Annotated[
        Holders, _figure_2("Who holds the images: the 40 clients in range, or all 50.")
    ] = Holders.COVERED,
    count: Annotated[int, _figure_2("Clients that a server selects in a round.", min=1, max=40)] = 5,
    one_model: Annotated[
        bool, _figure_2("Whether both servers' updates go into one model, or each server has its own.")
    ] = False,
    dropout: Annotated[float, _figure_2("Dropout before the CNN's last layer.", min=0, max=0.9)] = 0.5,
) -> None:
    """Reproduce figures 2, 3 and 4 of the RL-CRP paper. Run it again with the same --out to resume."""
    figures = sorted(set(figure or ([2, 3, 4] if dataset or data else [3, 4])))
    with simulation(options) as run:
        from cohortd_server.simulation import datasets
        from cohortd_server.simulation.paper.conflict_figure import conflict_figure
        from cohortd_server.simulation.paper.methods import METHODS
        from cohortd_server.simulation.paper.reward_figure import reward_figure
        from cohortd_server.simulation.report import Report

        arena = run.arena()
        sections = []
        settings: dict[str, float] = {}
        for number in figures:
            usual = [name for name in MethodName if number == 2 or name is not MethodName.ADAPTIVE]
            methods = [METHODS[name] for name in MethodName if name in (method or usual)]
            size = (FULL if full else SCALED)[number]
            size = Size(rounds or size.rounds, worlds or size.worlds)
            seeds = options.seeds(size.worlds)
            settings |= {f"figure {number}: rounds": size.rounds, f"figure {number}: worlds": size.worlds}
            if number == 2:
                from cohortd_server.simulation.paper.accuracy_figure import Scale, Setup, accuracy_figure

                images = datasets.load(dataset or DatasetName.CIFAR10, data)
                scale = Scale(size.rounds, seeds, models=2 if full else 1)
                setup = Setup(count, holders is Holders.ALL, one_model, dropout)
                partitions = list(dict.fromkeys(partition or (PartitionName.IID, PartitionName.DIRICHLET)))
                settings |= {
                    f"figure 2: {name.replace('_', ' ')}": value for name, value in asdict(setup).items()
                }
                sections.append(accuracy_figure(arena, methods, images, partitions, setup, scale))
            elif number == 3:
                sections.append(reward_figure(arena, methods, seeds, size.rounds))
            else:
                sections.append(
                    conflict_figure(arena, methods, range(2, 9, 1 if full else 2), seeds, size.rounds)
                )
        run.publish(Report("The RL-CRP paper's experiments", settings, sections))
