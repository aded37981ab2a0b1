"""What is known of many clients. It stays in columns until a record is asked for."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np

from cohortd.answers import ClientStats
from cohortd.columns import Array, ClientId, unknown_name
from cohortd.tabular import Tabular
from cohortd.transport import wire
from cohortd.v1 import clients_pb2

_FIELDS = {field.name: field for field in dataclasses.fields(ClientStats)[1:]}
_BATCH = 1_024
_COLUMNS = [
    (field.name, field.number, wire.packed_dtype(clients_pb2.ClientStats, field.name))
    for field in clients_pb2.ClientStats.DESCRIPTOR.fields
]


class Stats(Tabular, Sequence[ClientStats]):
    """A read-only sequence of records, equal to a list of the same ones.

    For many clients, use `column`, or convert it to a data frame, which has a column for each field.
    """

    def __init__(self, encoded: bytes | memoryview, ids: Sequence[ClientId] | Array) -> None:
        """The columns are views of an encoded `ClientStats`: protobuf would make an object of each value."""
        bodies, self._ids = wire.bodies(encoded), ids
        self._arrays = {name: np.frombuffer(bodies.get(at, b""), kind) for name, at, kind in _COLUMNS}

    def column(self, name: str) -> Array:
        """One field of every record, in order, with NaN for unknown."""
        if name not in _FIELDS:
            raise unknown_name("column", name, _FIELDS)
        kind = _FIELDS[name].type
        return self._arrays[name].astype(kind if isinstance(kind, type) else float)

    @overload
    def __getitem__(self, at: int) -> ClientStats: ...
    @overload
    def __getitem__(self, at: slice) -> list[ClientStats]: ...
    def __getitem__(self, at: int | slice) -> ClientStats | list[ClientStats]:
        if not isinstance(at, slice):
            start = range(len(self))[at]
            return self[start : start + 1][0]
        ids = self._ids[at]
        columns: list[Any] = [ids.tolist() if isinstance(ids, np.ndarray) else ids]
        for name, field in _FIELDS.items():
            values = self._arrays[name][at].tolist()
            if name == "last_round":
                values = [int(value) if value == value else None for value in values]
            elif field.default is None:
                values = [value if value == value else None for value in values]  # NaN differs from itself
            columns.append(values)
        return list(map(ClientStats, *columns))

    def __iter__(self) -> Iterator[ClientStats]:
        for start in range(0, len(self), _BATCH):
            yield from self[start : start + _BATCH]

    def __len__(self) -> int:
        return len(self._ids)

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, Stats | list) else NotImplemented

    def _table(self) -> Any:
        columns = {name: (field.type, self.column(name)) for name, field in _FIELDS.items()}
        return {"id": (ClientId, self._ids), **columns}

    def _layout(self, limit: int) -> list[Any]:
        from cohortd.tables.layouts import stats_layout

        return stats_layout(self, limit)
