"""What both arms of a race share: the nodes' handwritten digits, and their devices' time in each round."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from cohortd.columns import Array
from cohortd_server.simulation.datasets import dirichlet_partition
from cohortd_server.simulation.flower_race.app.classifier.task import BATCH
from cohortd_server.simulation.worlds.fleet import Devices, Fleet

MEAN_IMAGES = 60
DIRICHLET_ALPHA = 0.5
MODEL_MEGABYTES = 1.0
START_SECONDS = 1.5
"""What a ClientApp's process needs to import Flower. The race forks it instead, and sleeps that long."""
_ROUNDS = 1_000  # after which the durations repeat


@dataclass(frozen=True, kw_only=True)
class Course:
    devices: Devices
    nodes: int
    fraction_train: float
    fraction_evaluate: float
    slowdown: float
    """Multiplies the devices' times."""

    def lay_out(self, seed: int, folder: Path) -> None:
        """Writes `test.npz`, and for each node a file that is named for its number."""
        pixels, labels = load_digits(return_X_y=True)
        rng, tested = np.random.default_rng(seed), np.arange(len(labels)) % 3 == 0

        def save(name: object, rows: Array, **seconds: Array) -> None:
            arrays = {"images": pixels[rows] / pixels.max(), "labels": labels[rows], **seconds}
            np.savez(folder / f"{name}.npz", **arrays)

        save("test", tested)
        dealt = np.resize(rng.permutation(np.flatnonzero(~tested)), self.nodes * MEAN_IMAGES)
        fleet = Fleet(self.devices, self.nodes, MODEL_MEGABYTES, rng)
        shards = dirichlet_partition(labels[dealt], self.nodes, rng, DIRICHLET_ALPHA, min_samples=BATCH)
        for node, rows in enumerate(shards):
            transfer, compute = fleet.draw_seconds(np.full(_ROUNDS, node), np.array(len(rows)), rng)
            save(  # evaluation needs no upload and no backward pass
                node,
                dealt[rows],
                train_seconds=START_SECONDS + self.slowdown * (transfer + compute),
                evaluate_seconds=START_SECONDS + self.slowdown * (transfer / 2 + compute / 3),
            )
