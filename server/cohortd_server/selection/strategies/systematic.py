"""Systematic sampling, whose inclusion probabilities are exactly the ones asked for."""

import numpy as np

from cohortd.columns import Array


def capped_probabilities(weights: Array, count: int) -> Array:
    """Probabilities that sum to `count`, in proportion to the positive `weights` but none above 1."""
    weights = weights.astype(np.float64)
    split = len(weights) - count
    parted = np.partition(weights, split)
    scale = capped_scale(np.sort(parted[split:]), parted[:split].sum())
    probabilities: Array = np.minimum(weights * scale, 1)
    return probabilities


def capped_scale(heaviest: Array, rest: float) -> float:
    """Probability over weight, from the heaviest weights, one a place and rising, and the sum of the rest."""
    # Making the i heaviest certain leaves count - i places for the rest. Take the least i that then fits.
    scales = np.arange(1, len(heaviest) + 1) / (rest + np.cumsum(heaviest))
    fits = np.flatnonzero(scales * heaviest <= 1)
    return float(scales[fits[-1] if len(fits) else 0])


def draw(probabilities: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` distinct indexes: lay the probabilities end to end, and mark one point in every unit."""
    certain = np.flatnonzero(probabilities >= 1 - 1e-9)  # taken apart, so rounding cannot mark one twice
    lengths = probabilities.copy()
    lengths[certain] = 0
    ends, places = np.cumsum(lengths), count - len(certain)
    marks = (np.arange(places) + rng.random()) * (ends[-1] / max(places, 1))
    return np.concatenate((certain, np.searchsorted(ends[:-1], marks, side="right")))
