"""The columns that a caller can send, and how Python values become the arrays that travel."""

import array
import difflib
import enum
import io
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, repeat
from typing import Any, Literal

import numpy as np

from cohortd.arrays import BATCH, Coded, Joined, Values, is_missing, series_library, to_floats, to_scalar
from cohortd.arrays import Array as Array
from cohortd.arrays import is_computed_nan as is_computed_nan
from cohortd.errors import InvalidRequest

ClientId = int | str

Names = Array | bytes
"""Ids or labels: a uint64 array, or UTF-8 texts that each end with a zero byte."""


class Flag(enum.IntEnum):
    UNKNOWN = 0
    NO = 1
    YES = 2


class Network(enum.IntEnum):
    UNKNOWN = 0
    WIFI = 1
    ETHERNET = 2
    CELLULAR = 3
    OTHER = 4


class Outcome(enum.IntEnum):
    COMPLETED = 1
    FAILED = 2
    TIMED_OUT = 3
    CONFLICT = 4
    CANCELLED = 5


@dataclass(frozen=True)
class Column:
    """What a column holds. The service treats a value outside `low`..`high` as unknown."""

    kind: Literal["number", "flag", "network", "outcome", "name", "matrix"]
    low: float = 0.0
    high: float = 1e15  # far above any real value, and sums of these stay finite in float32
    seconds: bool = False
    """Whether it is a duration, and so takes time spans."""
    blanks: bool = False
    """Whether a value that was left out is told apart from a NaN, of which the service warns."""


_DURATION = Column("number", high=1e8, seconds=True)  # three years, and far below any epoch time

CANDIDATE_COLUMNS = {
    "available": Column("flag", high=max(Flag)),
    "battery_level": Column("number", high=1.0),
    "charging": Column("flag", high=max(Flag)),
    "network": Column("network", high=max(Network)),
    "cpu_usage": Column("number", high=1.0),
    "num_samples": Column("number"),
    "latency_seconds": _DURATION,
    "transfer_seconds": _DURATION,
    "loss": Column("number", low=-1e15),
    "label_counts": Column("matrix"),
    "latitude": Column("number", low=-90.0, high=90.0),
    "longitude": Column("number", low=-180.0, high=180.0),
    "region": Column("name"),
    "channel_quality": Column("number"),
    "bandwidth_demand": Column("number"),
}

ATTRIBUTE = Column("name")
"""A column of the user's own."""

RESULT_COLUMNS = {
    "outcome": Column("outcome", high=max(Outcome)),
    "duration_seconds": replace(_DURATION, blanks=True),
    "transfer_seconds": replace(_DURATION, blanks=True),
    "loss": Column("number", low=-1e15, blanks=True),
    "num_samples": Column("number", blanks=True),
    "reward": Column("number", low=-1e15, blanks=True),
}

_UINT64 = "L" if array.array("L").itemsize == 8 else "Q"  # "L" converts twice as fast
_WHOLE, _FRACTIONAL = (int, np.bool_), (float, np.floating)
_NETWORK_CODES = {str(network.value): network.name for network in Network}
_NETWORK_NAMES = {network.name.lower(): network for network in Network} | {
    "": Network.UNKNOWN,
    "wlan": Network.WIFI,
    "wired": Network.ETHERNET,
    **dict.fromkeys(("mobile", "lte", "2g", "3g", "4g", "5g"), Network.CELLULAR),
}


def unknown_name(what: str, name: object, known: Iterable[str]) -> InvalidRequest:
    """The refusal for a misspelt name, with the nearest match and all choices."""
    choices = sorted(known)
    hint = "".join(f"did you mean {close!r}? " for close in difflib.get_close_matches(str(name), choices, 1))
    return InvalidRequest(f"unknown {what} {name!r}: {hint}choose from {', '.join(choices) or '(none)'}")


def parse_network(value: object, unrecognised: Network | None = None) -> Network:
    name = value if isinstance(value, str) else _NETWORK_CODES.get(text := label_text(value), text)
    network = _NETWORK_NAMES.get("".join(filter(str.isalnum, name.lower())), unrecognised)
    if network is None:
        raise unknown_name("network", value, _NETWORK_NAMES.keys() - {""})
    return network


def parse_outcome(value: object) -> Outcome:
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return Outcome(int(value))
    if is_missing(value):
        raise InvalidRequest(f"an outcome is {value}: give one for each client, or leave that client out")
    name = str(value).strip().upper().replace(" ", "_").replace("-", "_")
    if name not in Outcome.__members__:
        raise unknown_name("outcome", value, (outcome.name.lower() for outcome in Outcome))
    return Outcome[name]


