"""`cohortd serve`."""

from enum import StrEnum
from typing import Annotated

import typer

from cohortd_server.cli.options import DEFAULT_DATA_DIR, DataDir, RedisUrl


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def serve(
    listen: Annotated[
        str, typer.Option(envvar="COHORTD_LISTEN", metavar="HOST:PORT", help="Where to answer gRPC calls.")
    ] = "127.0.0.1:50051",
    metrics_listen: Annotated[
        str,
        typer.Option(envvar="COHORTD_METRICS_LISTEN", metavar="HOST:PORT", help="Where Prometheus scrapes."),
    ] = "127.0.0.1:9464",
    redis_url: RedisUrl = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    drain_seconds: Annotated[
        float,
        typer.Option(envvar="COHORTD_DRAIN_SECONDS", min=0, help="How long calls may take after SIGTERM."),
    ] = 8.0,
    log_level: Annotated[
        LogLevel, typer.Option(envvar="COHORTD_LOG_LEVEL", case_sensitive=False)
    ] = LogLevel.INFO,
) -> None:
    """Run a replica of the service."""
    from cohortd_server.cli import process

    process.configure_logs(log_level)
    process.run_replica(listen, metrics_listen, redis_url, data_dir, drain_seconds)
