"""One running replica: the gRPC server, its health and its upkeep."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from cohortd.errors import CohortdError
from cohortd.transport import KEEPALIVE_MS, MESSAGE_OPTIONS
from cohortd_server import metrics
from cohortd_server.api.handlers import SERVICE, method_handlers
from cohortd_server.api.service import SelectionService
from cohortd_server.engine import upkeep
from cohortd_server.engine.engine import Engine
from cohortd_server.selection.strategies import registry
from cohortd_server.store.connection import Connection

_WORKERS = 64
_TICK_SECONDS = 1.0
_OPTIONS = [
    *MESSAGE_OPTIONS,
    ("grpc.so_reuseport", 0),  # else a second server silently shares the port
    ("grpc.http2.lookahead_bytes", 16 << 20),
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
    ("grpc.max_connection_age_ms", 300_000),  # clients look for new replicas only when they reconnect
]

_log = structlog.get_logger()


class Replica:
    def __init__(self, connection: Connection, listen: str) -> None:
        registry.strategy_classes()  # a broken plug-in should fail now, not in someone's round
        self._connection, self._engine = connection, Engine(connection)
        self._stopping = threading.Event()
        self._serving: bool | None = None
        self._health = health.HealthServicer()
        self._server = grpc.server(ThreadPoolExecutor(_WORKERS, "call"), options=_OPTIONS)
        handlers = method_handlers(SelectionService(self._engine))
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)]
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            (SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME), self._server
        )
        try:
            port = self._server.add_insecure_port(listen)
        except RuntimeError:
            raise CohortdError(f"cannot listen on {listen}: it is in use, or not HOST:PORT here") from None
        self.address = f"{listen.rpartition(':')[0]}:{port}"

    def start(self) -> None:
        self._check_health()
        self._server.start()
        for task in (self._check_health, lambda: upkeep.tend(self._engine)):
            threading.Thread(target=self._repeat, args=[task], daemon=True).start()

    def stop(self, grace_seconds: float) -> None:
        """Refuse new calls, and give those under way time to finish."""
        self._stopping.set()
        self._health.enter_graceful_shutdown()
        self._server.stop(grace_seconds).wait()

    def _repeat(self, task: Callable[[], None]) -> None:
        while not self._stopping.wait(_TICK_SECONDS):
            task()

    def _check_health(self) -> None:
        problem = None
        try:
            self._connection.check()
        except CohortdError as error:
            problem = str(error)
        if self._serving != (serving := problem is None):
            self._serving = serving
            if serving:
                _log.info("redis_ready")
            else:
                _log.error("redis_unavailable", error=problem)
            metrics.REDIS_UP.set(serving)
            status = health_pb2.HealthCheckResponse
            for service in ("", SERVICE.full_name):
                self._health.set(service, status.SERVING if serving else status.NOT_SERVING)
