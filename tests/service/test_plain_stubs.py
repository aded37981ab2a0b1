"""Requests as a client in another language makes them: from the proto alone, without the SDK."""

import math
import struct

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from cohortd.v1 import clients_pb2, selection_pb2_grpc
from cohortd.v1 import selection_pb2 as pb
from tests.support import contents


@pytest.fixture
def channel(replicas):
    with grpc.insecure_channel(replicas[0].address) as channel:
        yield channel


@pytest.fixture
def stub(channel):
    return selection_pb2_grpc.SelectionServiceStub(channel)


@pytest.fixture
def request_for(population):
    def make(**fields):
        defaults = {"strategy": "uniform", "count": 2, "candidates": {"ids": {"numbers": [1, 2]}}}
        return pb.SelectClientsRequest(population=population, **defaults | fields)

    return make


@pytest.fixture
def send_bytes(channel):
    return channel.unary_unary(
        "/cohortd.v1.SelectionService/SelectClients", None, pb.SelectClientsResponse.FromString
    )


@pytest.mark.parametrize(
    ("ids", "best"),
    [
        ({"numbers": [5, 2**64 - 1, 0]}, {"numbers": [2**64 - 1, 0]}),
        ({"texts": ["a", "é", "7"]}, {"texts": ["é", "7"]}),
        ({"joined": b"5\0006\0007\0"}, {"texts": ["6", "7"]}),
    ],
)
def test_a_whole_round_with_the_defaults(stub, request_for, population, ids, best):
    candidates = {"ids": ids, "loss": [1, 3, 2], "available": [2, 0, 2]}
    cohort = stub.SelectClients(request_for(strategy="active_learning", candidates=candidates))
    assert cohort.primary == clients_pb2.Picks(ids=best, positions=[1, 2])
    asked = pb.GetClientStatsRequest(population=population, job="default", ids=ids)
    assert stub.GetClientStats(asked).stats.leased == [False, True, True]

    round_ = {"population": population, "round_id": cohort.round_id}
    stub.RenewRound(pb.RenewRoundRequest(**round_))
    results = {"ids": ids, "outcome": [1, 0, 2], "duration_seconds": [1, 8, math.nan]}
    receipt = stub.ReportResults(pb.ReportResultsRequest(**round_, results=results))
    assert (receipt.accepted, receipt.completed, receipt.refused.positions, receipt.closed) == (
        2,
        1,
        [0],
        True,
    )
    stats = stub.GetClientStats(asked).stats
    assert (stats.completed, stats.failed, stats.mean_duration_seconds[1]) == ([0, 1, 0], [0, 0, 1], 8)


def test_registered_matrices_and_regions(stub, request_for, population):
    ids = {"texts": list("abcdef")}
    labels = {"width": 2, "values": [9, 0] * 5 + [0, 9]}
    clients = {"ids": ids, "label_counts": labels, "region": {"texts": ["eu"] * 5 + [""]}}
    stub.RegisterClients(pb.RegisterClientsRequest(population=population, clients=clients))
    for strategy in ["diversity", "geographic"] * 3:
        cohort = stub.SelectClients(request_for(strategy=strategy, candidates={"ids": ids}, dry_run=True))
        assert "f" in cohort.primary.ids.texts


def test_split_unpacked_and_unknown_fields_read_as_protobuf_reads_them(send_bytes, request_for):
    head = request_for(strategy="active_learning", candidates={"ids": {"numbers": [1, 2]}, "loss": [5, 1]})
    unknown_field = b"\xf8\x3f\x01"
    more = clients_pb2.Candidates(ids={"numbers": [3]}).SerializeToString()
    more += b"\x4d" + struct.pack("<f", 9) + unknown_field
    data = head.SerializeToString() + unknown_field + b"\x3a" + bytes([len(more)]) + more
    assert pb.SelectClientsRequest.FromString(data).candidates.loss == [5, 1, 9]
    assert send_bytes(data).primary.ids.numbers == [3, 1]


def two(**columns):
    return {"candidates": {"ids": {"numbers": [1, 2]}, **columns}}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (two(loss=[1]), "loss has 1 values for 2 ids"),
        (two(region={"texts": ["eu"]}), "region has 1 values for 2 ids"),
        (two(network=[1, 9]), "network[1] is 9"),
        (two(network=[300]), "network"),
        (two(charging=[-1, 1]), "charging"),
        (two(label_counts={"width": 2, "values": [1, 2, 3]}), "label_counts has 3 values and width 2"),
        (two(label_counts={"values": [1, 2]}), "width 0"),
        (two(ids={"numbers": [1], "texts": ["a"]}), "fill only one"),
        (two(ids={"joined": b"a\0b"}), "zero byte"),
        (two(ids={"joined": b"\xff\0"}), "UTF-8"),
        (two(ids={"texts": ["a\0b"]}), "NUL"),
        ({"filters": {"networks": [9]}}, "network"),
        ({"bandwidth": {}}, "total_hz"),
        ({"supersedes_round_id": "last"}, "round_id"),
    ],
)
def test_malformed_requests(stub, request_for, store, population, fields, message):
    with pytest.raises(grpc.RpcError) as refusal:
        stub.SelectClients(request_for(**fields))
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert message in refusal.value.details()
    assert not contents(store, population)


def test_a_truncated_message_is_refused(send_bytes, request_for):
    with pytest.raises(grpc.RpcError) as refusal:
        send_bytes(request_for().SerializeToString()[:-5])
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_refusal_carries_its_reasons_in_the_trailer(stub, request_for):
    with pytest.raises(grpc.RpcError) as refusal:
        stub.SelectClients(request_for(**two(available=[1, 2]), min_count=2))
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    detail = pb.ErrorDetail.FromString(dict(refusal.value.trailing_metadata())["cohortd-error-bin"])
    assert detail == pb.ErrorDetail(kind="NotEnoughClients", excluded={"unavailable": 1})


def test_reflection_is_enough_to_make_a_call(channel, population):
    database = ProtoReflectionDescriptorDatabase(channel)
    assert {"cohortd.v1.SelectionService", "grpc.health.v1.Health"} <= set(database.get_services())
    method = (
        DescriptorPool(database)
        .FindServiceByName("cohortd.v1.SelectionService")
        .methods_by_name["SelectClients"]
    )
    request = GetMessageClass(method.input_type)(
        population=population, strategy="uniform", count=1, candidates={"ids": {"texts": ["a"]}}
    )
    answer = channel.unary_unary("/cohortd.v1.SelectionService/SelectClients")(request.SerializeToString())
    assert GetMessageClass(method.output_type).FromString(answer).primary.ids.texts == ["a"]
