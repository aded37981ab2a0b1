"""Columns to and from protobuf's encoding, without a Python object for each value.

A packed field of floats, fixed-width integers or small enums is its array's bytes behind a header. So the
large parts of a message are written here, and read as views, while protobuf itself handles all the rest.
"""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from cohortd.columns import Array, Names
from cohortd.v1 import clients_pb2, selection_pb2

Parts = list[bytes | memoryview]
"""An encoded message, in parts that are joined only as it is sent."""

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5

MAX_MESSAGE_BYTES = 512 << 20
_PACKED_DTYPES = {
    FieldDescriptor.TYPE_FIXED32: "<u4",
    FieldDescriptor.TYPE_FLOAT: "<f4",
    FieldDescriptor.TYPE_DOUBLE: "<f8",
    FieldDescriptor.TYPE_BOOL: "?",
}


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
    for value in (number << 3 | _DELIMITED, sum(map(len, parts))):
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
def packed_dtype(message: Any, name: str) -> str:
    """Of the array whose bytes are the body of this packed field."""
    return _PACKED_DTYPES[message.DESCRIPTOR.fields_by_name[name].type]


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


def scan(data: memoryview, most: float = math.inf) -> list[tuple[int, memoryview, memoryview | None]]:
    """For the first fields: the number, the whole encoding, and the body if it is length-delimited."""
    fields: list[tuple[int, memoryview, memoryview | None]] = []
    at, end = 0, len(data)
    while at < end and len(fields) < most:
        start, body = at, None
        tag, at = (data[at], at + 1) if data[at] < 128 else _read_varint(data, at)
        if (kind := tag & 7) in (_DELIMITED, _VARINT):
            value, at = (data[at], at + 1) if at < end and data[at] < 128 else _read_varint(data, at)
            if kind == _DELIMITED:
                body, at = data[at : at + value], at + value
        elif kind in (_FIXED64, _FIXED32):
            at += 8 if kind == _FIXED64 else 4
        else:
            raise DecodeError(f"wire type {kind} is not in proto3")
        if at > end:
            raise DecodeError("a field runs past the end of its message")
        fields.append((tag >> 3, data[start:at], body))
    return fields


def bodies(data: bytes | memoryview) -> dict[int, memoryview]:
    """Views of the length-delimited fields, by number."""
    return {number: body for number, _, body in scan(memoryview(data)) if body is not None}


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    """The value, and where it ends."""
    value = shift = 0
    for byte in data[at : at + 10]:
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            return value, at + shift // 7
    raise DecodeError("a varint does not end")
