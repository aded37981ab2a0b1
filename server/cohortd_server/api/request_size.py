"""Sizing up an encoded request before protobuf parses any of it.

Two bytes on the wire can become fifty in memory, so the size of a request says little of its cost.
"""

import numpy as np

from cohortd.v1.clients_pb2 import Ids
from cohortd_server.api.encoded import Encoded
from cohortd_server.selection import limits

_FIELDS_IN_ALL = 2_048
_LISTS_OF_MESSAGES = {"attributes", "where"}
_TEXT_TAG = Ids.TEXTS_FIELD_NUMBER << 3 | 2


def count_values(request: Encoded) -> int:
    """At least as many as the ids, labels and loose fields in a request. Refuses one with too many.

    Loose fields are those given twice, and those too many to look at one by one.
    """
    names = loose_bytes = looked_at = 0
    messages = [request]
    for message in messages:
        if looked_at > _FIELDS_IN_ALL:
            loose_bytes += len(message.data)
            continue
        seen = set[object]()
        looked_at, loose_bytes = looked_at + len(message.fields), loose_bytes + message.unread_bytes
        for found in message.fields:
            field, body, inner = found.descriptor, found.body, found.message
            if field is None:
                continue
            if field in seen and field.name not in _LISTS_OF_MESSAGES:
                loose_bytes += len(found.whole)
            elif inner and inner.descriptor is Ids.DESCRIPTOR:
                names += _count_names(field.name, inner)
            elif inner:
                messages.append(inner)
            elif body is not None and field.type == field.TYPE_STRING:
                limits.check(f"bytes in {field.name}", len(body), limits.SMALL_BYTES, "shorten it")
            elif body is not None and field.type == field.TYPE_ENUM:
                limits.check(field.name, len(body), limits.CANDIDATES, "send fewer")
            seen.add(field)
    fix = "pack repeated fields, as proto3 does by default, and send each field once"
    limits.check("bytes in loose fields", loose_bytes, limits.LOOSE_BYTES, fix)
    limits.check("ids and labels", names, limits.NAMES, "send fewer clients or attributes")
    return names + loose_bytes // 2


def _count_names(field: str, ids: Encoded) -> int:
    if run := ids.in_place():
        form, body = run
        count = len(body) // 8
        if form == "joined":
            count = len(body) - int(np.count_nonzero(np.frombuffer(body, np.uint8)))
        limits.check(field, count, limits.CANDIDATES, "send fewer")
        return count
    # Each text starts with its tag, which may be padded. The same byte can be a length, hence the half.
    encoded, padded = bytes(ids.data), _TEXT_TAG | 128
    tags = sum(encoded.count(bytes(tag)) for tag in ([_TEXT_TAG], [padded, 0], [padded, 128]))
    limits.check(f"{field}, at least", tags / 2, limits.CANDIDATES, "send fewer")
    return tags
