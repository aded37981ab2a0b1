"""The fields of a table's records.

A stored layout only ever gains fields at its end. So an older record is the start of a newer one, and the
fields that it lacks read as their defaults.
"""

from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np

from cohortd.columns import Array
from cohortd.errors import Unsupported
from cohortd_server.selection.state.ids import NO_NAME

TableKey = tuple[str, ...]
"""A scope and its names: ("clients",), ("sightings",), ("job", job), ("server", job, server), or
("attribute", name, dtype, *shape) for a registered column."""

SIGHTINGS: TableKey = ("sightings",)
OFFERS = "offers"
"""With a job: how often each client was its candidate. Such a record does not keep a client stored."""

UNKNOWN: dict[str, float] = {"f4": np.nan, "u1": 0, "u8": int(NO_NAME)}
"""How a column of each type says "not known"."""


class Field(msgspec.Struct, frozen=True, array_like=True):
    name: str
    dtype: Literal["f4", "f8", "i4", "i8", "u4", "u8"] = "f4"
    default: int | float = 0
    """What a client reads as until the field is first written."""
    shape: tuple[int, ...] = ()


Layout = tuple[Field, ...]
Layouts = Mapping[str, Layout]
"""By scope. All the tables of a scope share one layout."""

SIGHTING_FIELDS = Field("seen_at", "u4"), Field("passing", "u4")
OFFER_FIELDS = tuple(
    Field(name, "f8") for name in ("candidates", "eligible", "expected", "due", "would_select")
)


def table_key(scope: str, job: str, server: str) -> TableKey:
    """The table of this scope that a server of a job uses."""
    return (scope, job) if scope == "job" else (scope, job, server) if scope == "server" else (scope,)


def blank_record(layout: Layout) -> Array:
    """What a table holds for a client that it knows nothing about."""
    record = np.zeros(1, [(field.name, "<" + field.dtype, field.shape) for field in layout])
    for field in layout:
        record[field.name] = field.default
    return record


def extended(stored: Layout, declared: Layout) -> Layout:
    """`stored`, then the fields that it lacks. A field that nobody declares any more keeps its values."""
    by_name = {field.name: field for field in stored}
    for field in declared:
        if (old := by_name.get(field.name)) and (old.dtype, old.shape) != (field.dtype, field.shape):
            raise Unsupported(
                f"the field {field.name!r} is stored as {old.dtype}{list(old.shape) or ''}: "
                "a signal that changes a field's type must give it a new name"
            )
    return (*stored, *(field for field in declared if field.name not in by_name))


def attribute_key(name: str, values: Array) -> TableKey:
    return ("attribute", name, values.dtype.str[1:], *map(str, values.shape[1:]))


def blank_attribute(key: TableKey) -> Array:
    """A registered column's layout is in its key."""
    record = np.zeros(1, [("value", "<" + key[2], tuple(map(int, key[3:])))])
    record["value"] = UNKNOWN[key[2]]
    return record
