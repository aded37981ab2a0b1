"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_data_path

from cohortd import Tls

DEFAULT_DATA_DIR = user_data_path("cohortd")
DEFAULT_METRICS_LISTEN = "127.0.0.1:9464"

MetricsListen = Annotated[
    str,
    typer.Option(
        envvar="COHORTD_METRICS_LISTEN",
        metavar="HOST:PORT",
        help="Where the replica serves /metrics, /healthz and /readyz, over plain HTTP.",
    ),
]
RedisUrl = Annotated[
    str | None,
    typer.Option(
        envvar="COHORTD_REDIS_URL",
        help="The Redis that holds all state. Default: a private one, in --data-dir.",
    ),
]
DataDir = Annotated[
    Path,
    typer.Option(
        envvar="COHORTD_DATA_DIR",
        file_okay=False,
        show_default="the user's data folder, such as ~/.local/share/cohortd",
        help="Where the private Redis keeps its files.",
    ),
]

Token = Annotated[
    str | None,
    typer.Option(
        envvar="COHORTD_TOKEN",
        help="The caller's token. Prefer the variable, since other users can see a command's flags.",
    ),
]
Ca = Annotated[
    Path | None,
    typer.Option(
        envvar="COHORTD_CA", dir_okay=False, help="Use TLS, and trust the authorities in this PEM file."
    ),
]
ClientCert = Annotated[
    Path | None,
    typer.Option(
        envvar="COHORTD_CLIENT_CERT", dir_okay=False, help="The caller's certificate, for mutual TLS."
    ),
]
ClientKey = Annotated[
    Path | None, typer.Option(envvar="COHORTD_CLIENT_KEY", dir_okay=False, help="The key of --client-cert.")
]


def client_tls(ca: Path | None, certificate: Path | None, key: Path | None) -> Tls | None:
    paths = ca, certificate, key
    return Tls(*(path.read_bytes() if path else None for path in paths)) if any(paths) else None
