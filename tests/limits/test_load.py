"""More calls, bytes and populations than a replica has room for."""

import math
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from cohortd import Candidates, Client, LimitExceeded, Results, Unavailable
from cohortd.transport.channels import MESSAGE_OPTIONS, SERVICE, SIZE_HEADER
from cohortd.v1.selection_pb2 import SelectClientsRequest, SelectClientsResponse
from tests.support import contents, eventually
from tests.wire_support import answer_of, memory_cap, metric, page, status_of


@contextmanager
def stalled(service, channel, count, size=1):
    """Calls that are let in and never send their request."""
    release = threading.Event()

    def nothing():
        release.wait()
        yield from ()

    select = channel.stream_unary(f"/{SERVICE}/SelectClients")
    calls = [select.future(nothing(), metadata=[(SIZE_HEADER, str(size))]) for _ in range(count)]
    try:
        eventually(lambda: metric(service, "cohortd_calls_in_flight") == count)
        yield
    finally:
        for call in calls:
            call.cancel()
        release.set()
        eventually(lambda: metric(service, "cohortd_calls_in_flight") == 0)


def test_a_full_replica_refuses_stays_healthy_and_the_sdk_gets_through_later(tight, population):
    service, channel = tight
    with Client(service.address) as client, ThreadPoolExecutor() as pool:
        with stalled(service, channel, 8):
            status, message = answer_of(channel, "GetClientStats", b"")
            assert (status, "--max-calls" in message) == ("UNAVAILABLE", True)
            health = HealthStub(channel).Check(HealthCheckRequest(), timeout=30)
            assert (health.status, page(service, "/readyz")) == (HealthCheckResponse.SERVING, "200 OK\n")
            shed = metric(service, "cohortd_shed_calls_total", reason="calls")
            waiting = pool.submit(client.job("job", population=population, strategy="uniform").select, [7], 1)
            eventually(lambda: metric(service, "cohortd_shed_calls_total", reason="calls") > shed)
        assert waiting.result().primary == [7]


def test_while_large_calls_hold_the_memory_small_ones_go_on(tight, population):
    service, channel = tight
    with Client(service.address, timeout=1) as hasty, Client(service.address) as client:
        job, hasty_job = (on.job("job", population=population, strategy="uniform") for on in (client, hasty))
        with stalled(service, channel, 1, 10 << 20):
            with pytest.raises(Unavailable, match="--call-memory-mb"):
                hasty_job.select(np.arange(100_000), 1)
            unannounced = SelectClientsRequest(candidates={"ids": {"numbers": range(20_000)}})
            assert status_of(channel, "SelectClients", unannounced.SerializeToString()) == "UNAVAILABLE"
            assert job.report(job.select([7], 1), Results([7])).accepted == 1
        assert len(job.select(np.arange(100_000), 1).primary) == 1


def test_a_crowd_of_large_calls_all_succeed_within_the_memory(tight, population):
    service, _ = tight
    candidates = Candidates(np.arange(500_000), loss=np.ones(500_000))

    def select(number):
        job = client.job("job", population=f"{population}-{number}", strategy="active_learning")
        return len(job.select(candidates, 10, dry_run=True).primary)

    with (
        Client(service.address, timeout=120) as client,
        ThreadPoolExecutor(8) as pool,
        memory_cap(service, 200),
    ):
        assert list(pool.map(select, range(8))) == [10] * 8


def test_a_request_past_the_size_limit_is_refused_unread(tight):
    service, channel = tight
    with memory_cap(service, 40):
        assert status_of(channel, "SelectClients", bytes(64 << 20)) == "RESOURCE_EXHAUSTED"
        squeezed = {"compression": grpc.Compression.Gzip}
        assert status_of(channel, "SelectClients", bytes(1 << 20), **squeezed) == "UNIMPLEMENTED"
        with Client(service.address) as client, pytest.raises(LimitExceeded, match=r"16,?777,?216"):
            client.job("job").select(np.arange(3_000_000), 1)


def test_a_request_may_come_in_pieces_that_add_up_to_its_announced_size(tight, population):
    ids = {"texts": [f"client-{number}" for number in range(20_000)]}
    asked = {"population": population, "job": "job", "count": 5, "seed": 1, "dry_run": True}
    data, least = SelectClientsRequest(candidates={"ids": ids}, **asked).SerializeToString(), 64 << 10
    select = tight[1].stream_unary(f"/{SERVICE}/SelectClients", None, SelectClientsResponse.FromString)

    def send(*pieces):
        return select(iter(pieces), metadata=[(SIZE_HEADER, str(len(data)))], timeout=60).primary

    assert send(data[:least], data[least:-1], data[-1:]) == send(data)
    for pieces in (
        [data[:least]],
        [data[:least], data[least:-1]],
        [data[:least], data[least:] + b"x"],
        [data[:least], data[least:], b"x"],
        [data[: least - 1], data[least - 1 :]],
    ):
        with pytest.raises(grpc.RpcError, match=f"(?s)INVALID_ARGUMENT.*{SIZE_HEADER}"):
            send(*pieces)


