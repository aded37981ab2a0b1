"""What every call goes through: parsing, its deadline, its status code, metrics and the log."""

import math
import secrets
import time
from collections.abc import Callable
from typing import Any

import grpc
import structlog
import xxhash
from google.protobuf.message import DecodeError

from cohortd.errors import CohortdError, InvalidRequest, NotEnoughClients
from cohortd.transport import ERROR_TRAILER
from cohortd.v1 import selection_pb2
from cohortd_server import metrics
from cohortd_server.api import decoding
from cohortd_server.api.decoding import Request
from cohortd_server.api.service import SelectionService
from cohortd_server.engine.transaction import Call

SERVICE = selection_pb2.DESCRIPTOR.services_by_name["SelectionService"]

_log = structlog.get_logger()


def method_handlers(service: SelectionService) -> dict[str, Any]:
    return {
        method.name: grpc.unary_unary_rpc_method_handler(
            _handler(
                method.name, getattr(selection_pb2, method.input_type.name), getattr(service, method.name)
            )
        )
        for method in SERVICE.methods
    }


def _call(request: Request, context: grpc.ServicerContext) -> Call:
    population = decoding.name("population", getattr(request.head, "population", ""))
    remaining = context.time_remaining()
    deadline = time.monotonic() + (math.inf if remaining is None else remaining)
    if not hasattr(request.head, "request_id"):
        return Call(population, deadline=deadline)
    request_id = request.head.request_id or secrets.token_hex(16)
    return Call(population, xxhash.xxh3_128_digest(request_id.encode()), request.digest(), deadline)


def _handler(
    method: str, message: Any, answer: Callable[[Call, Request], Any]
) -> Callable[[bytes, grpc.ServicerContext], bytes]:
    succeeded, seconds = metrics.CALLS.labels(method, "OK"), metrics.CALL_SECONDS.labels(method)

    def handle(data: bytes, context: grpc.ServicerContext) -> bytes:
        started = time.perf_counter()
        try:
            request = Request(message, data)
            response: bytes = answer(_call(request, context), request).SerializeToString()
        except Exception as error:
            _refuse(method, error, context)
            return b""
        else:
            succeeded.inc()
            return response
        finally:
            seconds.observe(time.perf_counter() - started)

    return handle


def _refuse(method: str, error: Exception, context: grpc.ServicerContext) -> None:
    if isinstance(error, DecodeError):
        error = InvalidRequest(f"the request is not a valid {method} message: {error}")
    if isinstance(error, CohortdError):
        _log.info("refused", method=method, kind=type(error).__name__)  # the message can hold a client id
    else:
        _log.exception("failed", method=method)
        error = CohortdError(f"cohortd failed with {type(error).__name__}; its log has the details")
    excluded = error.excluded if isinstance(error, NotEnoughClients) else None
    detail = selection_pb2.ErrorDetail(kind=type(error).__name__, excluded=excluded)
    metrics.CALLS.labels(method, error.status).inc()
    context.set_trailing_metadata(((ERROR_TRAILER, detail.SerializeToString()),))
    context.set_code(grpc.StatusCode[error.status])
    context.set_details(_shortened(str(error)))


def _shortened(message: str) -> str:
    """gRPC drops a status that outgrows 8 KiB once percent-encoded."""
    data = message.encode(errors="replace")
    return message if len(data) <= 2_000 else (data[:1_400] + b" ... " + data[-500:]).decode(errors="ignore")
