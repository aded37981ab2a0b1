"""Requests to arrays. The large fields are read in place, and protobuf parses the rest."""

import itertools
import math
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import xxhash
from google.protobuf.message_factory import GetMessageClass

from cohortd.columns import CANDIDATE_COLUMNS, RESULT_COLUMNS, Array, Column, Names, pack_names
from cohortd.constraints import Bandwidth, Constraints, Filters, Groups, Where
from cohortd.errors import InvalidRequest
from cohortd.transport.rule_messages import read_rules
from cohortd.v1 import clients_pb2, constraints_pb2, in_flight_pb2, inspection_pb2, selection_pb2
from cohortd_server.api.encoded import Encoded, WireField
from cohortd_server.api.request_size import count_values
from cohortd_server.engine.gateways import CheckInRequest
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection import limits
from cohortd_server.selection.columns import ClientColumns
from cohortd_server.selection.request import Arrivals, ReportRequest, SelectRequest, check_range
from cohortd_server.selection.rules.setting import RulesRequest
from cohortd_server.selection.signals.search import ClientSearch
from cohortd_server.selection.state.ids import Ids
from cohortd_server.selection.strategies import registry
from cohortd_server.selection.strategies.base import Strategy

_MAX_FIELDS = 1_024
_LARGE_FIELDS = {"candidates", "clients", "results", "ids"}
_NOT_PAYLOAD = {
    "request_id",
    "supersedes_round_id",
    "abandoned_round_ids",
    "warn_of_open_rounds",
    "wait_seconds",
}
_PLAIN_MATRIX = [("width", True), ("values", False)]
_EMPTY = memoryview(b"")
_NO_IDS = Encoded(clients_pb2.Ids.DESCRIPTOR, _EMPTY)
_NO_FILTERS, _NO_CONSTRAINTS = Filters(), Constraints()


class Request:
    """A request's `head`, parsed, and its one `large` field, still encoded."""

    def __init__(
        self, message: Any, data: bytes | memoryview, admit: Callable[[int], None] = lambda values: None
    ) -> None:
        """Before a large request is parsed, `admit` is told how many values it holds, and may refuse it."""
        encoded = Encoded(message.DESCRIPTOR, data, _MAX_FIELDS + 1)
        if len(data) > limits.SMALL_BYTES:
            admit(count_values(encoded))
        limits.check("fields in a request", len(encoded.fields), _MAX_FIELDS, "send fewer parameters")
        large, rest = [], []
        for field in encoded.fields:
            if field.message and field.name in _LARGE_FIELDS:
                large.append(field.message)
            else:
                rest.append(field.whole)
        self.head = message.FromString(b"".join(rest))
        self.large = large[0] if large else _NO_IDS
        if len(large) > 1:
            self.large = Encoded(self.large.descriptor, b"".join(part.data for part in large))

    def context(self, deadline: float = math.inf, caller: str = "") -> CallContext:
        population = name("population", getattr(self.head, "population", ""))
        if not hasattr(self.head, "request_id"):
            return CallContext(population, deadline=deadline)
        request_id = self.head.request_id or secrets.token_hex(16)
        return CallContext(population, request_key(request_id), self.digest(), deadline, caller)

    def digest(self) -> bytes:
        """The same for two requests if one repeats the other."""
        payload = type(self.head)()
        payload.CopyFrom(self.head)
        for name in _not_payload(payload.DESCRIPTOR):
            payload.ClearField(name)
        parts = payload.DESCRIPTOR.name.encode(), payload.SerializeToString(deterministic=True)
        return xxhash.xxh3_128_digest(b"".join((xxhash.xxh3_128_digest(self.large.data), *parts)))


@cache
def _not_payload(descriptor: Any) -> set[str]:
    return _NOT_PAYLOAD.intersection(descriptor.fields_by_name)


def request_key(request_id: str) -> bytes:
    return xxhash.xxh3_128_digest(request_id.encode())


def name(field: str, value: str) -> str:
    limits.check(f"bytes in {field}", len(value.encode()), limits.NAME_BYTES, "shorten it")
    return value or "default"


def _parsed(encoded: Encoded) -> Any:
    return GetMessageClass(encoded.descriptor).FromString(bytes(encoded.data))


