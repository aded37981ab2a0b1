"""`cohortd simulate` with no subcommand."""

from typing import Annotated

import typer

from cohortd_server.cli.options import Ca, ClientCert, ClientKey, Token, client_tls
from cohortd_server.cli.simulate.paper import arena_for
from cohortd_server.cli.simulate.shared import DEFAULT_OUT, Out, Seed, Service, simulation

DEFAULT_STRATEGIES = ("uniform", "fair", "conflict_aware")


def compare(
    context: typer.Context,
    strategy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:KEY=VALUE,...]",
            help="A strategy to compare; repeat for more.",
            show_default=", ".join(DEFAULT_STRATEGIES),
        ),
    ] = None,
    servers: Annotated[int, typer.Option(help="Edge servers that share the clients, up to 8.")] = 4,
    rivals: Annotated[float, typer.Option(help="Share of clients that outside rivals use, up to 0.4.")] = 0.1,
    rounds: Annotated[int, typer.Option(min=1, max=100_000, help="Rounds in each world.")] = 200,
    worlds: Annotated[int, typer.Option(min=1, max=1000, help="Worlds to average over.")] = 2,
    seed: Seed = 0,
    out: Out = DEFAULT_OUT,
    service: Service = None,
    token: Token = None,
    ca: Ca = None,
    client_cert: ClientCert = None,
    client_key: ClientKey = None,
) -> None:
    """Compare strategies among edge servers that contend for clients, and write a report with plots."""
    if context.invoked_subcommand:
        _refuse_options_before_subcommand(context)
        return
    with simulation(out, service, token, client_tls(ca, client_cert, client_key)) as run:
        from cohortd_server.simulation.paper.comparison import comparison
        from cohortd_server.simulation.paper.methods import Method
        from cohortd_server.simulation.paper.world import World
        from cohortd_server.simulation.report import Report

        methods = [Method.parse(text) for text in strategy or DEFAULT_STRATEGIES]
        played = [World(each, servers, rivals=rivals) for each in range(seed, seed + worlds)]
        section = comparison(arena_for(run, out), methods, played, rounds)
        settings = {"servers": servers, "rivals": rivals, "rounds": rounds, "worlds": worlds, "seed": seed}
        run.publish(Report("Strategies compared", settings | {"service": service or "in process"}, [section]))


def _refuse_options_before_subcommand(context: typer.Context) -> None:
    """They would be ignored, and a long run would then go to the wrong folder or service."""
    for name in context.params:
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            option = "--" + name.replace("_", "-")
            context.fail(f"{option} stands before '{context.invoked_subcommand}': give options after it")
