"""Decoding is checked against protobuf's own parser, and no bytes make a replica fail."""

import random

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given, settings
from hypothesis import strategies as st

from cohortd import CohortdError
from cohortd.transport import wire
from cohortd.v1 import selection_pb2 as pb
from cohortd_server.api import decoding
from cohortd_server.api.encoded import Encoded
from cohortd_server.api.request_size import count_values
from cohortd_server.selection.strategies import registry
from tests.wire_support import answer_of

METHODS = pb.DESCRIPTOR.services_by_name["SelectionService"].methods_by_name
CLIENTS = {
    "ids": {"texts": ["a", "7", "é"]},
    "available": [2, 2, 0],
    "battery_level": [0.5, 1, 0.25],
    "network": [1, 3, 0],
    "num_samples": [10, 20, 30],
    "label_counts": {"width": 2, "values": [1, 2, 3, 4, 5, 6]},
    "region": {"joined": b"north\0\0south\0"},
    "attributes": [{"name": "os", "values": {"numbers": [5, 6, 7]}}],
}
NUMBERS = [0, 1, 2, 3, -1, 2**31 - 1, -(2**31)]
REALS = [0, 0.5, 1, 2, -1, 1e-30, 3e38, float("inf"), float("nan")]
TEXTS = ["", "a", "7", "os", "region", "5.10", "é", "\0", "-1", "9" * 30, "²", "1-x", "x" * 300]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, span = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 1, 1, 4])
        elsewhere = rng.randrange(len(data) + 1)
        data[at : at + span] = rng.choice([rng.randbytes(span), b"\xff" * span, data[elsewhere:][:span], b""])
    return bytes(data)


def scrambled(message, rng, share):
    """Sets some fields, at any depth, to values at the edges."""
    for field in message.DESCRIPTOR.fields:
        if rng.random() > share or field.name in ("population", "request_id"):
            continue
        current, kind = getattr(message, field.name), field.message_type
        if kind and kind.GetOptions().map_entry:
            current[rng.choice(TEXTS)] = edge(kind.fields_by_name["value"], rng)
        elif kind:
            scrambled(current.add() if hasattr(current, "add") else current, rng, 0.3)
        elif hasattr(current, "append"):
            current[:] = [edge(field, rng) for _ in range(rng.choice([0, 1, 3, 3, 3]))]
        else:
            setattr(message, field.name, edge(field, rng))
    return message


def edge(field, rng):
    values = {
        field.TYPE_STRING: TEXTS,
        field.TYPE_BYTES: [b"", b"\0", b"a", b"a\0b\0c\0", b"\xff\0"],
        field.TYPE_BOOL: [False, True],
        field.TYPE_FLOAT: REALS,
        field.TYPE_DOUBLE: [*REALS, 1e308],
        field.TYPE_INT64: [*NUMBERS, 2**63 - 1, -(2**63)],
        **dict.fromkeys([field.TYPE_INT32, field.TYPE_ENUM], NUMBERS),
        **dict.fromkeys([field.TYPE_UINT64, field.TYPE_FIXED64], (0, 7, 2**64 - 1)),
    }
    return rng.choice(values.get(field.type, [0, 1, 3, 2**32 - 1]))


def decoded(data):
    count_values(Encoded(pb.SelectClientsRequest.DESCRIPTOR, data))
    sent = decoding.candidates(decoding.Request(pb.SelectClientsRequest, data))
    return sent.ids.tolist(), {
        name: (column.shape, column.tobytes()) for name, column in sent.columns.items()
    }


def test_damaged_requests_are_refused_or_read_as_protobuf_reads_them():
    rng, accepted = random.Random(0), 0
    whole = pb.SelectClientsRequest(count=1, candidates=CLIENTS).SerializeToString()
    for _ in range(10_000):
        data = mutated(whole, rng)
        try:
            read = decoded(data)
        except (CohortdError, DecodeError):
            continue
        reference = pb.SelectClientsRequest.FromString(data)
        reference.DiscardUnknownFields()
        assert read == decoded(reference.SerializeToString()), data
        accepted += 1
    assert accepted > 500


@settings(max_examples=100)
@given(st.dictionaries(st.integers(0, 2**64 - 1), st.floats(0, 2**20, width=32), max_size=200), st.randoms())
def test_every_legal_encoding_of_a_column_is_read_alike(samples, rng):
    """Packed or not, in one message or many, among fields from a later version."""
    body = b""
    for client, value in samples.items():
        number, real = np.array(client, "<u8").tobytes(), np.array(value, "<f4").tobytes()
        body += rng.choice([b"\x0a\x09\x09", b"\x0a\x0a\x0a\x08"]) + number
        body += (
            rng.choice([b"\x3d", b"\x3a\x04"]) + real + rng.choice([b"", b"\xf8\x07\x01", b"\xfa\x07\x00"])
        )
    data = b"".join(wire.delimited(pb.SelectClientsRequest.CANDIDATES_FIELD_NUMBER, [body]))
    assert list(pb.SelectClientsRequest.FromString(data).candidates.num_samples) == list(samples.values())
    sent = decoding.candidates(decoding.Request(pb.SelectClientsRequest, data))
    assert dict(zip(sent.ids.tolist(), sent.columns.get("num_samples", ()), strict=True)) == samples


@pytest.mark.parametrize("method", METHODS)
def test_no_request_makes_a_replica_fail(usual, population, method):
    (service, channel), rng, message = (
        usual,
        random.Random(method),
        GetMessageClass(METHODS[method].input_type),
    )
    opening = {"population": population, "count": 1, "candidates": CLIENTS, "exclusive": False}
    select = channel.unary_unary("/cohortd.v1.SelectionService/SelectClients")
    cohort = select(
        pb.SelectClientsRequest(**opening, strategy="uniform", backup_count=2).SerializeToString()
    )
    valid = opening | {
        "round_id": pb.SelectClientsResponse.FromString(cohort).round_id,
        "clients": CLIENTS,
        "results": {"ids": CLIENTS["ids"]},
        "ids": CLIENTS["ids"],
        "id": "a",
        "rules": {"capacity": 2},
    }
    fields, statuses = message.DESCRIPTOR.fields_by_name, set()
    for _ in range(500 if method == "SelectClients" else 40):
        valid["strategy"] = rng.choice(list(registry.strategy_classes()))
        request = message(**{name: value for name, value in valid.items() if name in fields})
        data = scrambled(request, rng, min(0.5, 2 / (1 + len(fields)))).SerializeToString()
        data = mutated(data, rng) if rng.random() < 0.25 else data
        # Last, so that it wins: a damaged name must not reach another test's population.
        data += message(population=population).SerializeToString() if "population" in fields else b""
        status, said = answer_of(channel, method, data)
        assert status not in ("INTERNAL", "UNKNOWN", "UNAVAILABLE"), (said, request, data, service.log[-1])
        statuses.add(status)
    assert {"OK", "INVALID_ARGUMENT"} <= statuses
