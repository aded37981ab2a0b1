"""The life of a serving process: logs, Redis, listeners and signals."""

import gc
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import structlog

from cohortd import __version__
from cohortd_server.api import monitoring
from cohortd_server.api.access.gate import AccessSettings, Gate
from cohortd_server.api.admission import Capacity
from cohortd_server.api.replica import Replica
from cohortd_server.cli.allocator import tune_allocator
from cohortd_server.cli.learner_child import learner_child
from cohortd_server.cli.stopping import stop_signal
from cohortd_server.store.redis.connection import Connection
from cohortd_server.store.redis.disk import Disk
from cohortd_server.store.redis.private import private_redis

_log = structlog.get_logger()


def configure_logs(level: str) -> None:
    """One JSON object a line, on standard error."""
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # else each failed handshake adds a plain line
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )


def run_replica(
    access: AccessSettings,
    capacity: Capacity,
    metrics_listen: str,
    redis_url: str | None,
    data_dir: Path,
    drain_seconds: float,
    learner: bool,
) -> None:
    tune_allocator()
    gate = Gate(access)
    with ExitStack() as stack:
        disk = None if redis_url else Disk(data_dir)
        url = redis_url or stack.enter_context(private_redis(data_dir, disk))
        connection = stack.enter_context(closing(Connection(url, disk)))
        connection.vet()
        replica = Replica(connection, gate, capacity)
        if learner:
            stack.enter_context(learner_child(connection, url))
        metrics_address = monitoring.serve(metrics_listen, replica.ready)
        stop = stop_signal()
        sys.setswitchinterval(0.0005)  # a small call waits this long for a large one, many times over
        gc.freeze()  # else every full collection walks all that was imported, in the middle of a call
        replica.start()
        storage = {} if redis_url else {"data_dir": str(data_dir)}
        _log.info("serving", listen=replica.address, metrics=metrics_address, version=__version__, **storage)
        stop.wait()
        _log.info("draining")
        replica.stop(drain_seconds)
    _log.info("stopped")
