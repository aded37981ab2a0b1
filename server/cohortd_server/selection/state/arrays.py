"""Growing and reading long arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cohortd.columns import Array

_CACHE_BYTES, _LINE_BYTES, _FEW_READS = 16 << 20, 64, 4_096
_MANY, _STRIDE = 20_000, 257


def with_room(size: int) -> int:
    """How long an array is made for `size` items."""
    return size + size // 8 + 64


def grown(values: Array, size: int, fill: Array | int = 0) -> Array:
    """`values` if it holds `size` items, else a longer copy with room to spare."""
    if size <= len(values):
        return values
    longer = np.empty((with_room(size), *values.shape[1:]), values.dtype)
    longer[: len(values)] = values
    longer[len(values) :] = fill
    return longer


def batches(values: Array, size: int) -> Iterator[Array]:
    return (values[start : start + size] for start in range(0, len(values), size))


def warm(values: Array, reads: int) -> None:
    """Call before this many scattered reads. Between rounds an array leaves the processor's cache, and if
    most of it is wanted, one pass in order brings it back much sooner than waiting for each place does."""
    if reads > _FEW_READS and values.nbytes < min(_CACHE_BYTES, _LINE_BYTES * reads):
        values.view(np.uint8).max()


def opaque(records: Array) -> Array:
    """A view in which they copy several times faster than field by field."""
    return records.view(f"V{records.itemsize}")


def copied(records: Array) -> Array:
    return opaque(records).copy().view(records.dtype)


def highest(rows: Array) -> int:
    """Of these row numbers, or 0. For a few, `max` takes several times as long."""
    return int(rows[rows.argmax()]) if len(rows) else 0


def gather(values: Array, at: Array) -> Array:
    """A place past the end reads the last."""
    warm(values, len(at))
    return values.take(at, axis=0, mode="clip")


def aligned(values: Array) -> Array:
    """A column read in place can start at any byte, which slows every pass over it."""
    return values if values.flags.aligned else values.copy()


def nth(values: Array, rank: int) -> Any:
    """The value at this place in sorted order. `np.partition` takes 20 times as long if most are equal."""
    if (
        len(values) > _MANY
        and (sample := np.sort(values[::_STRIDE]))[len(sample) // 4] == sample[-len(sample) // 4]
    ):
        usual = sample[len(sample) // 2]
        others = values[values != usual]
        ties, lower = len(values) - len(others), np.count_nonzero(others < usual)
        if lower <= rank < lower + ties:
            return usual
        values, rank = others, rank if rank < lower else rank - ties
    return np.partition(values, rank)[rank]


def sorted_distinct(values: Array) -> Array:
    """`np.unique` hashes, and for a million distinct values takes 100 times as long."""
    ordered = np.sort(values)
    return np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))
