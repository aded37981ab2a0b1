"""Any strategies side by side in the paper's world, without leases and with them."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from cohortd_server.simulation.method import Method
from cohortd_server.simulation.paper.methods import Arena
from cohortd_server.simulation.paper.runner import summarise
from cohortd_server.simulation.paper.world import World
from cohortd_server.simulation.report import Plot, Section, Table, mean_series

COLUMNS = {
    "conflicts": "Conflicts",
    "double_booked": "Double-booked",
    "timeouts": "Timeouts",
    "seconds": "Seconds",
    "reward": "Reward",
    "jain": "Jain",
}
PLOTS = {
    "conflicts": ("Conflicts", "a round, over all servers"),
    "seconds": ("Length of a round", "seconds"),
    "jain": ("Fairness", "Jain's index"),
}
MODES = {"Without leases": False, "With leases": True}


def comparison(arena: Arena, methods: Sequence[Method], worlds: Sequence[World], rounds: int) -> Section:
    advance = arena.task("Playing rounds", len(MODES) * len(methods) * len(worlds))
    # Each holds worlds x methods x columns.
    measured = {mode: np.empty((len(worlds), len(methods), len(COLUMNS))) for mode in MODES}
    for mode, leases in MODES.items():
        for world, method in np.ndindex(len(worlds), len(methods)):
            figures = _measure(arena, methods[method], worlds[world], rounds, leases)
            measured[mode][world, method] = [figures[column] for column in COLUMNS]
            advance(1)
    labels = [method.label for method in methods]
    plots = [
        Plot(title, "", unit, [mean_series(mode, labels, measured[mode][..., at]) for mode in MODES], "bar")
        for column, (title, unit) in PLOTS.items()
        for at in [list(COLUMNS).index(column)]
    ]
    tables = [
        Table(
            mode,
            ["Strategy", *COLUMNS.values()],
            [[label, *means] for label, means in zip(labels, values.mean(0).tolist(), strict=True)],
        )
        for mode, values in measured.items()
    ]
    text = (
        "A conflict is a place lost because another server, or a rival outside the service, used the same "
        "client. Double-booked places are the part that the service's own servers caused. Figures are means "
        "for a round, and error bars span the worlds."
    )
    conflicts = {mode: values[..., 0].mean(0) for mode, values in measured.items()}
    losses = "; ".join(
        f"{label} lost {before:.1f} without leases and {after:.1f} with them"
        for label, before, after in zip(labels, *conflicts.values(), strict=True)
    )
    world = worlds[0]
    conclusion = (
        f"When edge servers picked {world.servers * world.count} of {world.covered} shared clients a round, "
        f"picks that were busy elsewhere were lost: {losses}."
    )
    if conflicts["With leases"].any():
        conclusion += " Leases do not bind the rivals outside the service, who took the rest."
    return Section("comparison", "Conflicts, speed and fairness", text, plots, tables, [conclusion])


def _measure(arena: Arena, method: Method, world: World, rounds: int, leases: bool) -> dict[str, float]:
    played = arena.play(method, world, rounds, leases=leases)
    bookings = np.concatenate(
        [np.bincount(np.concatenate([server.selected for server in round_])) for round_ in played]
    )
    return asdict(summarise(world, played)) | {"double_booked": bookings[bookings > 1].sum() / rounds}
