"""`cohortd simulate accuracy`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cohortd_server.cli.options import Ca, ClientCert, ClientKey, Token, client_tls
from cohortd_server.cli.simulate.shared import DEFAULT_OUT, Data, Out, Seed, Service, simulation


class Network(StrEnum):
    MLP = "mlp"
    CNN = "cnn"


def accuracy(
    scenario: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A scenario, such as iid or slow-classes; repeat for more.",
            show_default="all",
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:KEY=VALUE,...]",
            help="A strategy to race against uniform; repeat for more.",
            show_default="oort, a tuned oort, power_of_choice, adaptive",
        ),
    ] = None,
    rounds: Annotated[int, typer.Option(min=5, max=100_000, help="Rounds that define final accuracy.")] = 600,
    worlds: Annotated[int, typer.Option(min=1, max=1000, help="Seeds to average over.")] = 1,
    seed: Seed = 0,
    model: Annotated[Network, typer.Option(help="The CNN needs torch, and is far slower.")] = Network.MLP,
    dataset: Annotated[str, typer.Option(help="fashion-mnist or cifar10.")] = "fashion-mnist",
    data: Data = None,
    devices: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            file_okay=False,
            help="A folder of measured device data.",
            show_default="a generated fleet",
        ),
    ] = None,
    out: Out = DEFAULT_OUT,
    service: Service = None,
    token: Token = None,
    ca: Ca = None,
    client_cert: ClientCert = None,
    client_key: ClientKey = None,
) -> None:
    """Race strategies to a target accuracy: real training on 1,000 simulated phones."""
    with simulation(out, service, token, client_tls(ca, client_cert, client_key)) as run:
        from cohortd_server.selection.strategies import registry
        from cohortd_server.simulation import datasets
        from cohortd_server.simulation.accuracy.benchmark import METHODS, UNIFORM, race
        from cohortd_server.simulation.accuracy.fleet import Devices
        from cohortd_server.simulation.accuracy.scenarios import SCENARIOS, scenario_named
        from cohortd_server.simulation.accuracy.summary import Summary
        from cohortd_server.simulation.accuracy.training import build_model
        from cohortd_server.simulation.accuracy.world import World
        from cohortd_server.simulation.paper.methods import Method
        from cohortd_server.simulation.report import Report

        scenarios = [scenario_named(name) for name in dict.fromkeys(scenario or SCENARIOS)]
        methods = (
            [Method.parse(text) for text in dict.fromkeys([UNIFORM.label, *strategy])]
            if strategy
            else METHODS
        )
        if (
            not run.live
        ):  # a misspelt strategy fails before the first run; a service may have others installed
            for method in methods:
                registry.create(method.strategy, method.params)
        fleet = Devices.measured(devices) if devices else Devices.generated()
        images = datasets.load(dataset, data)
        network = build_model(model, images)
        advance = run.task("Training", len(scenarios) * worlds * len(methods))
        runs = [
            each
            for setting in scenarios
            for number in range(seed, seed + worlds)
            for each in race(
                World(setting, images.train.labels, fleet, number),
                network,
                methods,
                rounds,
                run.live,
                advance,
            )
        ]
        settings = {
            "dataset": dataset,
            "model": model.value,
            "devices": fleet.name,
            "rounds": rounds,
            "worlds": worlds,
            "seed": seed,
            "service": service or "in process",
        }
        run.publish(Report("Time to accuracy", settings, Summary(runs).sections(), runs))
