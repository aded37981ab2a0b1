"""Requests to arrays. The large fields are read in place, and protobuf parses the rest."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from cohortd import wire
from cohortd.columns import CANDIDATE_COLUMNS, RESULT_COLUMNS, Array, Column, Names, pack_names
from cohortd.errors import InvalidRequest
from cohortd.inputs import Bandwidth, Filters
from cohortd.v1 import clients_pb2, selection_pb2
from cohortd_server.selection import limits
from cohortd_server.selection.reports import Reports
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.strategies import registry

_MAX_FIELDS = 1_024
_LARGE_FIELDS = {"candidates", "clients", "results", "ids"}
_NOT_PAYLOAD = {"request_id", "supersedes_round_id"}
_EMPTY = memoryview(b"")


class Request:
    """A request's `head`, parsed, and its one large field, still encoded."""

    def __init__(self, message: Any, data: bytes) -> None:
        fields = message.DESCRIPTOR.fields_by_number
        rest, bodies = [], []
        for count, (number, whole, body) in enumerate(wire.scan(memoryview(data))):
            limits.check("fields in a request", count, _MAX_FIELDS, "send fewer parameters")
            if body is not None and number in fields and fields[number].name in _LARGE_FIELDS:
                bodies.append(body)
            else:
                rest.append(whole)
        self.head = message.FromString(b"".join(rest))
        self.large = bodies[0] if len(bodies) == 1 else memoryview(b"".join(bodies))

    def digest(self) -> bytes:
        """The same for two requests if one repeats the other."""
        payload = type(self.head)()
        payload.CopyFrom(self.head)
        for name in _NOT_PAYLOAD.intersection(payload.DESCRIPTOR.fields_by_name):
            payload.ClearField(name)
        parts = payload.DESCRIPTOR.name.encode(), payload.SerializeToString(deterministic=True)
        return xxhash.xxh3_128_digest(b"".join((xxhash.xxh3_128_digest(self.large), *parts)))


def name(field: str, value: str) -> str:
    limits.check(f"bytes in {field}", len(value.encode()), limits.NAME_BYTES, "shorten it")
    return value or "default"


def _packed_fields(data: memoryview, message: Any) -> dict[str, memoryview]:
    """The body of each field. Protobuf repacks a column that its encoder split or left unpacked."""
    known = message.DESCRIPTOR.fields_by_number
    scanned = list(itertools.islice(wire.scan(data), len(known) + 1))
    bodies = {known[number].name: body for number, _, body in scanned if number in known and body is not None}
    if len(bodies) == len(scanned):
        return bodies
    parsed = message.FromString(bytes(data))
    parsed.DiscardUnknownFields()
    return _packed_fields(memoryview(parsed.SerializeToString()), message)


def _array(field: str, body: memoryview, dtype: str) -> Array:
    if len(body) % np.dtype(dtype).itemsize:
        raise InvalidRequest(f"{field} ends in the middle of a value")
    return np.frombuffer(body, dtype)


def names(field: str, data: memoryview) -> Names | memoryview:
    """From an encoded `Ids`."""
    number, whole, body = next(wire.scan(data), (0, data, None))
    if body is not None and len(whole) == len(data):
        if number == clients_pb2.Ids.NUMBERS_FIELD_NUMBER:
            return _array(field, body, "<u8")
        if number == clients_pb2.Ids.JOINED_FIELD_NUMBER:
            return body
    ids = clients_pb2.Ids.FromString(bytes(data))
    if len(ids.ListFields()) > 1:
        raise InvalidRequest(f"{field} has more than one of numbers, texts and joined: fill only one")
    limits.check(field, len(ids.numbers) + len(ids.texts), limits.CANDIDATES, "send fewer")
    return pack_names(field, ids.texts[:]) if ids.texts else ids.joined or np.array(ids.numbers[:], np.uint64)


def _matrix(field: str, data: memoryview) -> Array:
    scanned = list(itertools.islice(wire.scan(data), 3))
    if [(number, body is None) for number, _, body in scanned] == [(1, True), (2, False)]:
        width = clients_pb2.Matrix.FromString(bytes(scanned[0][1])).width
        values = _array(field, scanned[1][2] or _EMPTY, "<f4")
    else:
        matrix = clients_pb2.Matrix.FromString(bytes(data))
        width, values = matrix.width, np.fromiter(matrix.values, np.float32, len(matrix.values))
    if not width or len(values) % width:
        raise InvalidRequest(
            f"{field} has {len(values)} values and width {width}: give whole rows, one an id"
        )
    return values.reshape(-1, width)


def _reports(data: memoryview, message: Any, known: Mapping[str, Column]) -> Reports:
    bodies = _packed_fields(data, message)
    ids = names("ids", bodies.pop("ids", _EMPTY))
    columns: dict[str, Names | memoryview] = {}
    for field, body in bodies.items():
        if len(body):
            match known[field].kind:
                case "name":
                    columns[field] = names(field, body)
                case "matrix":
                    columns[field] = _matrix(field, body)
                case kind:
                    columns[field] = _array(field, body, "<f4" if kind == "number" else "u1")
    return Reports.checked(ids, columns, known)


def candidates(request: Request) -> Reports:
    return _reports(request.large, clients_pb2.Candidates, CANDIDATE_COLUMNS)


def results(request: Request) -> Reports:
    return _reports(request.large, clients_pb2.Results, RESULT_COLUMNS)


def given(message: Any) -> dict[str, Any]:
    """The fields that are set."""
    return {field.name: value for field, value in message.ListFields()}


_PLAIN_OPTIONS = {"count", "fraction", "min_count", "quorum", "exclusive", "lease_seconds", "seed", "dry_run"}


def select_request(request: Request) -> SelectRequest:
    head: selection_pb2.SelectClientsRequest = request.head
    fields = given(head)
    return SelectRequest(
        job=name("job", head.job),
        server=name("server", head.server),
        strategy=registry.create(head.strategy, head.params),
        candidates=candidates(request),
        backups="auto" if head.auto_backups else fields.get("backup_count"),
        filters=Filters(**given(head.filters)),
        bandwidth=Bandwidth(**{"total_hz": 0.0} | given(head.bandwidth)) if "bandwidth" in fields else None,
        supersedes=head.supersedes_round_id,
        **{option: fields[option] for option in _PLAIN_OPTIONS & fields.keys()},
    )
