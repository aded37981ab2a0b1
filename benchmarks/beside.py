"""Each kind of thing that `python -m benchmarks` times, in an earlier release and in this one by turns."""

from enum import StrEnum
from typing import Annotated

import numpy as np
import typer

from benchmarks.timing import ms, print_table
from benchmarks.trees import Earlier, Tree, trees

# Each group's turns, and the seconds of one turn. A turn is at least one run.
_GROUPS = {
    "rounds": (12, 0.15),
    "strategies": (8, 0.05),
    "inputs": (8, 0.1),
    "million": (6, 0.3),
    "calls": (8, 0.03),
    "adapters": (8, 0.1),
    "commands": (4, 0),
    "load": (4, 0),
}
Group = StrEnum("Group", list(_GROUPS))


def _compare(both: list[Tree], name: str, turns: int, seconds: float) -> list[str]:
    """Who goes first alternates, and the first turn warms up."""
    found = np.empty((turns + 1, 2, 2))
    for turn in range(turns + 1):
        for side in (turn % 2, 1 - turn % 2):
            found[turn, side] = both[side].run("turn", name, seconds)
    (before, cpu_before), (now, cpu_now) = found[1:].mean(axis=0)
    typical = np.median(found[1:, 1, 0] / found[1:, 0, 0])
    changes = now / before, typical, cpu_now / cpu_before
    return [name, ms(before), ms(now), *(f"{change - 1:+.0%}" for change in changes)]


def main(
    earlier: Earlier,
    groups: Annotated[list[Group] | None, typer.Argument(help="Default: all.")] = None,
    only: Annotated[str, typer.Option(help="Leave out the rows whose name lacks this text.")] = "",
    longer: Annotated[int, typer.Option(help="Multiplies the number of turns.")] = 1,
) -> None:
    """Mean ms of each, and the change in that, in the median turn, and in the CPU time of all processes."""
    header = ["", "Earlier", "Now", "Change", "Median turn", "CPU"]
    for group in groups or _GROUPS:
        with trees(earlier, "beside_worker.py") as both:  # afresh, so that no group inherits another's memory
            for tree in both:
                tree.start("prepare", group)
            names, known = (tree.result() for tree in both)
            turns, seconds = _GROUPS[group]
            wanted = [name for name in names if name in known and only in name]
            print_table(group, header, [_compare(both, name, longer * turns, seconds) for name in wanted])


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()
