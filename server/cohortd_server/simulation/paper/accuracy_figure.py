"""Figure 2: test accuracy under each method, with IID and Dirichlet data, at two servers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xxhash

from cohortd.columns import Array
from cohortd.errors import InvalidRequest
from cohortd_server.simulation import datasets
from cohortd_server.simulation.datasets import Dataset, Indices
from cohortd_server.simulation.method import Method
from cohortd_server.simulation.paper.federated import ROUNDS_BETWEEN_TESTS, TrainedRound, train
from cohortd_server.simulation.paper.methods import Arena
from cohortd_server.simulation.paper.world import World
from cohortd_server.simulation.report import Plot, Section, Series, Table, mean_series

FINAL_SHARE = 0.2
SMOOTHING = 5
"""A plotted point is the mean of this many tests."""


@dataclass(frozen=True)
class Partition:
    title: str
    divide: Callable[[Indices, int, np.random.Generator], list[Indices]]
    published: float
    """The paper's accuracy for RL-CRP on CIFAR-10, in percent."""


PARTITIONS = {
    "iid": Partition("IID", datasets.iid_partition, 67.68),
    "dirichlet": Partition("Dirichlet 0.1", partial(datasets.dirichlet_partition, min_samples=16), 61.32),
    "equal-dirichlet": Partition("Dirichlet 0.1, equal sizes", datasets.equal_dirichlet_partition, 61.32),
}


@dataclass(frozen=True)
class Setup:
    """What the paper leaves open."""

    count: int
    data_out_of_range: bool
    """Whether the clients that no server reaches hold their share of the images."""
    one_model: bool
    dropout: float


@dataclass(frozen=True)
class Scale:
    rounds: int
    seeds: range
    models: int
    """How many of the two servers have their own model trained. Both always select and contend."""


@dataclass(frozen=True)
class Run:
    """The training of one model."""

    rounds: list[TrainedRound]
    tested: Array
    """By class: the images in the test set."""
    held: Array
    """By class: the images that the model's servers can reach."""

    def percent(self, classes: Array) -> Array:
        """The accuracy at each test, on so many images of each class."""
        by_class = [round_.accuracy for round_ in self.rounds if round_.accuracy is not None]
        percent: Array = 100 * np.average(by_class, axis=1, weights=classes)
        return percent


Runs = Mapping[str, Sequence[Run]]
"""By method."""


def accuracy_figure(
    arena: Arena,
    methods: Sequence[Method],
    dataset: Dataset,
    partitions: Sequence[str],
    setup: Setup,
    scale: Scale,
) -> Section:
    if scale.rounds < ROUNDS_BETWEEN_TESTS:
        raise InvalidRequest(f"rounds is {scale.rounds}: figure 2 needs at least {ROUNDS_BETWEEN_TESTS}")
    by_round, by_time, tables, conclusions = [], [], [], []
    for partition in (PARTITIONS[name] for name in partitions):
        runs = {method.label: _runs(arena, method, dataset, partition, setup, scale) for method in methods}
        published = partition.published if dataset.name == "cifar10" else None
        by_round.append(_plot(partition.title, runs, published, by_time=False))
        by_time.append(_plot(partition.title, runs, published, by_time=True))
        tables.append(_table(partition.title, runs))
        conclusions.append(_conclusion(partition.title, runs, published))
    text = (
        f"FedAvg on {dataset.name} for {scale.rounds} rounds. Models behind each curve: "
        f"{len(runs[methods[0].label])}. A point is the mean of the last {SMOOTHING} tests. Final, lowest "
        f"and highest are over the tests in the last {FINAL_SHARE:.0%} of the rounds, and ± is half the "
        "range of the models' final accuracies. Own mix weighs each class by the images that the model's "
        "clients hold."
    )
    return Section("paper-accuracy", "Figure 2: test accuracy", text, by_round + by_time, tables, conclusions)