def _packed_fields(encoded: Encoded) -> list[WireField]:
    """Its known fields. Protobuf repacks a column that its encoder split or left unpacked."""
    names = [field.name for field in encoded.fields if field.name and field.body is not None]
    attributes = names.count("attributes")
    limits.check("attributes", attributes, limits.ATTRIBUTES, "send only those that you use")
    if len(set(names) - {"attributes"}) + attributes == len(encoded.fields):
        return encoded.fields
    parsed = _parsed(encoded)
    parsed.DiscardUnknownFields()
    return _packed_fields(Encoded.of(parsed))


def _array(field: str, body: memoryview, dtype: str) -> Array:
    try:
        return np.frombuffer(body, dtype)
    except ValueError:
        raise InvalidRequest(f"{field} ends in the middle of a value") from None


def _text(field: str, data: bytes | memoryview) -> str:
    try:
        return str(data, "utf-8")
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"{field} must be UTF-8: {error}") from None


def names(field: str, encoded: Encoded) -> Names | memoryview:
    """From an encoded `Ids`."""
    if run := encoded.in_place():
        form, body = run
        return _array(field, body, "<u8") if form == "numbers" else body
    ids = _parsed(encoded)
    if len(ids.ListFields()) > 1:
        raise InvalidRequest(f"{field} has more than one of numbers, texts and joined: fill only one")
    limits.check(field, len(ids.numbers) + len(ids.texts), limits.CANDIDATES, "send fewer")
    return pack_names(field, ids.texts[:]) if ids.texts else ids.joined or np.array(ids.numbers[:], np.uint64)


def _matrix(field: str, encoded: Encoded) -> Array:
    fields = encoded.fields
    if [(it.name, it.body is None) for it in fields] == _PLAIN_MATRIX:
        width = clients_pb2.Matrix.FromString(bytes(fields[0].whole)).width
        values = _array(field, fields[1].body or _EMPTY, "<f4")
    else:
        matrix = _parsed(encoded)
        width, values = matrix.width, np.fromiter(matrix.values, np.float32, len(matrix.values))
    if not width or len(values) % width:
        raise InvalidRequest(
            f"{field} has {len(values)} values and width {width}: give whole rows, one an id"
        )
    return values.reshape(-1, width)


def _attribute(encoded: Encoded) -> tuple[str, Names | memoryview]:
    fields = {field.name: field for field in _packed_fields(encoded)}
    label = _text("an attribute's name", fields["name"].body or _EMPTY) if "name" in fields else ""
    return label, names(label, fields["values"].message or _NO_IDS if "values" in fields else _NO_IDS)


def _columns(encoded: Encoded, known: Mapping[str, Column]) -> ClientColumns:
    ids: Names | memoryview = np.empty(0, np.uint64)
    columns: dict[str, Names | memoryview] = {}
    attributes: dict[str, Names | memoryview] = {}
    for found in _packed_fields(encoded):
        field, body, inner = found.name, found.body, found.message
        if inner is None:
            if body:
                columns[field] = _array(field, body, "<f4" if known[field].kind == "number" else "u1")
        elif field == "ids":
            ids = names(field, inner)
        elif field == "attributes":
            label, values = _attribute(inner)
            if label in attributes:
                raise InvalidRequest(f"the attribute {label!r} is given twice: give it once")
            attributes[label] = values
        elif body:
            columns[field] = (_matrix if known[field].kind == "matrix" else names)(field, inner)
    return ClientColumns.checked(ids, columns, known, attributes)


def candidates(request: Request) -> ClientColumns:
    return _columns(request.large, CANDIDATE_COLUMNS)


def given(message: Any) -> dict[str, Any]:
    """The fields that are set."""
    return {field.name: value for field, value in message.ListFields()}


def client_id(text: str) -> Ids:
    return Ids.of("id", [text])


def page_size(asked: int, most: int = 1_000) -> int:
    check_range("page_size", asked, 0)
    return min(asked or 100, most)


def _ids(field: str, ids: clients_pb2.Ids) -> Ids:
    return Ids.parse(field, names(field, Encoded.of(ids)))


def _labels(field: str, labels: clients_pb2.Ids) -> list[str]:
    packed = names(field, Encoded.of(labels))
    size = len(packed) if isinstance(packed, np.ndarray) else bytes(packed).count(0)
    limits.check(field, size, limits.LABELS, "send fewer")
    if isinstance(packed, np.ndarray):
        return list(map(str, packed))
    return _text(field, packed).removesuffix("\0").split("\0")


def _where(where: constraints_pb2.Where) -> Where:
    fields = given(where)
    for bound in ("at_least", "at_most"):
        if f"version_{bound}" in fields:
            if bound in fields:
                raise InvalidRequest(f"where has both {bound} and version_{bound}: give one")
            fields[bound] = fields.pop(f"version_{bound}")
    for field in {"one_of", "none_of"} & fields.keys():
        fields[field] = _labels(f"where.{field}", fields[field])
    return Where(**{"attribute": ""} | fields)


