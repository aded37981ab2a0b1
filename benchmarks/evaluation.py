"""Cohorts for evaluation against the truth: `python -m benchmarks.evaluation`.

Each fleet has metrics that are hard to estimate on it. Coverage is that of the metric that fared worst.
"""

import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import typer
from scipy.optimize import linprog

from benchmarks.timing import ms, print_table
from cohortd import Candidates
from cohortd.columns import Array
from cohortd_server.simulation.client import SimulatedClient

Columns = dict[str, Any]


def label_counts(rng: np.random.Generator, size: int, classes: int) -> Array:
    return np.round(rng.dirichlet([0.3] * classes, size) * rng.lognormal(4, 0.7, (size, 1)))


def _lognormal(rng: np.random.Generator, size: int) -> Columns:
    return {"num_samples": np.ceil(rng.lognormal(4, 1.5, size)), "latency_seconds": rng.lognormal(2, 1, size)}


def _labelled(rng: np.random.Generator, size: int) -> Columns:
    counts = label_counts(rng, size, 10)
    return {"label_counts": counts, "num_samples": counts.sum(axis=1) + 1}


FLEETS: dict[str, tuple[str, Callable[[np.random.Generator, int], Columns]]] = {
    "equal": ("speed", lambda rng, size: {}),
    "lognormal": ("speed", _lognormal),
    "Pareto": ("speed", lambda rng, size: {"num_samples": np.ceil(10 * rng.pareto(0.8, size))}),
    "rare regions": (
        "region",
        lambda rng, size: {"region": rng.zipf(1.5, size) % 200, "num_samples": rng.integers(50, 150, size)},
    ),
    # Each site has a fast and a slow client, which a systematic draw could fall in step with.
    "pairs": (
        "region,speed",
        lambda rng, size: {"region": np.arange(size) // 2, "latency_seconds": 1 + np.arange(size) % 2},
    ),
    "labels": ("labels,size", _labelled),
}
"""The strata that each is sampled by, and its columns."""


class Trial:
    """A fleet, with metrics: coin flips, rare failures, and splits along each column."""

    def __init__(self, fleet: str, size: int, seed: int = 0) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._strata, columns = FLEETS[fleet][0], FLEETS[fleet][1](rng, size)
        rows = [*(rng.random((3, size)) < 0.5), rng.random(size) < 0.9, np.arange(size) % 2, rng.random(size)]
        for values in (values for values in columns.values() if values.ndim == 1):
            rows += [values > np.median(values), values < values.max(), np.floor(values) % 2]
        self._metrics, self._sizes = np.array(rows, float), columns.get("num_samples", np.ones(size))
        self._truth = np.average(self._metrics, axis=1, weights=self._sizes)
        self._candidates = Candidates(np.arange(size), **columns)

    def errors(self, draws: int, **params: float) -> tuple[Array, int]:
        """Of each draw's estimate of each metric; and the size of a cohort."""
        job = SimulatedClient().job(
            "test", strategy="representative", params={"strata": self._strata, **params}
        )
        cohorts = [job.select(self._candidates, seed=draw, dry_run=True) for draw in range(draws)]
        estimates = [self._metrics[:, cohort.primary] @ np.array(cohort.weights) for cohort in cohorts]
        return np.array(estimates) - self._truth, len(cohorts[0].primary)

    def simple_size(self, draws: int, error: float, confidence: float) -> int:
        """The least from which on a simple random sample, weighted by size, covers these very metrics."""
        covered = np.zeros(self._metrics.shape)
        for order in (self._rng.permutation(len(self._sizes)) for _ in range(draws)):
            sizes = self._sizes[order]
            means = np.cumsum(self._metrics[:, order] * sizes, axis=1) / np.cumsum(sizes)
            covered += abs(means - self._truth[:, None]) <= error
        return int(np.flatnonzero(covered.min(axis=0) < confidence * draws).max(initial=-1)) + 2


def oort_size(size: int, error: float, confidence: float) -> int:
    """Its testing selector's bound, which is one-sided and for clients of equal weight."""
    return min(size, math.ceil((size + 1) / (1 - 2 * size * error**2 / math.log(1 - confidence))))


def _coverage(draws: int, seed: int, error: float = 0.05, confidence: float = 0.95) -> None:
    rows: list[list[object]] = []
    for fleet in FLEETS:
        for size in (20, 100, 1_000, 10_000):
            trial = Trial(fleet, size, seed)
            errors, taken = trial.errors(draws, error=error, confidence=confidence)
            others = trial.simple_size(draws, error, confidence), oort_size(size, error, confidence)
            covered, bias = (abs(errors) <= error).mean(axis=0).min(), abs(errors.mean(axis=0)).max()
            rows.append([fleet, size, taken, f"{covered:.1%}", f"{bias:.4f}", *others])
    header = ["Fleet", "Clients", "Cohort", "Coverage", "Largest bias", "Simple random", "Oort's bound"]
    print_table(f"Error {error} at confidence {confidence}, {draws:,} draws", header, rows)


def _quotas(seed: int) -> None:
    rng = np.random.default_rng(seed)
    rows: list[list[object]] = []
    for size, classes, need in (
        (1_000, 10, 200),
        (1_000, 10, 2_000),
        (20_000, 10, 20_000),
        (5_000, 100, 200),
    ):
        counts = label_counts(rng, size, classes)
        job = SimulatedClient().job("test", strategy="class_quota", params={"samples": need})
        taken = len(job.select(Candidates(np.arange(size), label_counts=counts), seed=seed).primary)
        least = linprog(np.ones(size), -np.minimum(counts, need).T, [-need] * classes, bounds=(0, 1)).fun
        at_random = int((np.cumsum(counts, axis=0) >= need).all(axis=1).argmax()) + 1
        rows.append([size, classes, need, taken, math.ceil(least - 1e-6), at_random])
    header = ["Clients", "Classes", "Samples of each", "Cohort", "Lower bound", "In random order"]
    print_table("Clients that meet a quota", header, rows)


def _small_quotas(seed: int, cases: int = 200) -> None:
    """Against an integer program."""
    rng, over = np.random.default_rng(seed), Counter[int]()
    for _ in range(cases):
        counts = label_counts(rng, size := rng.choice([15, 30, 60]), rng.choice([2, 5, 10]))
        need = np.ceil(counts.sum(axis=0) * rng.uniform(0.05, 0.8))
        job = SimulatedClient().job("test", strategy="class_quota", params={"samples": need})
        taken = len(job.select(Candidates(np.arange(size), label_counts=counts), seed=seed).primary)
        best = linprog(np.ones(size), -counts.T, -need, bounds=(0, 1), integrality=1)
        over[taken - round(best.fun)] += 1
    print_table(
        "Quotas on 15 to 60 clients", ["Clients over the fewest", "Cases"], [*map(list, over.items())]
    )


def _times(seed: int) -> None:
    rng = np.random.default_rng(seed)
    asks: dict[str, tuple[int | None, Columns]] = {
        "uniform": (400, {}),
        "representative": (None, {}),
        "class_quota": (None, {"samples": 2_000}),
    }
    rows: list[list[object]] = []
    for size in (1_000, 1_000_000):
        columns, client = _lognormal(rng, size) | _labelled(rng, size), SimulatedClient()
        candidates = Candidates(np.arange(size), **columns)
        seconds: dict[str, list[float]] = {name: [] for name in asks}
        for name in [*asks] * 9:
            job, start = client.job(name, strategy=name, params=asks[name][1]), time.process_time()
            job.cancel(job.select(candidates, asks[name][0]))
            seconds[name].append(time.process_time() - start)
        rows.append([size, *(ms(float(np.median(each))) for each in seconds.values())])
    print_table("Median CPU ms to select and cancel, in memory", ["Candidates", *asks], rows)


def main(draws: int = 4_000, seed: int = 1) -> None:
    _times(seed)
    _quotas(seed)
    _small_quotas(seed)
    _coverage(draws, seed)


if __name__ == "__main__":
    typer.run(main)
