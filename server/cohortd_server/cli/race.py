"""`cohortd race`."""

import os
import signal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from cohortd.errors import InvalidRequest, Unsupported
from cohortd_server.cli.simulate.shared import DeviceFolder, Options, simulation

_MOST_NODES = 400


def race(
    seeds: Annotated[
        int, typer.Option(min=1, max=20, help="Races to run, each with other data and devices.")
    ] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The first race's seed.")] = 0,
    together: Annotated[int, typer.Option(min=1, help="Races to run at the same time.")] = 1,
    minutes: Annotated[float, typer.Option(min=0.1, max=600, help="How long each race trains.")] = 10,
    nodes: Annotated[int, typer.Option(min=2, max=100, help="SuperNodes for each arm.")] = 20,
    fraction_train: Annotated[float, typer.Option(min=0.01, max=1, help="FedAvg's setting.")] = 0.25,
    fraction_evaluate: Annotated[
        float, typer.Option(min=0, max=1, help="FedAvg's setting. The server tests the model in any case.")
    ] = 0,
    slowdown: Annotated[float, typer.Option(min=0, max=100, help="Multiplies the devices' times.")] = 1,
    devices: DeviceFolder = None,
    out: Annotated[
        Path, typer.Option(file_okay=False, help="Folder for report.html, report.json and race.png.")
    ] = Path("cohortd-race"),
) -> None:
    """Train a Flower app on real SuperNodes at phones' speeds, with and without cohortd, and compare."""
    if not hasattr(os, "fork"):
        raise Unsupported("the race forks its SuperNodes: run it on Linux, macOS or WSL")
    if not all(number >= 0 for number in (minutes, fraction_train, fraction_evaluate, slowdown)):
        raise InvalidRequest("nan is not a number that the race can use")
    if (running := 2 * nodes * min(together, seeds)) > _MOST_NODES:
        raise InvalidRequest(
            f"{running} SuperNodes would run at once: lower --together, for {_MOST_NODES} at most"
        )
    from cohortd_server.simulation.extras import needs_extra

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the temporary folder goes too
    with TemporaryDirectory(prefix="cohortd-race-") as scratch:
        os.environ.setdefault("MPLCONFIGDIR", scratch)  # else it keeps a list of fonts in the user's home
        with needs_extra("race"):
            import flwr  # noqa: F401

            from cohortd_server.simulation import plots  # noqa: F401
            from cohortd_server.simulation.flower_race import summary
            from cohortd_server.simulation.flower_race.course import Course
            from cohortd_server.simulation.flower_race.heats import run_heats
            from cohortd_server.simulation.report import Report
            from cohortd_server.simulation.worlds.fleet import Devices

        course = Course(
            devices=Devices.measured(devices) if devices else Devices.generated(),
            nodes=nodes,
            fraction_train=fraction_train,
            fraction_evaluate=fraction_evaluate,
            slowdown=slowdown,
        )
        options, seconds, heats = Options(seed=seed, out=out), 60 * minutes, []
        with simulation(options) as shown:
            for first in range(0, seeds, together):
                batch = options.seeds(seeds)[first : first + together]
                advance = shown.task(f"Seed {', '.join(map(str, batch))}", round(seconds))
                heats += run_heats(course, batch, seconds, Path(scratch), advance)
            settings = vars(course) | {"devices": course.devices.name}
            settings |= {"minutes": minutes, "seeds": seeds}
            shown.publish(
                Report("Flower with and without cohortd", settings, [summary.section(heats)], heats)
            )
