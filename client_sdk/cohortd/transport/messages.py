"""The SDK's values to and from protobuf messages."""

import operator
import os
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import is_dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

from google.protobuf.message_factory import GetMessageClass

from cohortd.answers import Cohort, Explanation, Receipt
from cohortd.columns import ClientId, Names, as_sequence, label_text, pack_labels, pack_names
from cohortd.constraints import Constraints, Filters, Groups, Where
from cohortd.errors import InvalidRequest
from cohortd.inputs import Candidates, Results
from cohortd.transport import wire
from cohortd.transport.channels import Call
from cohortd.v1 import clients_pb2, inspection_pb2, selection_pb2

T = TypeVar("T")

_COLUMNAR = {"candidates", "clients", "results"}


def new_request_id() -> str:
    return os.urandom(16).hex()


def call(method: str, finish: Callable[[Any], T], **fields: Any) -> Call[T]:
    """A call of `method`, whose response goes to `finish`. It gets a request id if it takes one."""
    response = wire.message_classes(method)[1]
    return unparsed_call(method, lambda answer: finish(response.FromString(answer)), fields)


def unparsed_call(method: str, finish: Callable[[bytes], T], fields: dict[str, Any]) -> Call[T]:
    """`call`, with the response left encoded."""
    request = wire.message_classes(method)[0]
    if "request_id" in request.DESCRIPTOR.fields_by_name:
        fields["request_id"] = fields.get("request_id") or new_request_id()
    return Call(method, _encode(request, fields), finish)


def _encode(message: Any, given: dict[str, Any]) -> wire.Parts:
    parts: wire.Parts = []
    fields = {name: value for name, value in given.items() if value is not None}
    for name in fields.keys() & _COLUMNAR:
        if isinstance(fields[name], (Candidates, Results)):
            number = message.DESCRIPTOR.fields_by_name[name].number
            parts += wire.delimited(number, encode_clients(fields.pop(name)))
    try:
        head = message(**fields).SerializeToString()
    except (TypeError, ValueError):
        for name, value in fields.items():  # protobuf's own error does not name the field
            try:
                message(**{name: value})
            except (TypeError, ValueError) as error:
                share = name == "count" and isinstance(value, float)
                fix = "give an integer, or a share as fraction" if share else error
                raise InvalidRequest(f"{name} is {value!r:.200}: {fix}") from None
        raise
    return [head, *parts]


def encode_clients(clients: Candidates | Results) -> wire.Parts:
    message = clients_pb2.Candidates if isinstance(clients, Candidates) else clients_pb2.Results
    parts = wire.encode_columns(message, {"ids": clients.packed_ids, **clients.columns})
    for name, values in clients.attributes.items():
        attribute = wire.encode_columns(clients_pb2.Attribute, {"values": values})
        attribute.insert(0, clients_pb2.Attribute(name=name).SerializeToString())
        parts += wire.delimited(clients_pb2.Candidates.ATTRIBUTES_FIELD_NUMBER, attribute)
    return parts


def round_id(cohort: object) -> str:
    given = getattr(cohort, "round_id", cohort)
    if not isinstance(given, str):
        raise InvalidRequest(f"cohort is {cohort!r:.200}: give a cohort or its round_id")
    return given


def ids(field: str, values: Iterable[Any], pack: Callable[..., Any] = pack_names) -> clients_pb2.Ids:
    return packed_ids(pack(field, as_sequence(field, values)))


def packed_ids(names: Names) -> clients_pb2.Ids:
    return clients_pb2.Ids.FromString(b"".join(wire.encode_names(names)))


def id_text(client: ClientId) -> str:
    pack_names("id", [client])
    return label_text(client)