@contextmanager
def failing_link(address, after_bytes):
    """A channel whose one connection goes silent once it has carried this much to the replica."""

    def carry(source, sink, most):
        with suppress(OSError):
            while most > 0 and (data := source.recv(1 << 16)):
                sink.sendall(data)
                most -= len(data)

    host, port = address.split(":")
    with socket.create_server((host, 0)) as listener, socket.create_connection((host, int(port))) as replica:
        near = f"{host}:{listener.getsockname()[1]}"
        with grpc.insecure_channel(near, [*MESSAGE_OPTIONS, ("grpc.enable_http_proxy", 0)]) as channel:
            connected = grpc.channel_ready_future(channel)
            with listener.accept()[0] as caller:
                for ends in ((caller, replica, after_bytes), (replica, caller, math.inf)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()
                connected.result(30)
                try:
                    yield channel
                finally:
                    for end in (caller, replica):
                        with suppress(OSError):
                            end.shutdown(socket.SHUT_RDWR)


@contextmanager
def half_sent(service, count, headers=None):
    """Uploads of 15 MiB that stall after 14, each let in before the next begins."""
    with ExitStack() as stack:
        links, uploads = (
            [stack.enter_context(failing_link(service.address, 14 << 20)) for _ in range(count)],
            [],
        )
        for link in links:
            select = link.unary_unary(f"/{SERVICE}/SelectClients")
            uploads.append(select.future(bytes(15 << 20), metadata=headers))
            eventually(lambda: metric(service, "cohortd_calls_in_flight") + ended(uploads) >= len(uploads))
        yield uploads
    eventually(lambda: metric(service, "cohortd_calls_in_flight") == 0)


def ended(uploads):
    return sum(upload.done() for upload in uploads)


def test_uploads_of_unknown_size_take_turns_and_the_first_keeps_its_own(tight):
    service, channel = tight
    with memory_cap(service, 70), half_sent(service, 7) as uploads:
        eventually(lambda: ended(uploads) == 5)
        assert {upload.code().name for upload in uploads if upload.done()} <= {"CANCELLED", "UNAVAILABLE"}
        assert status_of(channel, "GetClientStats", b"") == "OK"
        eventually(lambda: ended(uploads) == 6)
        assert not uploads[0].done()


def test_calls_of_known_size_need_no_slot(two_slots, population):
    service, channel = two_slots
    with half_sent(service, 2) as uploads, Client(service.address) as client:
        assert client.job("job", population=population, strategy="uniform").select([7], 1).primary == [7]
        assert status_of(channel, "GetClientStats", b"", headers=[(SIZE_HEADER, "0")]) == "OK"
        assert HealthStub(channel).Check(HealthCheckRequest(), timeout=30).status
        assert not ended(uploads)


def test_uploads_that_announce_too_little_are_cut_once_they_fill_the_memory(tight):
    service, _ = tight
    with half_sent(service, 8, [(SIZE_HEADER, "1")]) as uploads:
        eventually(lambda: ended(uploads))
        assert {upload.code() for upload in uploads if upload.done()} == {grpc.StatusCode.CANCELLED}


@pytest.mark.parametrize(("populations", "clients"), [(6, 1), (3, 35_000)], ids=["number", "memory"])
def test_mirrors_are_dropped_and_come_back_whole(tight, population, populations, clients):
    service, _ = tight
    with Client(service.address) as client:
        names = [f"{population}-{number}" for number in range(populations)]
        jobs = [client.job("job", population=name, strategy="uniform") for name in names]
        for job in jobs:
            job.select(np.arange(clients), clients, keep_alive=False)
        eventually(lambda: metric(service, "cohortd_leased_clients", population=names[-1]) == clients)
        eventually(lambda: 0 < metric(service, "cohortd_mirror_bytes") <= 16 << 20)
        eventually(lambda: metric(service, "cohortd_leased_clients", population=names[0]) == 0)
        assert all(
            stats.leased and stats.selected == 1 for stats in jobs[0].stats([0, clients - 1][:clients])
        )


def test_a_population_cannot_outgrow_a_replica_and_its_rounds_go_on(tight, store, population):
    with Client(tight[0].address) as client:
        first, second = (client.job(name, population=population, strategy="uniform") for name in "ab")
        cohort = first.select(np.arange(35_000), 35_000, keep_alive=False, exclusive=False)
        before = contents(store, population)
        for grow in (
            lambda: second.select(np.arange(35_000), 35_000),
            lambda: first.select(np.arange(35_000, 70_000), 35_000),
        ):
            with pytest.raises(LimitExceeded, match="--mirror-memory-mb"):
                grow()
        assert contents(store, population) == before
        assert first.report(cohort, Results([0]), final=False).accepted == 1
        assert first.select([0], 1).primary == [0]
        assert second.select([1], 1).primary == [1]  # a job costs only what it uses
