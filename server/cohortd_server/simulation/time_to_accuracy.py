"""A short race against random sampling, in generated worlds that need no outside data."""

from collections.abc import Callable, Sequence
from statistics import geometric_mean

from cohortd import Client
from cohortd_server.simulation.method import Method
from cohortd_server.simulation.report import Plot, Section, Series, Table
from cohortd_server.simulation.worlds import generator
from cohortd_server.simulation.worlds.comparison import ACCURACY_MARGIN, Comparison, shortfalls
from cohortd_server.simulation.worlds.contenders import UNIFORM, Contender
from cohortd_server.simulation.worlds.fleet import Devices
from cohortd_server.simulation.worlds.race import TARGET, Race
from cohortd_server.simulation.worlds.tasks import Tasks

PLOTTED_WORLDS = 6


def race_uniform(
    methods: Sequence[Method], worlds: int, first: int, live: Client | None, advance: Callable[[], None]
) -> list[Comparison]:
    """In the held-out worlds of `cohortd simulate worlds`, as they come, but for those that need data."""
    tasks, compared = Tasks(), []
    drawn = generator.numbers("held-out", tasks.names, worlds, first)
    for world in generator.build("held-out", drawn, tasks, Devices.generated()):
        race = Race(world, live, targets=[TARGET])
        runs = {method.label: race.run(Contender(method)) for method in methods}
        compared.append(Comparison(world.scenario, runs, {UNIFORM.label: [race.uniform]}))
        advance()
    return compared


def time_to_accuracy(worlds: Sequence[Comparison]) -> Section:
    names = list(worlds[0].contenders)
    text = (
        "Each world is a job that trains a small network on a synthetic regression, with a fleet, data and "
        f"faults drawn at random. Accuracy is R², and the target is {TARGET:.0%} of uniform's final one. "
        "A run that misses it counts at its own length or uniform's, whichever is longer. Points gained are "
        "of final accuracy, after equal rounds. 'cohortd simulate worlds' adds images, text and Oort."
    )
    return Section(
        "time-to-accuracy",
        "Time to target accuracy",
        text,
        [_curves(world) for world in worlds[:PLOTTED_WORLDS]],
        [_table(worlds, name) for name in names],
        [_conclusion(worlds, name) for name in names],
    )


def _conclusion(worlds: Sequence[Comparison], name: str) -> str:
    ratios = [world.sooner(name, UNIFORM.label) for world in worlds]
    missed = [TARGET in world.contenders[name].missed for world in worlds]
    reached = [ratio for ratio, miss in zip(ratios, missed, strict=True) if not miss]
    later = [1 / ratio for ratio in reached if ratio < 1]
    worse = [points for world in worlds if (points := -_points_gained(world, name)) > ACCURACY_MARGIN]
    mean, jobs = geometric_mean(ratios), f"{len(worlds)} simulated training job{'s' * (len(worlds) > 1)}"
    pace = f"{max(mean, 1 / mean):.2f} times {'sooner' if mean >= 1 else 'later'}"
    parts = [
        f"Over {jobs}, {name} reached the target accuracy {pace} than random sampling (uniform) on average."
        if reached
        else f"Over {jobs}, {name} lost to random sampling (uniform).",
        f"It was sooner in {sum(ratio > 1 for ratio in reached)} of them.",
    ]
    if later:
        parts.append(f"It was later in {len(later)}, taking up to {max(later):.2f} times as long.")
    if any(missed):
        parts.append(f"In {sum(missed)} it never reached the target.")
    parts.append(
        f"After equal rounds its model was less accurate in {len(worse)}, by up to {max(worse):.1f} points."
        if worse
        else f"After equal rounds its model was never over {ACCURACY_MARGIN} points less accurate."
    )
    return " ".join(parts)


def _points_gained(world: Comparison, name: str) -> float:
    return -shortfalls(world.contenders[name], world.uniform)[0]


def _size(world: Comparison) -> str:
    return f"{world.scenario.quorum} of {world.scenario.clients:,}"


def _table(worlds: Sequence[Comparison], name: str) -> Table:
    rows: list[list[str | float]] = [
        [
            _size(world),
            *(run.charged(world.uniform) / 60 for run in (world.contenders[name], world.uniform)),
            world.sooner(name, UNIFORM.label),
            _points_gained(world, name),
        ]
        for world in worlds
    ]
    columns = ["Clients", "Minutes", "Uniform's minutes", "Times sooner", "Points gained"]
    return Table(f"{name}: time to target accuracy", columns, rows)


def _curves(world: Comparison) -> Plot:
    series = [
        Series(
            run.method,
            [seconds / 60 for seconds in run.curve.seconds],
            [100 * accuracy for accuracy in run.curve.accuracy],
        )
        for run in (world.uniform, *world.contenders.values())
    ]
    level = 100 * TARGET * world.uniform.final.accuracy
    return Plot(f"{_size(world)} clients", "simulated minutes", "R² (%)", series, levels={"target": level})