def check_type(field: str, value: object, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise InvalidRequest(f"{field} is {value!r:.200}: give a cohortd.{kind.__name__}")


def filters_fields(filters: Filters) -> dict[str, Any]:
    return vars(filters) | {"networks": list(map(int, filters.allowed_networks()))}


def _ordered(values: Any) -> Any:
    """A set's order differs between processes, and a repeat after a restart must send the same payload."""
    return sorted(values, key=str) if isinstance(values, Set) else values


def _id_lists(constraints: Constraints) -> list[str]:
    return ["required", "preferred", "blocked", *["only"] * (constraints.only is not None)]


def listed_constraints(constraints: Constraints) -> Constraints:
    """The same constraints, with each collection as a list or an array in a repeatable order."""
    for name, value in vars(constraints).items():
        if isinstance(value, Iterator):
            raise InvalidRequest(
                f"constraints.{name} is an iterator, which only one round could read: give a list"
            )
    check_type("constraints.groups", constraints.groups, Groups)
    lists: dict[str, Any] = {
        name: as_sequence(f"constraints.{name}", _ordered(getattr(constraints, name)))
        for name in _id_lists(constraints)
    }
    conditions = [constraints.where] if isinstance(constraints.where, Where) else constraints.where
    return replace(constraints, where=conditions, **lists)


def by_label(bounds: Mapping[Any, int] | None) -> dict[str, int]:
    return {label_text(label): bound for label, bound in (bounds or {}).items()}


def constraints_fields(constraints: Constraints) -> dict[str, Any]:
    fields = dict(vars(listed_constraints(constraints)))
    fields |= {name: ids(f"constraints.{name}", fields[name]) for name in _id_lists(constraints)}
    fields["where"] = list(map(where_fields, fields["where"]))
    if groups := constraints.groups:
        fields["groups"] = vars(groups) | {
            name: by_label(getattr(groups, name)) for name in ("at_least_in", "at_most_in")
        }
    return fields


def where_fields(where: Where) -> dict[str, Any]:
    check_type("a condition in constraints.where", where, Where)
    fields: dict[str, Any] = {"attribute": where.attribute}
    for name in ("one_of", "none_of"):
        if (values := getattr(where, name)) is not None:
            single = isinstance(values, str) or not isinstance(values, Collection)
            fields[name] = ids(f"where.{name}", [values] if single else _ordered(values), pack_labels)
    for name in ("at_least", "at_most"):
        bound = getattr(where, name)
        fields[f"version_{name}" if isinstance(bound, str) else name] = bound
    return fields


def work_fields(work: Any) -> dict[str, float]:
    try:
        least, most = work
        return {"least": float(least), "most": float(most)}
    except (TypeError, ValueError):
        raise InvalidRequest(
            f"work is {work!r:.200}: give the least and the most, such as (0.25, 3)"
        ) from None


def _as_dict(entries: Any) -> dict[str, Any]:
    """A protobuf map. `dict` would read it through the slow, generic views of a mapping."""
    return {key: entries[key] for key in entries}


def optional(message: Any, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None


@cache
def _reader(kind: Any, descriptor: Any) -> Callable[[Any], Any]:
    """Type hints are slow to inspect, and protobuf is slow to give a field that is not set."""
    unset, empties, by_field = {}, [], {}
    for name, hint in typing.get_type_hints(kind).items():
        field, nullable = descriptor.fields_by_name[name], type(None) in typing.get_args(hint)
        by_field[field] = name, (convert := _converter(typing.get_args(hint)[0] if nullable else hint, field))
        if nullable or not convert:
            unset[name] = None if nullable else field.default_value
        elif is_dataclass(hint):
            empties.append((name, partial(convert, GetMessageClass(field.message_type)())))
        else:
            empties.append((name, typing.get_origin(hint)))

    def read_one(message: Any) -> Any:
        fields = unset.copy()
        for field, value in message.ListFields():
            name, convert = by_field.get(field, ("", None))
            if name:
                fields[name] = convert(value) if convert else value
        for name, make in empties:
            if name not in fields:
                fields[name] = make()
        return kind(**fields)

    return read_one


def _converter(hint: Any, field: Any) -> Callable[[Any], Any] | None:
    """From protobuf's value of a field, unless that will do."""
    if is_dataclass(hint):
        return _reader(typing.cast(Any, hint), field.message_type)
    if (origin := typing.get_origin(hint)) is not list:
        return _as_dict if origin is dict else None
    item = _converter(typing.get_args(hint)[0], field)
    return (lambda items: list(map(item, items[:]))) if item else operator.itemgetter(slice(None))


def read(kind: Callable[..., T], message: Any) -> T:
    """A dataclass from the message with the same fields."""
    value: T = _reader(kind, message.DESCRIPTOR)(message)
    return value


def _picked(response: Any, name: str, sent: Candidates | Results | None) -> list[ClientId]:
    """The ids in a field of `Picks`, in the types that they were `sent` in."""
    if not response.HasField(name):
        return []
    picks: clients_pb2.Picks = getattr(response, name)
    if sent is None or sent.all_texts:
        return list(picks.ids.texts[:])
    return sent.ids_at(picks.positions[:])


def as_checked_in(texts: Iterable[Any], is_number: Iterable[bool]) -> list[ClientId]:
    return [int(text) if number and text else text for text, number in zip(texts, is_number, strict=False)]


def read_cohort(response: selection_pb2.SelectClientsResponse, sent: Candidates | None) -> Cohort:
    primary, backup = _picked(response, "primary", sent), _picked(response, "backup", sent)
    unfunded = _picked(response, "unfunded", sent)
    gateways: dict[ClientId, str] = {}
    if sent is None:
        is_number = iter(response.checked_in.is_number)
        primary, backup, unfunded = (as_checked_in(part, is_number) for part in (primary, backup, unfunded))
        gateways = dict(zip((*primary, *backup, *unfunded), response.checked_in.gateways, strict=False))

    def beside_primary(values: list[float]) -> list[float] | None:
        return values if len(values) == len(primary) else None

    return Cohort(
        round_id=response.round_id,
        round_number=response.round_number,
        primary=primary,
        backup=backup,
        shortfall=response.shortfall,
        excluded=_as_dict(response.excluded),
        inclusion_probability=beside_primary(response.inclusion_probability[:]),
        weights=beside_primary(response.weights[:]),
        margin_of_error=optional(response, "margin_of_error"),
        strata=response.strata[:] or None,
        conflict_risk=response.conflict_risk[:],
        bandwidth=beside_primary(response.bandwidth_hz[:]),
        deadline_seconds=optional(response, "deadline_seconds"),
        work=beside_primary(response.work[:]),
        unfunded=unfunded,
        would_pick=_picked(response, "would_pick", sent),
        gateways=gateways,
        explanations=[read(Explanation, explanation) for explanation in response.explanations[:]],
        warnings=response.warnings[:],
    )


def read_resumed(round_: inspection_pb2.Round) -> Cohort:
    pending = [member for member in round_.members if member.outcome == "pending"]
    primary = [member for member in pending if member.role != "backup"]
    planned = any(member.HasField("work") for member in primary)
    return Cohort(
        round_id=round_.round_id,
        round_number=round_.round_number,
        primary=[member.id for member in primary],
        deadline_seconds=optional(round_, "deadline_seconds"),
        work=[member.work or 1.0 for member in primary] if planned else None,
        backup=[member.id for member in pending if member.role == "backup"],
        excluded=_as_dict(round_.excluded),
    )


def as_given(texts: Sequence[str], cohort: object) -> list[ClientId]:
    """Stored ids in the types that the cohort has them in."""
    if not texts or not isinstance(cohort, Cohort):
        return list(texts)
    given = {label_text(client): client for client in (*cohort.primary, *cohort.backup)}
    return [given.get(text, text) for text in texts]


def read_receipt(
    response: selection_pb2.ReportResultsResponse, sent: Results, cohort: object = None
) -> Receipt:
    return Receipt(
        accepted=response.accepted,
        duplicates=response.duplicates,
        late=response.late,
        refused=_picked(response, "refused", sent),
        completed=response.completed,
        quorum_met=response.quorum_met,
        missing_required=as_given(response.missing_required, cohort),
        closed=response.closed,
        staleness=response.staleness,
        warnings=response.warnings[:],
    )
