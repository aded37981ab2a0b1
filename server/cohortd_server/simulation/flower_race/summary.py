"""The race's report and its conclusion."""

from collections.abc import Sequence
from statistics import fmean, geometric_mean, median

import numpy as np

from cohortd_server.simulation.flower_race.heats import Heat
from cohortd_server.simulation.flower_race.run import Run
from cohortd_server.simulation.report import Plot, Section, Series, Table
from cohortd_server.simulation.worlds.race import TARGET

_METHOD = (
    f"The target is {TARGET:.0%} of the mean accuracy of Flower alone in the last fifth of its run. Accuracy "
    "swings from round to round, so an arm reaches the target when its mean over a tenth of the run does, "
    "and its time is the middle of that tenth. The overhead is the median of what a round takes beyond "
    "the time of its slowest device: Flower's polling, and any wait for this machine's processors."
)


def overhead_seconds(run: Run) -> float:
    """The median of what a round took beyond the slowest of the devices that it waited for."""
    slowest: dict[tuple[int, str], float] = {}
    for task in run.tasks:
        if task.round < len(run.seconds) and task.ended <= run.seconds[task.round]:
            slowest[task.round, task.kind] = max(slowest.get((task.round, task.kind), 0), task.device_seconds)
    beyond = np.diff(run.seconds)
    for (number, _), seconds in slowest.items():
        beyond[number - 1] -= seconds
    return median(beyond.tolist() or [0.0])


def _conclusion(heats: Sequence[Heat]) -> str:
    gains = [heat.times_sooner for heat in heats]
    gain, missed = geometric_mean(gains), [it for it in heats if it.seconds_to_target(it.wrapped) is None]
    if len(missed) == len(heats):
        text = "With cohortd the app did not reach the target accuracy"
    else:
        pace = f"{gain:.2f} times sooner" if gain >= 1 else f"{1 / gain:.2f} times later"
        text = f"With cohortd the app reached the target accuracy {pace} than with Flower alone"
        if len(heats) > 1:
            text += f" (the geometric mean of {len(heats)} seeds, from {min(gains):.2f} to {max(gains):.2f})"
        if missed:
            text += f". In {len(missed)} of them it never arrived, which counts as the whole run"
    wrapped = fmean(heat.final_accuracy(heat.wrapped) for heat in heats)
    alone = fmean(heat.final_accuracy(heat.alone) for heat in heats)
    return f"{text}. It ended at {wrapped:.1%}, and Flower alone at {alone:.1%}."


def section(heats: Sequence[Heat]) -> Section:
    columns = "Arm", "Seed", "To target", "Final accuracy", "Rounds", "A round", "Overhead"
    rows: list[list[str | float]] = []
    for heat in heats:
        for run in heat.alone, heat.wrapped:
            rounds, arrived = len(run.seconds) - 1, heat.seconds_to_target(run)
            rows.append(
                [
                    run.arm,
                    str(run.seed),
                    f"{arrived:.0f} s" if arrived else "never",
                    f"{heat.final_accuracy(run):.1%}",
                    str(rounds),
                    f"{run.seconds[-1] / max(rounds, 1):.1f} s",
                    f"{overhead_seconds(run):.1f} s",
                ]
            )
    title = "Accuracy against wall-clock time"
    plots, table = list(map(_plot, heats)), Table("The race", columns, rows)
    return Section("race", title, _METHOD, plots, [table], [_conclusion(heats)])


def _plot(heat: Heat) -> Plot:
    series = [
        Series(
            run.arm,
            np.repeat([*run.seconds, heat.seconds], 2)[1:-1] / 60,
            100 * np.repeat(run.accuracy, 2),
        )
        for run in (heat.alone, heat.wrapped)
    ]
    title, levels = f"Seed {heat.alone.seed}", {"target": 100 * heat.target}
    return Plot(title, "Minutes", "Test accuracy (%)", series, levels=levels)
