"""`cohortd serve`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from cohortd.transport.wire import MAX_MESSAGE_BYTES
from cohortd_server.cli.options import (
    DEFAULT_DATA_DIR,
    DEFAULT_METRICS_LISTEN,
    DataDir,
    MetricsListen,
    RedisUrl,
)

_MOST_REQUEST_MB = MAX_MESSAGE_BYTES >> 20


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


Logging = Annotated[
    LogLevel,
    typer.Option(envvar="COHORTD_LOG_LEVEL", case_sensitive=False, help="The least severe events to log."),
]


def _access(variable: str, text: str, *names: str) -> Any:
    return typer.Option(*names, envvar=variable, help=text, dir_okay=False, rich_help_panel="Access")


def _limit(variable: str, text: str, most: int | None = None) -> Any:
    return typer.Option(envvar=variable, help=text, min=1, max=most, rich_help_panel="Limits")


def serve(
    listen: Annotated[
        str, typer.Option(envvar="COHORTD_LISTEN", metavar="HOST:PORT", help="Where to answer gRPC calls.")
    ] = "127.0.0.1:50051",
    metrics_listen: MetricsListen = DEFAULT_METRICS_LISTEN,
    redis_url: RedisUrl = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    drain_seconds: Annotated[
        float,
        typer.Option(envvar="COHORTD_DRAIN_SECONDS", min=0, help="How long calls may take after SIGTERM."),
    ] = 8.0,
    log_level: Logging = LogLevel.INFO,
    learner: Annotated[
        bool,
        typer.Option(
            envvar="COHORTD_LEARNER", help="Train rl_crp and ensac in a child process, if torch is installed."
        ),
    ] = True,
    tls_cert: Annotated[
        Path | None, _access("COHORTD_TLS_CERT", "Serve TLS with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[Path | None, _access("COHORTD_TLS_KEY", "The key of --tls-cert, as PEM.")] = None,
    tls_client_ca: Annotated[
        Path | None, _access("COHORTD_TLS_CLIENT_CA", "Require a client certificate from these authorities.")
    ] = None,
    tokens_file: Annotated[
        Path | None, _access("COHORTD_TOKENS_FILE", "Require one of these tokens. See `cohortd token`.")
    ] = None,
    allow_unauthenticated: Annotated[
        bool,
        _access(
            "COHORTD_ALLOW_UNAUTHENTICATED",
            "Listen beyond loopback with neither tokens nor client certificates.",
            "--allow-unauthenticated",
        ),
    ] = False,
    allow_plaintext_tokens: Annotated[
        bool,
        _access(
            "COHORTD_ALLOW_PLAINTEXT_TOKENS",
            "Take tokens without TLS, beyond loopback.",
            "--allow-plaintext-tokens",
        ),
    ] = False,
    max_calls: Annotated[int, _limit("COHORTD_MAX_CALLS", "The most calls in flight.", 1_000)] = 256,
    max_request_mb: Annotated[
        int, _limit("COHORTD_MAX_REQUEST_MB", "The most MiB in one request.", _MOST_REQUEST_MB)
    ] = _MOST_REQUEST_MB,
    call_memory_mb: Annotated[
        int, _limit("COHORTD_CALL_MEMORY_MB", "MiB that large calls may hold before others are refused.")
    ] = 1_024,
    max_mirrors: Annotated[int, _limit("COHORTD_MAX_MIRRORS", "The most populations kept in memory.")] = 256,
    mirror_memory_mb: Annotated[
        int, _limit("COHORTD_MIRROR_MEMORY_MB", "The most MiB that all populations may take in memory.")
    ] = 4_096,
    retention_days: Annotated[
        float | None,
        typer.Option(
            envvar="COHORTD_RETENTION_DAYS",
            min=0.00001,
            help="Erase clients that were not seen for this long, with their history. Default: never.",
            rich_help_panel="Limits",
        ),
    ] = None,
) -> None:
    """Run a replica of the service."""
    from cohortd_server.api.access.gate import AccessSettings
    from cohortd_server.api.admission import Capacity
    from cohortd_server.cli import process

    access = AccessSettings(
        listen, tls_cert, tls_key, tls_client_ca, tokens_file, allow_unauthenticated, allow_plaintext_tokens
    )
    capacity = Capacity(
        max_calls,
        max_request_mb << 20,
        call_memory_mb << 20,
        max_mirrors,
        mirror_memory_mb << 20,
        retention_days and retention_days * 86_400,
    )
    process.configure_logs(log_level)
    process.run_replica(access, capacity, metrics_listen, redis_url, data_dir, drain_seconds, learner)
