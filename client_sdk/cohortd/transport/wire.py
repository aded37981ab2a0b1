"""Columns in protobuf's encoding, without a Python object for each value.

A packed field of floats, fixed-width integers or small enums is its array's bytes behind a header. So the
large parts of a message are written here, while protobuf itself handles all the rest.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from cohortd.columns import Array, Names
from cohortd.v1 import clients_pb2, selection_pb2

Parts = list[bytes | memoryview]
"""An encoded message, in parts that are joined only as it is sent."""

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

MAX_MESSAGE_BYTES = 512 << 20


@cache
def message_classes(method: str) -> tuple[Any, Any]:
    """The request and response classes of a method of the service."""
    described = selection_pb2.DESCRIPTOR.services_by_name["SelectionService"].methods_by_name[method]
    return GetMessageClass(described.input_type), GetMessageClass(described.output_type)


def pieces(parts: Parts, size: int) -> Iterator[bytes]:
    """The same bytes, cut to this size. The last piece may be shorter."""
    held, room = list[memoryview](), size
    for part in parts:
        rest = memoryview(part)
        while len(rest) >= room:
            yield b"".join((*held, rest[:room]))
            held, rest, room = [], rest[room:], size
        held.append(rest)
        room -= len(rest)
    if room < size:
        yield b"".join(held)


def delimited(number: int, parts: Parts) -> Parts:
    """`parts` as the field with this number."""
    header = bytearray()
    for value in (number << 3 | DELIMITED, sum(map(len, parts))):
        while value > 127:
            header.append(value & 127 | 128)
            value >>= 7
        header.append(value)
    return [bytes(header), *parts]


def _raw(values: Array) -> Parts:
    return [values.data.cast("B") if values.size else b""]


def encode_names(names: Names) -> Parts:
    if isinstance(names, bytes):
        return delimited(clients_pb2.Ids.JOINED_FIELD_NUMBER, [names])
    return delimited(clients_pb2.Ids.NUMBERS_FIELD_NUMBER, _raw(names))


@cache
def _column_field(message: Any, name: str) -> tuple[int, bool]:
    """Its number, and whether it holds `Ids`."""
    field = message.DESCRIPTOR.fields_by_name[name]
    return field.number, field.message_type is clients_pb2.Ids.DESCRIPTOR


def encode_columns(message: Any, columns: Mapping[str, Names]) -> Parts:
    """The body of a message of the class `message`. Each array must have its field's type."""
    parts: Parts = []
    for name, values in columns.items():
        number, holds_ids = _column_field(message, name)
        if holds_ids or isinstance(values, bytes):
            body = encode_names(values)
        elif values.ndim == 2:
            width = clients_pb2.Matrix(width=values.shape[1]).SerializeToString()
            body = [width, *delimited(clients_pb2.Matrix.VALUES_FIELD_NUMBER, _raw(values))]
        else:
            body = _raw(values)
        parts += delimited(number, body)
    return parts
