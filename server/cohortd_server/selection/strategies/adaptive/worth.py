"""What each client's update would add to the model, and the cap on duration that adds most each second."""

import math

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool, fill_with_median
from cohortd_server.selection.state.arrays import sorted_distinct
from cohortd_server.selection.strategies.adaptive.balance import Mix
from cohortd_server.selection.strategies.adaptive.sample import TIERS, Sample

_LARGEST = 5  # times the median size: more earns nothing, so a giant or a boast cannot own the job
_PUT_OFF = 3  # a device that may leave soon can wait for a later round, so that risk counts more than once
_FIRST_VARIANCE, _FIRST_ROUNDS = 1.2, 5  # of log losses, and the rounds in which that belief halves
_BEYOND_CLASSES = 0.5  # the part of the variance that is left once classes are balanced
_SETTLED = 50  # rounds
_MANY_TURNS = 30  # later ones cost ever less, or a small fleet would end in equal turns whatever its speeds
_CAPS = np.linspace(0, 1, 16)
_DEPTH = 1.5  # how many times over the clients under a cap should be able to fill each class's places


def sizes(pool: Pool) -> Array:
    """Over the mean size."""
    held = np.maximum(fill_with_median(pool.num_samples()), 1)
    held = np.minimum(held, _LARGEST * np.partition(held, len(held) // 2)[len(held) // 2])
    relative: Array = held / held.mean()
    return relative


def work_power(sample: Sample, sizes: Array) -> float:
    """From 0 to 1: the power of size that duration grows with, as when each client trains for an epoch."""
    weights = sample.weights * ~sample.untimed
    log_sizes = np.log(sizes) - weights @ np.log(sizes) / (weights.sum() + 1e-9)
    slope = (weights * log_sizes) @ np.log(sample.seconds) / (weights @ log_sizes**2 + 1)
    return float(min(max(slope, 0), 1))


def finishing(pool: Pool) -> Array:
    """The chance of neither dropping out nor being busy with another server."""
    chance = pool.completion_rate() * pool.staying() ** _PUT_OFF
    if not pool.context.request.exclusive or pool.history("conflicts").any():
        chance = chance * (1 - pool.conflict_risk())
    return chance + 1e-6


def turns(sample: Sample) -> Array:
    """How often each client has trained. A turn that was cut short counts half.

    A newcomer starts just behind the regulars of its tier. From zero, newcomers would take every place.
    """
    pool, tiers = sample.pool, sample.tiers
    selected, level = pool.history("selected").astype(np.float32), pool.history("level")
    used = selected > 0
    regulars = np.bincount(tiers, level, TIERS) / np.maximum(np.bincount(tiers, used, TIERS), 1)
    cut_short = selected - pool.history("completed") - pool.history("failed")
    return np.where(used, level - cut_short / 2, np.maximum(regulars - 1, 0)[tiers])


def cost_of_reuse(sample: Sample, turns: Array, variance: float, mix: Mix, quorum: int) -> Array:
    """What each client's turns have taken from its log worth, for each unit of `wear`.

    A model that few clients train is as far off as those clients differ, which the `variance` of their log
    losses shows. One turn is a large part of a young job, and a small part of one with large cohorts.
    """
    pool = sample.pool
    # An untrained model is equally bad for everyone, so a young job takes its clients to differ widely.
    assumed = _FIRST_VARIANCE / (1 + min(pool.job_round, 2 * _SETTLED) / _FIRST_ROUNDS)
    variance = max(variance, assumed) if pool.context.job.typical_loss else assumed
    variance *= _BEYOND_CLASSES if len(mix.target) > 1 else 1
    each = variance / math.sqrt(quorum * min(pool.job_round, _SETTLED))
    cost: Array = each * _MANY_TURNS * np.log1p(turns / _MANY_TURNS)
    return cost


def best_cap(sample: Sample, log_worth: Array, mix: Mix, coverage: float, count: int, least: int) -> int:
    """How many of the fastest clients, `least` or more, to choose among for the most progress a second."""
    worth = np.exp(log_worth - log_worth.max()) + 1e-20
    ranks = np.rint(least * (len(sample) / least) ** _CAPS).astype(np.intp)
    ends = sorted_distinct(sample.seconds.searchsorted(sample.seconds[ranks - 1], side="right"))
    best = np.array([np.partition(worth[:end], -count)[-count:].sum() for end in ends.tolist()])
    if len(mix.target) > 1:
        supply = np.add.reduceat(worth[:, None] * mix.shares, np.append(0, ends[:-1])).cumsum(axis=0)
        best = best * np.minimum(supply / (_DEPTH * best[:, None]), mix.target).sum(axis=1) ** coverage
    return int(ends[(best / sample.seconds[ends - 1]).argmax()])
