"""Comparisons over many worlds, as tables and a plot."""

from collections.abc import Callable, Sequence
from statistics import geometric_mean

import numpy as np

from cohortd_server.simulation.report import Plot, Section, Series, Table
from cohortd_server.simulation.worlds.comparison import (
    ACCURACY_MARGIN,
    BEST_PEER,
    SLOWEST_MARGIN,
    Comparison,
    shortfalls,
)
from cohortd_server.simulation.worlds.contenders import CONTROL, UNIFORM
from cohortd_server.simulation.worlds.generator import FAMILIES
from cohortd_server.simulation.worlds.race import TARGET, TARGETS

Worlds = Sequence[Comparison]
Cells = list[str | float]


def sections(worlds: Worlds) -> list[Section]:
    names = [name for name in worlds[0].contenders if name != CONTROL.label]
    baselines = list(worlds[0].baselines)
    ranked = [
        Series(name, range(1, len(worlds) + 1), sorted(each.sooner(name, UNIFORM.label) for each in worlds))
        for name in dict.fromkeys((*names, *baselines[1:]))
    ]
    plot = Plot("Speed to target", "Worlds, worst first", "Times sooner than uniform", ranked, log_y=True)
    return [
        Section(
            "worlds-speed",
            "Time to target accuracy",
            f"The target is {TARGET:.0%} of the final accuracy of uniform. Means are geometric. A run that "
            "misses the target counts at its own length or uniform's whole run, whichever is longer.",
            plots=[plot],
            tables=[table(worlds, name) for name in names for table in (_overall, _by_family, _by_target)],
        ),
        Section(
            "worlds-safety",
            "Safety",
            "After equal rounds, in points above uniform. The last columns count the worlds that end over "
            f"{ACCURACY_MARGIN} points below it, over {SLOWEST_MARGIN:g} below it on the slowest third, "
            "or reach the target later. A second run of uniform shows how often chance alone does that.",
            tables=[_safety(worlds, name) for name in worlds[0].contenders],
        ),
        Section("worlds-each", "The worlds", tables=[_each(worlds, [*names, BEST_PEER])]),
    ]


def _means(worlds: Worlds, name: str, target: float = TARGET) -> Cells:
    return [
        geometric_mean(each.sooner(name, than, target) for each in worlds) for than in worlds[0].baselines
    ]


def _families(worlds: Worlds, cells: Callable[[Worlds], Cells]) -> list[Cells]:
    members = {family: [each for each in worlds if has(each.scenario)] for family, has in FAMILIES.items()}
    return [
        [family, str(len(own)), *cells(own)] for family, own in ({"All": worlds} | members).items() if own
    ]


def _overall(worlds: Worlds, name: str) -> Table:
    def misses(of: str) -> int:
        return sum(TARGET in each.best(of).missed for each in worlds)

    rows: list[Cells] = []
    for than in worlds[0].baselines:
        ratios = [each.sooner(name, than) for each in worlds]
        spread = np.quantile(ratios, (0.5, 0, 1)).tolist()
        rows.append(
            [than, geometric_mean(ratios), *spread, str(sum(r < 1 for r in ratios)), str(misses(than))]
        )
    title = f"{name}: times sooner in {len(worlds)} worlds, of which it misses the target in {misses(name)}"
    return Table(title, ["Than", "Mean", "Median", "Least", "Most", "Worlds lost", "Peer's misses"], rows)


def _by_family(worlds: Worlds, name: str) -> Table:
    rows = _families(worlds, lambda own: _means(own, name))
    return Table(f"{name}: times sooner, by family", ["Family", "Worlds", *worlds[0].baselines], rows)


def _by_target(worlds: Worlds, name: str) -> Table:
    rows = [[f"{target:.0%}", *_means(worlds, name, target)] for target in TARGETS]
    return Table(f"{name}: times sooner, by target", ["Target", *worlds[0].baselines], rows)


def _safety(worlds: Worlds, name: str) -> Table:
    def cells(own: Worlds) -> Cells:
        below = np.array([shortfalls(each.contenders[name], each.uniform) for each in own])
        late = sum(each.sooner(name, UNIFORM.label) < 1 for each in own)
        crossed = *(below > (ACCURACY_MARGIN, SLOWEST_MARGIN)).sum(axis=0), late
        return [*(-below.mean(axis=0)).tolist(), *map(str, crossed)]

    columns = ["Family", "Worlds", "Accuracy", "Slowest third", "Worse", "Worse on slowest", "Later"]
    return Table(f"{name}: beside uniform", columns, _families(worlds, cells))


def _each(worlds: Worlds, names: Sequence[str]) -> Table:
    def row(world: Comparison) -> Cells:
        scenario = world.scenario
        size = f"{scenario.quorum} of {scenario.clients:,}"
        ratios = (world.sooner(name, UNIFORM.label) for name in names)
        return [scenario.name, scenario.task, size, scenario.aggregation, *ratios]

    columns = ["World", "Task", "Clients", "Aggregation", *names]
    return Table("Times sooner than uniform", columns, [row(world) for world in worlds])
