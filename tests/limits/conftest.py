import grpc
import pytest

from cohortd.transport.channels import MESSAGE_OPTIONS
from cohortd_server.cli.local import local_service


def _serve(*flags):
    options = [*MESSAGE_OPTIONS, ("grpc.enable_http_proxy", 0)]
    with local_service(*flags) as service, grpc.insecure_channel(service.address, options) as channel:
        yield service, channel


@pytest.fixture(scope="module")
def usual(redis_url):
    """A replica with the default limits, and a channel to it. Not a shared one: a memory cap can kill it."""
    yield from _serve("--redis-url", redis_url)


@pytest.fixture(scope="module")
def tight(redis_url):
    """The same, with limits that a test can reach."""
    limits = "--max-calls=8 --max-request-mb=16 --call-memory-mb=32 --max-mirrors=4 --mirror-memory-mb=16"
    yield from _serve("--redis-url", redis_url, *limits.split())


@pytest.fixture
def two_slots(redis_url):
    """The slots of `tight`, with so much room for mirrors that no upload is cut for want of memory."""
    yield from _serve("--redis-url", redis_url, "--max-request-mb=16", "--call-memory-mb=32")
