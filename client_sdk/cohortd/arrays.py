"""The forms that a column can come in, and its values as numpy's, without importing any other library."""

import datetime
import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self

import numpy as np

Array = np.ndarray[Any, Any]

BATCH = 8_192
"""So many Python values stay in cache from one pass over them to the next."""

_BLANK_BITS = np.uint32(0x7FC0_0001)
BLANK = float(_BLANK_BITS.view(np.float32))
"""The NaN for a value that was left out. Any other NaN was computed, as by a model that diverged."""

_FLOATS = (float, np.floating)
_MISSING_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
_SECOND = np.timedelta64(1, "s")
PLAIN_TYPES = frozenset({list, tuple, np.ndarray, float, int, bool, str, type(None)})
"""The usual types of a column, which need no look at what library they come from."""

_SERIES = {
    "pandas": {"Series", "Index", "ExtensionArray"},
    "polars": {"Series"},
    "pyarrow": {"Array", "ChunkedArray"},
}


class Coded:
    """A column as its distinct values, and for each row the position of its own, or -1 for a null."""

    def __init__(self, values: list[Any], codes: Array) -> None:
        self.values, self.codes = [*values, None], codes.astype(np.intp)

    @classmethod
    def of(cls, array: Array) -> Self:
        """From numbers, which may be masked."""
        values, codes = np.unique(np.asarray(array), return_inverse=True)
        return cls(list(values), np.where(getattr(array, "mask", False), -1, codes))

    def used(self) -> list[Any]:
        """The values, with one that a row has in place of each that none has, which may be invalid."""
        used = np.zeros(len(self.values), bool)
        used[self.codes] = True
        return [
            it if kept else self.values[self.codes[0]] for it, kept in zip(self.values, used, strict=True)
        ]

    def decoded(self) -> Array:
        return np.fromiter(self.values, object, len(self.values)).take(self.codes)

    def __len__(self) -> int:
        return len(self.codes)


class Joined:
    """UTF-8 texts that each end with a zero byte. A null is empty."""

    def __init__(self, data: bytes, size: int, first_null: int | None) -> None:
        self.data, self._size, self.first_null = data, size, first_null

    @classmethod
    def of(cls, separated: Any, size: int, first_null: int | None) -> Self | None:
        """From texts with a zero byte between them. None if a text holds one too."""
        data = b"".join((separated, b"\0"))
        zeros = len(data) - np.count_nonzero(np.frombuffer(data, np.uint8))
        return cls(data, size, first_null) if zeros == size else None

    def __len__(self) -> int:
        return self._size


Values = Sequence[Any] | Array | Coded | Joined
"""Numbers and booleans with nulls are a masked array. Lists of numbers may be a matrix."""


def series_library(value: object) -> str | None:
    """Which of pandas, polars and pyarrow this is a column of."""
    return _library(type(value))  # type: ignore[arg-type]


@lru_cache(256)
def _library(kind: type) -> str | None:
    bases = ((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
    return next((library for library, name in bases if name in _SERIES.get(library, ())), None)


def is_frame(value: object) -> bool:
    kind = type(value)
    return kind not in PLAIN_TYPES and (hasattr(kind, "columns") or hasattr(kind, "read_next_batch"))


def is_missing(value: Any) -> bool:
    return math.isnan(value) if isinstance(value, _FLOATS) else type(value).__name__ in _MISSING_TYPES


def is_computed_nan(values: Array) -> Array:
    """For float32 values."""
    computed: Array = np.isnan(values) & (values.view(np.uint32) != _BLANK_BITS)
    return computed


def to_numpy(values: Any) -> Array:
    if type(values) is np.ndarray:
        return values
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "fm":
            return np.ma.filled(values, BLANK if values.dtype.kind == "f" else np.timedelta64("NaT", "s"))
        return np.array(values.tolist(), object) if np.any(values.mask) else np.asarray(values)
    if hasattr(type(values), "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # numpy has no bfloat16
            values = values.float()
    return np.asarray(values)


def to_scalar(value: Any) -> Any:
    """The content of an Arrow scalar, or of an array or tensor without dimensions. Else `value` itself."""
    if hasattr(value, "as_py"):
        return value.as_py()
    return to_numpy(value)[()] if hasattr(value, "__array__") else value


def to_floats(values: Sequence[Any] | Array, *, seconds: bool = False, blanks: bool = False) -> Array:
    """As float32. Time spans are converted if the column holds `seconds`, and raise `TypeError` if not.

    With `blanks`, None is sure to become `BLANK`, and not just some NaN.
    """
    if isinstance(values, np.ndarray):
        if type(values) is not np.ndarray:
            masked = values.dtype.kind in "biuf" and hasattr(values, "mask")
            values = np.ma.filled(values.astype("<f4"), BLANK) if masked else to_numpy(values)
        if values.dtype.kind == "m" and seconds:
            values = _in_seconds(values)
        elif values.dtype.kind in "mMc":
            raise TypeError(_mismatch(values.dtype, seconds))
        if values.dtype != object or values.ndim != 1:
            return np.ascontiguousarray(values, dtype="<f4")
        if not (seconds or blanks):
            with suppress(TypeError, ValueError, RuntimeError):
                return values.astype("<f4")
        values = values.tolist()
    floats = np.empty(len(values), "<f4")
    for start in range(0, len(values), BATCH):
        floats[start : start + BATCH] = _batch(values[start : start + BATCH], seconds, blanks)
    return floats


def _batch(values: Sequence[Any], seconds: bool, blanks: bool) -> Array | list[float]:
    """At once if they are plain numbers and None. Otherwise one by one."""
    first = next((value for value in values if value is not None), 0.0)
    if isinstance(first, int | float | np.number | np.bool_) and not isinstance(first, np.timedelta64):
        with suppress(TypeError, ValueError, RuntimeError, struct.error):
            if seconds:  # numpy would take a time span further on for its count of ticks; `sum` raises
                if isinstance(first, np.floating) and (alike := np.array(values)).dtype.kind == "f":
                    return alike  # numpy's own floats are slow to add up
                try:
                    sum(values, 0.0)
                    return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))  # makes up for `sum`
                except TypeError:
                    sum(filter(None, values), 0.0)
            floats = np.fromiter(values, "<f4", len(values))
            if blanks:
                floats[[at for at in np.isnan(floats).nonzero()[0].tolist() if values[at] is None]] = BLANK
            return floats
    return [_number(value, seconds) for value in values]


def _number(value: Any, seconds: bool) -> float:
    value = to_scalar(value)
    if type(value).__name__ in _MISSING_TYPES:
        return BLANK
    if seconds and isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if seconds and isinstance(value, np.timedelta64):
        return float(_in_seconds(value))
    if isinstance(value, datetime.timedelta | datetime.date | datetime.time | np.timedelta64 | np.datetime64):
        raise TypeError(_mismatch(value, seconds))
    return float(value.item() if isinstance(value, np.ndarray) else value)


def _in_seconds(spans: Any) -> Array:
    if np.datetime_data(spans.dtype)[0] in ("generic", "M", "Y") and not np.isnat(spans).all():
        raise TypeError(f"{spans.dtype} has no fixed length in seconds")
    return np.where(np.isnat(spans), BLANK, spans / _SECOND)


def _mismatch(found: object, seconds: bool) -> str:
    return f"{found} is not a " + ("duration; subtract the start from the end" if seconds else "number")
