"""Pivotal sampling: exact chances, a fixed size, and each stratum's share to within one client.

Neighbours duel. If their chances sum to under 1, one of them goes on with the sum. Otherwise one is taken,
and the other goes on with what is over. No two clients' luck is positively correlated. A systematic draw
lacks that, and so can fall in step with a metric that alternates between small strata.
"""

from collections.abc import Sequence

import numpy as np

from cohortd.columns import Array


def draw(chances: Array, codes: Array, divisors: Sequence[int], rng: np.random.Generator) -> Array:
    """Indexes, for chances with a whole sum. The sorted `codes` over each divisor are ever wider strata."""
    taken, left = [np.flatnonzero(chances >= 1)], np.flatnonzero(chances < 1)
    held = chances[left]
    for divisor in (*divisors, int(codes[-1]) + 1):
        lengths = run_lengths(codes[left] // divisor)
        while len(left) > len(lengths):
            # Each stratum is paired off from its start. The last of an odd number meets a chance of 0.
            pairs = (lengths + 1) // 2
            odd_ends = np.cumsum(lengths)[lengths % 2 == 1]
            left, held = np.insert(left, odd_ends, -1), np.insert(held, odd_ends, 0)
            first, total, luck = held[::2], held[::2] + held[1::2], rng.random(len(held) // 2)
            first_stays = luck * total <= first
            full = np.flatnonzero(total >= 1)
            first_stays[full] = luck[full] * (2 - total[full]) < 1 - first[full]
            taken.append(left[2 * full + first_stays[full]])
            total[full] -= 1
            left, held, lengths = np.where(first_stays, left[::2], left[1::2]), total, pairs
    return np.concatenate((*taken, left[held > 0.5]))  # the last has 0 or 1, but for rounding


def run_lengths(values: Array) -> Array:
    starts = np.flatnonzero(values[1:] != values[:-1]) + 1
    return np.diff(starts, prepend=0, append=len(values)) if len(values) else starts
