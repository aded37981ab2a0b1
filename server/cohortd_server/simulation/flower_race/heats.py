"""A heat is one seed's two runs. They go side by side, so that other work on the machine slows both alike."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cohortd.columns import Array
from cohortd.errors import InvalidRequest
from cohortd_server.simulation.flower_race.course import Course
from cohortd_server.simulation.flower_race.run import ALONE, ARMS, Run, Running, free_ports
from cohortd_server.simulation.worlds.race import TARGET

_STEPS = 1_000  # of a run, at which accuracy is read
_SMOOTHING = _STEPS // 10
_FINAL = _STEPS // 5


@dataclass(frozen=True)
class Heat:
    alone: Run
    wrapped: Run
    seconds: float

    def __post_init__(self) -> None:
        if len(self.alone.seconds) < 2 or self.alone.seconds[1] >= self.seconds * (1 - _FINAL / _STEPS):
            raise InvalidRequest(
                f"{ALONE} had trained no model by the last fifth of its run, so there is no target: "
                "give more --minutes or a lower --slowdown"
            )

    @property
    def target(self) -> float:
        return TARGET * self.final_accuracy(self.alone)

    def final_accuracy(self, run: Run) -> float:
        return float(self._accuracy(run)[-_FINAL:].mean())

    def seconds_to_target(self, run: Run) -> float | None:
        means = np.convolve(self._accuracy(run), np.full(_SMOOTHING, 1 / _SMOOTHING), "valid")
        reached = np.flatnonzero(means >= self.target)
        return float(reached[0] + _SMOOTHING / 2) * self.seconds / _STEPS if len(reached) else None

    @property
    def times_sooner(self) -> float:
        """A run that never arrives counts at its whole length."""
        alone, wrapped = (self.seconds_to_target(run) or self.seconds for run in (self.alone, self.wrapped))
        return alone / wrapped

    def _accuracy(self, run: Run) -> Array:
        """Of the model that the server held at each step."""
        moments = (np.arange(_STEPS) + 0.5) * self.seconds / _STEPS
        return np.array(run.accuracy)[np.searchsorted(run.seconds, moments, "right") - 1]


def run_heats(
    course: Course, seeds: Sequence[int], seconds: float, folder: Path, advance: Callable[[float], None]
) -> list[Heat]:
    """All at once, for `seconds` each. `advance` is told how many more of those have passed."""
    ports, running, shown = free_ports(), [], 0.0
    with ExitStack() as stack:
        for seed in seeds:
            (data := folder / f"seed-{seed}").mkdir()
            course.lay_out(seed, data)
            for number, arm in enumerate(ARMS):
                started = Running(course, arm, seed, data, data / f"arm-{number}", ports)
                running.append(stack.enter_context(closing(started)))
        while shown < seconds:
            time.sleep(0.5)
            elapsed = min(seconds, *(it.elapsed() for it in running))
            advance(elapsed - shown)
            shown = elapsed
        runs = [it.result(seconds) for it in running]
    return [Heat(alone, wrapped, seconds) for alone, wrapped in zip(runs[::2], runs[1::2], strict=True)]
