"""Timing several things side by side."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

Trial = Callable[[], Callable[[], object]]
"""Prepares one run, untimed, and returns what to time."""

_TURNS = 5


@dataclass
class Timing:
    seconds: list[float]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.seconds)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def p99(self) -> float:
        return sorted(self.seconds)[int(0.99 * len(self.seconds))]


def once(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def side_by_side(trials: Mapping[str, Trial], seconds: float) -> dict[str, Timing]:
    """Give each trial about `seconds`, in turns, so that all meet the same noise. One run warms each up."""
    timings = {name: Timing([]) for name in trials}
    for trial in trials.values():
        trial()()
    for _ in range(_TURNS):
        for name, trial in trials.items():
            spent = 0.0
            while spent < seconds / _TURNS:
                timings[name].seconds.append(once(trial()))
                spent += timings[name].seconds[-1]
    return timings


def plain(run: Callable[[], object]) -> Trial:
    return lambda: run


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f}"


def print_table(title: str, header: list[str], rows: list[list[object]]) -> None:
    """As Markdown, for the docs."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(
            "| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row) + " |",
            flush=True,
        )