def _conditions(conditions: Sequence[constraints_pb2.Where]) -> list[Where]:
    limits.check("conditions", len(conditions), limits.CONDITIONS, "merge some")
    return list(map(_where, conditions))


def client_search(request: Request) -> ClientSearch:
    head: inspection_pb2.ListClientsRequest = request.head
    job, server = name("job", head.job), name("server", head.server)
    return ClientSearch(
        job, server, head.sort and name("sort", head.sort), head.descending, _conditions(head.where)
    )


def _constraints(constraints: constraints_pb2.Constraints) -> Constraints:
    fields = given(constraints)
    for field in {"required", "preferred", "blocked", "only"} & fields.keys():
        fields[field] = _ids(f"constraints.{field}", fields[field])
    if "where" in fields:
        fields["where"] = _conditions(fields["where"])
    if "groups" in fields:
        groups: dict[str, Any] = {"by": ""} | given(constraints.groups)
        fields["groups"] = Groups(**groups)
    return Constraints(**fields)


def _strategy(head: selection_pb2.SelectClientsRequest) -> Strategy:
    """The registry remembers what it is asked for, and searches for the nearest match of what it lacks."""
    params = dict(head.params) if head.params else {}
    size = len(head.strategy) + sum(map(len, itertools.chain(params, params.values())))
    limits.check("characters in strategy and params", size, limits.PARAMS_CHARACTERS, "shorten them")
    return registry.create(head.strategy, params)


def _filters(filters: constraints_pb2.Filters) -> Filters:
    fields = given(filters)
    if "networks" in fields:
        limits.check("filters.networks", len(fields["networks"]), limits.CONDITIONS, "name each once")
    return Filters(**fields)


def _options(head: Any) -> dict[str, Any]:
    """The fields that are set, less those that say where the call goes and which call it is."""
    fields = given(head)
    for field in ("request_id", "population"):
        fields.pop(field, None)
    return fields


def check_in_request(request: Request) -> CheckInRequest:
    fields: dict[str, Any] = _options(request.head) | {"gateway": name("gateway", request.head.gateway)}
    return CheckInRequest(clients=candidates(request), **fields)


def report_request(request: Request) -> ReportRequest:
    fields: dict[str, Any] = {"round_id": ""} | _options(request.head)
    return ReportRequest(results=_columns(request.large, RESULT_COLUMNS), **fields)


def arrivals(message: in_flight_pb2.Arrivals) -> Arrivals:
    return Arrivals(_columns(Encoded.of(message.results), RESULT_COLUMNS), message.round_ids[:])


def select_request(request: Request) -> SelectRequest:
    """A field that is not named here is passed on as it is, so a new one needs no line here."""
    head: selection_pb2.SelectClientsRequest = request.head
    fields = _options(head)
    fields.pop("params", None)
    backups = fields.pop("backup_count", None)
    if "bandwidth" in fields:
        fields["bandwidth"] = Bandwidth(**{"total_hz": 0.0} | given(head.bandwidth))
    if "work" in fields:
        fields["work"] = head.work.least, head.work.most
    if "arrivals" in fields:
        fields["arrivals"] = arrivals(head.arrivals)
    if "explain" in fields:
        fields["explain"] = _ids("explain", head.explain)
    if "chosen" in fields:
        fields["chosen"] = _ids("chosen", head.chosen)
    fields |= {
        "job": name("job", head.job),
        "server": name("server", head.server),
        "strategy": _strategy(head),
        "candidates": candidates(request),
        "checked_in": request.large is _NO_IDS,
        "backups": "auto" if fields.pop("auto_backups", False) else backups,
        "filters": _filters(head.filters) if "filters" in fields else _NO_FILTERS,
        "constraints": _constraints(head.constraints) if "constraints" in fields else _NO_CONSTRAINTS,
    }
    return SelectRequest(**fields)


def given_ids(request: Request) -> Ids | None:
    """The request's `ids`, if it has that field at all."""
    return None if request.large is _NO_IDS else Ids.parse("ids", names("ids", request.large))


def rules_request(request: Request) -> RulesRequest:
    head, ids = request.head, given_ids(request)
    if head.everyone == (ids is not None):
        raise InvalidRequest("give either ids or everyone")
    return RulesRequest(ids, read_rules(head.rules), head.clear[:])
