"""`cohortd simulate` with no subcommand."""

from typing import Annotated

import typer

from cohortd_server.cli.option_groups import first_from
from cohortd_server.cli.simulate.shared import Options, simulation, strategy_option

DEFAULT_STRATEGIES = ("uniform", "adaptive")


@first_from(Options)
def compare(
    options: Options,
    context: typer.Context,
    strategy: Annotated[
        list[str] | None, strategy_option("A strategy to compare", ", ".join(DEFAULT_STRATEGIES))
    ] = None,
    training_worlds: Annotated[
        int, typer.Option(min=0, max=1000, help="Training jobs in which to race against uniform.")
    ] = 6,
    servers: Annotated[int, typer.Option(help="Edge servers that share the clients, up to 8.")] = 4,
    rivals: Annotated[float, typer.Option(help="Share of clients that outside rivals use, up to 0.4.")] = 0.1,
    rounds: Annotated[int, typer.Option(min=1, max=100_000, help="Rounds that the edge servers play.")] = 100,
    worlds: Annotated[int, typer.Option(min=1, max=1000, help="Layouts of the edge servers to average.")] = 1,
) -> None:
    """Compare strategies with random sampling, and write a report that opens with the conclusion.

    They race to a target accuracy, and then play edge servers that contend for clients. It needs no data.
    """
    if context.invoked_subcommand:
        _refuse_options_before_subcommand(context)
        return
    with simulation(options) as run:
        from cohortd_server.simulation.paper.comparison import comparison
        from cohortd_server.simulation.paper.world import World
        from cohortd_server.simulation.report import Report
        from cohortd_server.simulation.time_to_accuracy import race_uniform, time_to_accuracy

        layouts = [World(seed, servers, rivals=rivals) for seed in options.seeds(worlds)]
        methods = run.methods(strategy or DEFAULT_STRATEGIES)
        sections = [comparison(run.arena(), methods, layouts, rounds)]
        racing = [method for method in methods if method.strategy != "uniform"]
        if racing and training_worlds:
            advance = run.task("Training", training_worlds)
            raced = race_uniform(racing, training_worlds, options.seed, run.live, advance)
            sections.insert(0, time_to_accuracy(raced))
        settings = {"servers": servers, "rivals": rivals, "rounds": rounds, "worlds": worlds}
        run.publish(Report("Strategies compared", {"training worlds": training_worlds, **settings}, sections))


def _refuse_options_before_subcommand(context: typer.Context) -> None:
    """They would be ignored, and a long run would then go to the wrong folder or service."""
    for name in context.params:
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            option = "--" + name.replace("_", "-")
            context.fail(f"{option} stands before '{context.invoked_subcommand}': give options after it")
