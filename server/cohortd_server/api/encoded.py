"""An encoded message, split into its fields without copying or parsing them.

Sizing a request up and decoding it both read this one tree, so no part of a request is walked twice.
"""

from functools import cache
from typing import Any

import msgspec

from cohortd.transport import wire
from cohortd.v1.clients_pb2 import Ids

MOST_FIELDS = 128
_UNKNOWN = "", None, None


class WireField(msgspec.Struct):
    name: str
    """Empty for a field that this version does not know, which has no descriptor either."""
    descriptor: Any
    whole: memoryview
    body: memoryview | None
    """If it is length-delimited."""
    message: "Encoded | None"
    """The body, if it is a message."""


class Encoded:
    def __init__(self, descriptor: Any, data: bytes | memoryview, most_fields: int = MOST_FIELDS) -> None:
        self.descriptor, self.data = descriptor, memoryview(data)
        self._most_fields = 1 if descriptor is Ids.DESCRIPTOR else most_fields  # texts come by the million
        self._fields: list[WireField] | None = None

    @classmethod
    def of(cls, message: Any) -> "Encoded":
        return cls(message.DESCRIPTOR, message.SerializeToString())

    @property
    def fields(self) -> list[WireField]:
        """The first of its fields. They are found when first asked for."""
        if self._fields is None:
            fields, known = [], _known_fields(self.descriptor)
            for number, whole, body in wire.scan(self.data, self._most_fields):
                name, descriptor, inner = known.get(number, _UNKNOWN)
                message = None if inner is None or body is None else Encoded(inner, body)
                fields.append(WireField(name, descriptor, whole, body, message))
            self._fields = fields
        return self._fields

    @property
    def unread_bytes(self) -> int:
        """Of the fields that are too many to look at one by one."""
        return len(self.data) - sum(len(field.whole) for field in self.fields)

    def in_place(self) -> tuple[str, memoryview] | None:
        """For `Ids` that are one run of `numbers` or `joined`: that field's name and body."""
        for field in self.fields:
            if field.name in ("numbers", "joined") and field.body is not None and not self.unread_bytes:
                return field.name, field.body
        return None


@cache
def _known_fields(descriptor: Any) -> dict[int, tuple[str, Any, Any]]:
    """By number: the name, the descriptor and the message type, which protobuf is slow to give."""
    return {field.number: (field.name, field, field.message_type) for field in descriptor.fields}
