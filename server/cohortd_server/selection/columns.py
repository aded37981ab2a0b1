"""Checks on the columns of a request: a malformed one is refused, and one device's nonsense is blanked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

import numpy as np

from cohortd.columns import ATTRIBUTE, Array, Column, Names, check_length
from cohortd.errors import InvalidRequest
from cohortd_server.selection import limits
from cohortd_server.selection.state.arrays import aligned
from cohortd_server.selection.state.ids import Ids
from cohortd_server.selection.state.layout import UNKNOWN


def unknown_value(values: Array) -> float:
    blank: float = UNKNOWN.get(values.dtype.str[1:], np.nan)
    return blank


def is_unknown(values: Array) -> Array:
    """One flag a client. A row of a matrix is known whole or not at all."""
    first = values if values.ndim == 1 else values[:, 0]
    unknown: Array = np.isnan(first) if values.dtype.kind == "f" else first == unknown_value(values)
    return unknown


@dataclass
class ClientColumns:
    """Distinct ids, with columns in which every value is in range or unknown."""

    ids: Ids
    sent_as_text: bool = False
    columns: dict[str, Array] = field(default_factory=dict)
    labels: dict[str, Ids] = field(default_factory=dict)
    """The names behind each column of keys."""
    warnings: list[str] = field(default_factory=list)
    rows: Array | None = None
    """In the population's directory, if whoever gathered these has just looked them up."""
    places: Array | None = None
    """If given, the columns are a whole table's, and these clients' values stand here in them."""
    stands_for: Array | None = None
    """If these are a sample of a fleet: how many of its devices each represents."""

    @classmethod
    def checked(
        cls,
        ids: Names | memoryview,
        columns: Mapping[str, Names | memoryview],
        known: Mapping[str, Column],
        attributes: Mapping[str, Names | memoryview] | None = None,
    ) -> Self:
        reports = cls(Ids.parse("ids", ids), not isinstance(ids, np.ndarray))
        reports.ids.check_distinct("ids")
        if attributes:
            for name in attributes:
                limits.check(
                    "bytes in an attribute's name", len(name.encode()), limits.NAME_BYTES, "shorten it"
                )
                if not name or name in known:
                    raise InvalidRequest(
                        f"an attribute is named {name!r}: use a name that no built-in column has"
                    )
            columns, known = {**columns, **attributes}, {**known, **dict.fromkeys(attributes, ATTRIBUTE)}
        for name, values in columns.items():
            if known[name].kind == "name":
                reports.labels[name] = Ids.parse(name, values, optional=True)
                reports.columns[name] = reports.labels[name].keys
            else:
                assert isinstance(values, np.ndarray)
                # A matrix is large, and strategies read few of its rows.
                values = aligned(values) if values.ndim == 1 else values
                reports.columns[name] = reports._cleaned(name, values, known[name])
            check_length(name, len(reports.columns[name]), len(reports.ids))
        return reports

    def _cleaned(self, name: str, values: Array, column: Column) -> Array:
        if values.ndim == 2:
            if not values.shape[1]:
                raise InvalidRequest(f"{name} has no classes: give each client a count for each class")
            limits.check(f"classes in {name}", values.shape[1], limits.LABEL_CLASSES, "merge rare ones")
        if not values.size or _is_within(values, column):
            return values
        nonsense: Array = (values < column.low) | (values > column.high)
        if nonsense.any():
            first = np.unravel_index(nonsense.argmax(), values.shape)
            example = f"{name}[{first[0]}] is {values[first]:g}"
            if column.kind in ("flag", "network", "outcome"):
                raise InvalidRequest(f"{example}: use a value of its enum")
            if column.high == 1 and _looks_like_percent(values):
                raise InvalidRequest(f"{example}, which looks like percent: divide by 100 to get 0 to 1")
            if column.seconds:
                _refuse_epoch_times(name, values)
            self.warnings.append(
                f"{example}, outside {column.low:g} to {column.high:g}; "
                f"{np.count_nonzero(nonsense)} such value(s) treated as unknown"
            )
        if values.ndim == 2:
            gaps = np.count_nonzero(np.isnan(values), axis=1)
            if len(partial := np.flatnonzero((gaps > 0) & (gaps < values.shape[1]))):
                self.warnings.append(
                    f"{name}[{partial[0]}] lacks a count for some classes; {len(partial)} such row(s) "
                    "treated as unknown: give 0 where a client has no samples"
                )
            nonsense = (nonsense.any(axis=1) | (gaps > 0))[:, None]
        return np.where(nonsense, np.float32(np.nan), values) if nonsense.any() else values


def _is_within(values: Array, column: Column) -> bool:
    """If true, all are known and in range. From zero up, floats are in the order of their bits."""
    if column.low:
        return bool(column.low <= values.min() and values.max() <= column.high)
    bits = values.view(f"u{values.itemsize}")
    return bool(np.maximum.reduce(bits, None) <= _bits_of(column.high, values.dtype))


@cache
def _bits_of(value: float, dtype: np.dtype[Any]) -> Any:
    return np.array(value, dtype).view(f"u{dtype.itemsize}")[()]


def _looks_like_percent(values: Array) -> bool:
    """Whether the caller has the unit wrong, as opposed to a minority of devices misreporting."""
    percents = np.count_nonzero((values > 1.5) & (values <= 100))
    if percents == 1:
        return len(values) == 1
    return bool(percents > np.count_nonzero((values > 0) & (values <= 1)))


def _refuse_epoch_times(name: str, values: Array) -> None:
    """If most values are times from 2001 to 2096, in seconds, milliseconds, microseconds or nanoseconds."""
    epochs = np.any([(values >= low) & (values < 4 * low) for low in (1e9, 1e12, 1e15, 1e18)], axis=0)
    if 2 * np.count_nonzero(epochs) > np.count_nonzero(values > 0):
        raise InvalidRequest(
            f"{name}[{epochs.argmax()}] is {values[epochs.argmax()]:g}, which looks like an epoch time: "
            "for a duration, subtract the start from the end"
        )
