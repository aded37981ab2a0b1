"""The simulator's CNN as the benchmark's model. It imports torch, so import it on demand."""

from dataclasses import replace

import numpy as np

from cohortd.columns import Array
from cohortd_server.simulation.cnn import FedAvg, LocalTraining
from cohortd_server.simulation.datasets import Dataset, Images

_TEST_IMAGES = 2_000
_RATE_FACTOR = 0.25  # a scenario's learning rate is the small network's, and too high for this one


class Cnn:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = replace(
            dataset,
            test=dataset.test.take(np.arange(len(dataset.test))[:: len(dataset.test) // _TEST_IMAGES or 1]),
        )
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._server = FedAvg(self._dataset, seed)

    def train(self, rows: Array, labels: Array, samples: Array, learning_rate: float) -> Array:
        self._server.local = LocalTraining(
            rows.shape[2], epochs=1, learning_rate=_RATE_FACTOR * learning_rate
        )
        pixels = self._dataset.train.pixels
        updates = [
            replace(self._server.train(Images(pixels[own.ravel()], truth.ravel())), num_samples=int(size))
            for own, truth, size in zip(rows, labels, samples, strict=True)
        ]
        self._server.aggregate(updates)
        return np.array([update.rms_loss for update in updates])

    def evaluate(self) -> Array:
        return self._server.evaluate().by_class
