"""The SDK's values to and from protobuf messages."""

import dataclasses
import math
import secrets
from collections.abc import Iterable
from typing import Any

from cohortd import wire
from cohortd.answers import ClientStats, Cohort, Receipt
from cohortd.columns import ClientId, parse_network
from cohortd.errors import InvalidRequest
from cohortd.inputs import Candidates, Filters, Results
from cohortd.v1 import clients_pb2, selection_pb2


def new_request_id() -> str:
    return secrets.token_hex(16)


def encode(message: Any, **fields: Any) -> bytes:
    """A request of the class `message`. Candidates and Results go straight from their arrays."""
    parts: wire.Parts = []
    for name, value in fields.items():
        if isinstance(value, Candidates | Results):
            body = clients_pb2.Candidates if isinstance(value, Candidates) else clients_pb2.Results
            columns = wire.encode_columns(body, {"ids": value.packed_ids, **value.columns})
            parts += wire.delimited(message.DESCRIPTOR.fields_by_name[name].number, columns)
            fields[name] = None
    try:
        head = message(**fields).SerializeToString()
    except (TypeError, ValueError):
        for name, value in fields.items():  # protobuf's own error does not name the field
            try:
                message(**{name: value})
            except (TypeError, ValueError) as error:
                raise InvalidRequest(f"{name} is {value!r}: {error}") from None
        raise
    return b"".join((head, *parts))


def filters_fields(filters: Filters) -> dict[str, Any]:
    networks = [filters.networks] if isinstance(filters.networks, str | int) else filters.networks
    return vars(filters) | {"networks": [int(parse_network(network)) for network in networks]}


def read_cohort(answer: bytes, sent: Candidates) -> Cohort:
    response = selection_pb2.SelectClientsResponse.FromString(answer)
    return Cohort(
        round_id=response.round_id,
        round_number=response.round_number,
        primary=sent.ids_at(response.primary.positions[:]),
        backup=sent.ids_at(response.backup.positions[:]),
        shortfall=response.shortfall,
        excluded=dict(response.excluded),
        inclusion_probability=response.inclusion_probability[:] or None,
        conflict_risk=response.conflict_risk[:],
        bandwidth=response.bandwidth_hz[:] or None,
        unfunded=sent.ids_at(response.unfunded.positions[:]),
        warnings=response.warnings[:],
    )


def read_receipt(answer: bytes, sent: Results) -> Receipt:
    response = selection_pb2.ReportResultsResponse.FromString(answer)
    return Receipt(
        accepted=response.accepted,
        duplicates=response.duplicates,
        late=response.late,
        refused=sent.ids_at(response.refused.positions[:]),
        completed=response.completed,
        quorum_met=response.quorum_met,
        closed=response.closed,
        warnings=response.warnings[:],
    )


def read_stats(stats: clients_pb2.ClientStats, ids: Iterable[ClientId]) -> list[ClientStats]:
    columns: list[Iterable[Any]] = []
    for field in dataclasses.fields(ClientStats)[1:]:
        values = getattr(stats, field.name)[:]
        if field.default is None:
            kind = int if field.name == "last_round" else float
            values = [None if math.isnan(value) else kind(value) for value in values]
        columns.append(values)
    return list(map(ClientStats, ids, *columns))


def ids_fields(clients: Candidates) -> clients_pb2.Ids:
    return clients_pb2.Ids.FromString(b"".join(wire.encode_names(clients.packed_ids)))