def _runs(
    arena: Arena, method: Method, dataset: Dataset, partition: Partition, setup: Setup, scale: Scale
) -> list[Run]:
    models = [[0, 1]] if setup.one_model else [[server] for server in range(scale.models)]
    advance = arena.task(f"{partition.title}: {method.label}", len(scale.seeds) * len(models) * scale.rounds)
    images, labels = xxhash.xxh3_64_hexdigest(dataset.train.pixels.data), dataset.train.labels
    tested, runs = np.bincount(dataset.test.labels, minlength=datasets.CLASSES), []
    for seed in scale.seeds:
        world = World(seed, count=setup.count)
        holders = world.clients if setup.data_out_of_range else world.covered
        shards = partition.divide(labels, holders, np.random.default_rng(seed))
        counts = datasets.label_counts(labels, shards)
        played = arena.play_settled(method, world, scale.rounds, counts)
        for servers in models:
            checkpoint = arena.checkpoint(
                f"accuracy-{method.strategy}", method, images, partition.title, setup, seed, servers
            )
            schedule = [[round_[server] for server in servers] for round_ in played]
            rounds = train(dataset, shards, schedule, seed, setup.dropout, checkpoint, advance)
            reached = np.flatnonzero(world.coverage[servers].any(axis=0))
            runs.append(Run(rounds, tested, counts[reached].sum(axis=0)))
    return runs


def _final(runs: Sequence[Run], own_mix: bool = False) -> Array:
    """Runs x their last tests, in percent."""
    percent = np.array([run.percent(run.held if own_mix else run.tested) for run in runs])
    return percent[:, -max(1, round(FINAL_SHARE * percent.shape[1])) :]


def _minutes(runs: Sequence[Run]) -> list[float]:
    """When each round ends, as a mean over the runs."""
    return list(np.cumsum([[round_.seconds for round_ in run.rounds] for run in runs], 1).mean(0) / 60)


def _plot(title: str, runs: Runs, published: float | None, by_time: bool) -> Plot:
    return Plot(
        f"{title}, by {'time' if by_time else 'round'}",
        "simulated minutes" if by_time else "round",
        "test accuracy (%)",
        [_curve(label, own, by_time) for label, own in runs.items()],
        levels={f"paper's RL-CRP: {published}%": published} if published else {},
        y_range=(None, published and published + 8),
    )


def _curve(label: str, runs: Sequence[Run], by_time: bool) -> Series:
    x = _minutes(runs) if by_time else range(1, len(runs[0].rounds) + 1)
    percent = np.array([run.percent(run.tested) for run in runs])
    smooth = [percent[:, : at + 1][:, -SMOOTHING:].mean(1) for at in range(percent.shape[1])]
    return mean_series(label, x[ROUNDS_BETWEEN_TESTS - 1 :: ROUNDS_BETWEEN_TESTS], np.transpose(smooth))


def _table(title: str, runs: Runs) -> Table:
    def row(own: Sequence[Run]) -> list[float]:
        final, arrivals = _final(own), [[round_.clients for round_ in run.rounds] for run in own]
        updates = np.mean([len(clients) for run in arrivals for clients in run])
        used = np.mean([len(set().union(*run)) for run in arrivals])
        accuracy = final.mean(), np.ptp(final.mean(1)) / 2, final.min(), final.max()
        return [*accuracy, _final(own, own_mix=True).mean(), float(updates), float(used), _minutes(own)[-1]]

    accuracy = "Final %", "±", "Lowest %", "Highest %", "Own mix %"
    columns = ["Method", *accuracy, "Updates a round", "Clients used", "Minutes"]
    return Table(title, columns, [[label, *row(own)] for label, own in runs.items()])


def _conclusion(title: str, runs: Runs, published: float | None) -> str:
    finals = {label: float(_final(own).mean()) for label, own in runs.items()}
    ranked = sorted(finals, key=finals.__getitem__, reverse=True)
    text = f"{title}: final accuracy is {', '.join(f'{finals[label]:.1f}% for {label}' for label in ranked)}."
    if published is None:
        return text
    passing = ", ".join(label for label in ranked if finals[label] >= published)
    return f"{text} The paper's {published}% is reached by {passing or 'none'}."
