"""The model and its data."""

from typing import Any

import numpy as np
from flwr.app import ArrayRecord
from numpy.typing import NDArray
from sklearn.neural_network import MLPClassifier

Data = tuple[NDArray[Any], NDArray[Any]]

CLASSES = np.arange(10)
BATCH, LEARNING_RATE = 10, 0.4


def load(path: object) -> Data:
    with np.load(str(path)) as file:
        return file["images"], file["labels"]


def new_model(data: Data, arrays: ArrayRecord | None = None, seed: int | None = None) -> MLPClassifier:
    """With these weights, or with random ones."""
    model = MLPClassifier(
        [64], solver="sgd", batch_size=BATCH, learning_rate_init=LEARNING_RATE, momentum=0, random_state=seed
    )
    model.partial_fit(np.zeros_like(data[0][:BATCH]), CLASSES, classes=CLASSES)  # which makes its layers
    if arrays:
        for layer, values in zip(model.coefs_ + model.intercepts_, arrays.to_numpy_ndarrays(), strict=True):
            layer[:] = values
    return model


def weights(model: MLPClassifier) -> ArrayRecord:
    return ArrayRecord(model.coefs_ + model.intercepts_)
