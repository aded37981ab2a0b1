"""Answers to messages."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from cohortd.columns import Array
from cohortd.transport import wire
from cohortd.v1 import clients_pb2, inspection_pb2, selection_pb2
from cohortd_server.selection.columns import ClientColumns
from cohortd_server.selection.rounds.arrivals import ArrivalsTally
from cohortd_server.selection.rounds.results import Tally
from cohortd_server.selection.stages.decision import Decision, Picked
from cohortd_server.selection.strategies.base import Strategy


def _columns(message: Any, columns: Mapping[str, Array | None]) -> wire.Parts:
    """Packed fields of a message of this class. Protobuf would take their values one by one."""
    typed = {
        name: np.ascontiguousarray(values, wire.packed_dtype(message, name))
        for name, values in columns.items()
        if values is not None and len(values)
    }
    return wire.encode_columns(message, typed)


def _picks(number: int, sent: ClientColumns, positions: Array) -> wire.Parts:
    """The field of `Picks` with this number, unless it has nobody."""
    if not len(positions):
        return []
    if sent.sent_as_text:
        texts = list(map(str, sent.ids.take(positions).tolist()))
        ids: wire.Parts = [clients_pb2.Ids(texts=texts).SerializeToString()]
    else:
        ids = wire.encode_names(sent.ids.keys.take(positions))
    picks = clients_pb2.Picks
    body = wire.delimited(picks.IDS_FIELD_NUMBER, ids) + _columns(picks, {"positions": positions})
    return wire.delimited(number, body)


def _checked_in(decision: Decision, picked: Picked) -> dict[str, Any]:
    ids = iter(picked.ids)
    fields: dict[str, Any] = {
        name: {"ids": {"texts": list(islice(ids, len(getattr(decision, name))))}}
        for name in ("primary", "backup", "unfunded")
    }
    return fields | {"checked_in": {"gateways": picked.gateways, "is_number": picked.is_number}}


def cohort(decision: Decision, sent: ClientColumns) -> bytes:
    kind = selection_pb2.SelectClientsResponse
    response = kind(
        round_id=decision.round_id,
        round_number=decision.round_number,
        shortfall=decision.shortfall,
        excluded=decision.excluded,
        explanations=[vars(explanation) for explanation in decision.explanations] or None,
        deadline_seconds=decision.deadline_seconds,
        margin_of_error=decision.margin_of_error,
        strata=None if decision.strata is None else decision.strata.tolist(),
        receipt=arrivals_receipt(decision.receipt) if decision.receipt else None,
        ruled=vars(decision.ruled) if decision.ruled else None,
        place=vars(decision.place) if decision.place else None,
        superseded_round_ids=decision.superseded_round_ids or None,
        warnings=sent.warnings + decision.warnings or None,
        **(_checked_in(decision, decision.picked) if decision.picked else {}),
    )
    beside_primary = {
        "inclusion_probability": decision.inclusion_probability,
        "weights": decision.weights,
        "conflict_risk": decision.conflict_risk,
        "bandwidth_hz": decision.bandwidth,
        "work": decision.work,
    }
    parts = [response.SerializeToString(), *_columns(kind, beside_primary)]
    if not decision.picked:
        parts += _picks(kind.PRIMARY_FIELD_NUMBER, sent, decision.primary)
        parts += _picks(kind.BACKUP_FIELD_NUMBER, sent, decision.backup)
        parts += _picks(kind.UNFUNDED_FIELD_NUMBER, sent, decision.unfunded)
        parts += _picks(kind.WOULD_PICK_FIELD_NUMBER, sent, decision.would_pick)
    return b"".join(parts)


def arrivals_receipt(tally: ArrivalsTally) -> dict[str, Any]:
    return {name: getattr(tally, name) for name in tally.__struct_fields__ if name != "outcomes"}


def receipt(tally: Tally, sent: ClientColumns, missing_required: Sequence[str] = ()) -> bytes:
    response = selection_pb2.ReportResultsResponse(
        accepted=tally.accepted,
        duplicates=tally.duplicates,
        late=tally.late,
        completed=tally.completed,
        quorum_met=tally.quorum_met,
        missing_required=missing_required or None,
        closed=tally.closed,
        staleness=tally.staleness,
        warnings=tally.warnings or None,
    )
    refused = _picks(response.REFUSED_FIELD_NUMBER, sent, tally.refused)
    return b"".join((response.SerializeToString(), *refused))


def with_stats(response: Any, columns: Mapping[str, Array]) -> bytes:
    """The encoded response, with these columns as its `stats`."""
    stats = wire.delimited(response.STATS_FIELD_NUMBER, _columns(clients_pb2.ClientStats, columns))
    return b"".join((response.SerializeToString(), *stats))


@cache
def strategy(kind: type[Strategy]) -> inspection_pb2.Strategy:
    parameters = [
        inspection_pb2.Parameter(name=name, default_value=str(field.default), description=field.description)
        for name, field in kind.model_fields.items()
    ]
    return inspection_pb2.Strategy(name=kind.name, description=inspect.getdoc(kind), parameters=parameters)
