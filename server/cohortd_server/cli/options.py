"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_data_path

DEFAULT_DATA_DIR = user_data_path("cohortd")

RedisUrl = Annotated[
    str | None,
    typer.Option(envvar="COHORTD_REDIS_URL", help="The Redis that holds all state. Default: a private one."),
]
DataDir = Annotated[
    Path,
    typer.Option(envvar="COHORTD_DATA_DIR", file_okay=False, help="Where the private Redis keeps its files."),
]
