"""The network that looks at one client at a time. The same code runs on numpy arrays and torch tensors."""

import math
from typing import Any

import numpy as np

from cohortd.columns import Array

FEATURES, CONTEXT, HIDDEN = 5, 6, 32
LOGIT_GAIN = 20.0
"""A sharp policy needs large logits, which small weights could reach only slowly."""

_CHUNK = 1024  # clients at a time: their activations stay in cache, and BLAS starts no threads


def _shapes(outputs: int) -> list[tuple[int, int]]:
    return [
        (FEATURES, HIDDEN),
        (CONTEXT, HIDDEN),
        (1, HIDDEN),
        (HIDDEN, HIDDEN),
        (1, HIDDEN),
        (HIDDEN, outputs),
    ]


def random_weights(rng: np.random.Generator, outputs: int) -> Array:
    """As one vector. The last layer starts small, so an untrained policy is close to uniform."""
    scales = [0.4, 0.2, 0.3, HIDDEN**-0.5, 0.1, 0.003]
    parts = [rng.normal(0, scale, shape) for scale, shape in zip(scales, _shapes(outputs), strict=True)]
    return np.concatenate(parts, axis=None, dtype="<f4")


def layers(weights: Any, outputs: int) -> list[Any]:
    parts, start = [], 0
    for shape in _shapes(outputs):
        parts.append(weights[start : (start := start + math.prod(shape))].reshape(shape))
    return parts


def forward(parts: list[Any], features: Any, context: Any) -> Any:
    """From (..., clients, FEATURES) and (..., 1, CONTEXT) to (..., clients, outputs)."""
    own, pooled, bias, inner, inner_bias, last = parts
    hidden = (features @ own + (context @ pooled + bias)).clip(min=0)
    return (hidden @ inner + inner_bias).clip(min=0) @ last


def logits(weights: Array, features: Array, context: Array) -> Array:
    parts = layers(weights, 1)
    chunks = (features[at : at + _CHUNK] for at in range(0, len(features), _CHUNK))
    outputs: Array = np.concatenate([forward(parts, chunk, context[None]) for chunk in chunks], axis=None)
    outputs *= LOGIT_GAIN
    return outputs