def pack_names(field: str, values: Sequence[Any] | Array, *, labels: bool = False) -> Names:
    """Integers travel as uint64, and the rest as text. Only `labels` may hold values of other types."""
    if isinstance(values, np.ndarray):
        if values.ndim == 1 and values.dtype.kind == "u":
            return np.ascontiguousarray(values, dtype="<u8")
        if values.ndim == 1 and values.dtype.kind == "i" and values.min(initial=0) >= 0:
            return np.ascontiguousarray(values, dtype="<i8").view("<u8")
        if values.dtype.kind in "mM":  # `tolist` may give counts of ticks
            if not labels:
                raise InvalidRequest(f"{field} are {values.dtype}: give strings or integers")
            values = np.where(np.isnat(values), "", values.astype(str))
        values = values.tolist()
    if not values or not isinstance(values[0], str):
        with suppress(TypeError, OverflowError):
            return np.frombuffer(array.array(_UINT64, values), dtype="<u8")
    return pack_texts(field, values) or _join(
        field, list(map(label_text, values) if labels else map(_id_text, repeat(field), count(), values))
    )


def pack_texts(field: str, values: Sequence[Any] | Array) -> bytes | None:
    """None unless there are values, and all are strings."""
    if len(values) and isinstance(values[0], str):
        with suppress(TypeError):
            return _join(field, values.tolist() if isinstance(values, np.ndarray) else values)
    return None


def _join(field: str, texts: Sequence[str]) -> bytes:
    joined = io.BytesIO()  # grows in place, where a list of parts would take the memory twice
    for start in range(0, len(texts), BATCH):
        batch = texts[start : start + BATCH]
        try:
            packed = "\0".join(batch).encode()
        except UnicodeEncodeError as error:
            raise InvalidRequest(f"{field} must be valid Unicode: {error}") from None
        if len(packed) - np.count_nonzero(np.frombuffer(packed, np.uint8)) >= len(batch):
            at = next(at for at, text in enumerate(batch, start) if "\0" in text)
            raise InvalidRequest(f"{field}[{at}] is {texts[at]!r}: remove the NUL character")
        joined.writelines((packed, b"\0"))
    return joined.getvalue()


def pack_labels(field: str, values: Sequence[Any] | Array) -> Names:
    if isinstance(values, np.ndarray) and values.dtype == np.float32:
        values = values.astype(str).astype(float)  # 3.7 stays 3.7, where widening gives 3.70000005
    return pack_names(field, values, labels=True)


def label_text(value: Any) -> str:
    """Equal values get one text: 4.0 is "4", True is "1", and an unknown value is empty."""
    if isinstance(value, str):
        return value  # `str` would give the name of an enum's member
    if value is None:
        return ""
    if isinstance(value, _WHOLE):
        return str(int(value))
    if is_missing(value):
        return ""
    if isinstance(value, _FRACTIONAL):
        return str(int(value) if float(value).is_integer() else value)
    if type(value).__name__ == "Decimal":  # importing it would slow every start
        return label_text(int(value) if value.is_finite() and value == int(value) else float(value))
    content = value if isinstance(value, np.generic) else to_scalar(value)
    return str(value) if content is value or np.ndim(content) else label_text(content)


def _id_text(field: str, at: int, value: object) -> str:
    if isinstance(value, str) or (isinstance(value, int | np.integer) and 0 <= int(value) < 2**64):
        return label_text(value)
    raise InvalidRequest(f"{field}[{at}] is {value!r}: give a string or an integer from 0 to 2**64 - 1")


def as_sequence(field: str, values: Any) -> Sequence[Any] | Array:
    if isinstance(values, list | tuple) or (type(values) is np.ndarray and values.ndim):
        return values
    if series_library(values):
        values = _read(values, names=False)
        values = values.decoded() if isinstance(values, Coded) else values
    values = to_scalar(values)
    if isinstance(values, np.ndarray):
        return values
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        shown = values.item() if isinstance(values, np.generic) else values
        raise InvalidRequest(f"{field} is {shown!r}: give a list or an array")
    return list(values)


def _read(series: Any, *, names: bool) -> Values:
    from cohortd.tables.series import read

    return read(series, names=names)


def pack_columns(given: Mapping[str, Any], known: Mapping[str, Column], size: int) -> dict[str, Names]:
    """Convert each column that is not None. A single value stands for every client."""
    packed = {}
    with np.errstate(over="ignore", invalid="ignore"):  # becomes infinite, which the service reports
        for name, values in given.items():
            if name not in known:
                raise unknown_name("column", name, known)
            if values is not None:
                packed[name] = _pack_column(name, known[name], values, size)
    return packed


def _pack_column(name: str, column: Column, values: Any, size: int) -> Names:
    try:
        if not (type(values) is np.ndarray and values.ndim):
            values = _listed(name, column, values, size)
        check_length(name, len(values), size)
        return _pack(name, column, values)
    except InvalidRequest:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidRequest(f"{name} must hold one {column.kind} a client: {error}") from None


def _listed(name: str, column: Column, values: Any, size: int) -> Values:
    if series_library(values):
        return _read(values, names=column.kind == "name")
    if isinstance(values, Mapping | Set):
        raise InvalidRequest(f"{name} is a {type(values).__name__}: give a list, in the order of the ids")
    values = to_scalar(values)
    single = isinstance(values, str) or not isinstance(values, Iterable)
    return [values] * size if single else as_sequence(name, values)


def check_length(name: str, length: int, size: int) -> None:
    if length != size:
        raise InvalidRequest(f"{name} has {length} values for {size} ids: give one for each id")


def _pack(name: str, column: Column, values: Values) -> Names:
    if isinstance(values, Joined):
        return values.data
    if isinstance(values, np.ndarray) and column.kind in ("name", "network", "outcome"):
        needs_parsing = values.dtype.kind == "f" or hasattr(values, "mask")
        if needs_parsing and values.ndim == 1 and len(values):
            values = Coded.of(values)
        elif values.dtype == bool and column.kind == "name":
            values = values.view(np.uint8)
    if isinstance(values, Coded):
        return _pack_coded(name, column, values)
    match column.kind:
        case "name":
            return pack_labels(name, values)
        case "flag":
            return _flags(values)
        case "network" | "outcome":
            return _codes(values, column)
        case "matrix":
            plain = isinstance(values, np.ndarray) and values.dtype != object
            return _floats(values if plain else _stacked(values), dimensions=2)
        case "number":
            return _floats(values, seconds=column.seconds, blanks=column.blanks)


def _pack_coded(name: str, column: Column, coded: Coded) -> Names:
    """Each distinct value is converted once."""
    if column.kind == "name":
        texts = np.array(list(map(label_text, coded.values)), object)
        return _join(name, texts.take(coded.codes).tolist())
    return np.asarray(_pack(name, column, coded.used())).take(coded.codes, axis=0)


def _stacked(rows: Sequence[Any] | Array) -> Array:
    if any(isinstance(row, str | Mapping) for row in rows[:100]):
        raise ValueError("give each a list of counts, in the order of the classes")
    blank = [None] * next((len(row) for row in rows if not is_missing(row)), 1)
    rows = [blank if is_missing(row) else row for row in rows]
    try:
        return np.array(rows or np.empty((0, 1)), "<f4")
    except (TypeError, RuntimeError):  # a tensor or an NA
        return np.array([to_floats(as_sequence("a row of counts", row)) for row in rows])


def _floats(values: Sequence[Any] | Array, dimensions: int = 1, **options: bool) -> Array:
    floats = to_floats(values, **options)
    if floats.ndim != dimensions:
        raise ValueError(f"it has {floats.ndim} dimensions, not {dimensions}")
    return floats


def _flags(values: Sequence[Any] | Array) -> Array:
    if type(values) is np.ndarray and values.dtype == bool and values.ndim == 1:
        return values.view(np.uint8) + np.uint8(Flag.NO)
    if not isinstance(values, np.ndarray):
        with suppress(TypeError, ValueError, RuntimeError):  # a None, say. This way is twice as fast
            if (plain := np.frombuffer(bytearray(values), np.uint8)).max(initial=0) <= 1:
                return plain + np.uint8(Flag.NO)
    numbers = _floats(values)
    flags: Array = (numbers == 0).view(np.uint8) + (numbers == 1).view(np.uint8) * np.uint8(Flag.YES)
    odd = numbers[(flags == 0) & ~np.isnan(numbers)]
    if len(odd):
        raise ValueError(f"{odd[0]:g} is not True, False or None")
    return flags


def _codes(values: Sequence[Any] | Array, column: Column) -> Array:
    if isinstance(values, np.ndarray):
        coded = values.dtype.kind in "iu" and values.ndim == 1
        if coded and values.min(initial=0) >= 0 and values.max(initial=0) <= column.high:
            return np.ascontiguousarray(values, dtype=np.uint8)
        values = values.tolist()
    parse = parse_outcome if column.kind == "outcome" else partial(parse_network, unrecognised=Network.OTHER)
    return np.frombuffer(bytearray(map(_Memo(parse).__getitem__, values)), dtype=np.uint8)


class _Memo(dict[Any, int]):
    """Twice as fast as `functools.cache` on a hit."""

    def __init__(self, parse: Callable[[Any], int]) -> None:
        self._parse = parse

    def __missing__(self, value: Any) -> int:
        code = self[value] = int(self._parse(value))
        return code
