"""`cohortd export` and `cohortd import`. They talk to Redis, so they work whether or not a replica runs."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from cohortd.errors import InvalidRequest, NotFound
from cohortd_server.cli.options import DEFAULT_DATA_DIR, DataDir, RedisUrl
from cohortd_server.files import written_whole

if TYPE_CHECKING:
    from cohortd_server.store.redis.connection import Connection
    from cohortd_server.store.redis.export_file import Header


def export(
    population: Annotated[str, typer.Argument(help="The population to copy.")],
    file: Annotated[
        Path,
        typer.Argument(dir_okay=False, allow_dash=True, help="The file to write, or - for standard output."),
    ],
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file.")] = False,
    redis_url: RedisUrl = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Write a consistent copy of a population, learned models included, while it is in use or not."""
    from cohortd_server.store.redis.export import export_population

    if not redis_url and not data_dir.exists():
        raise NotFound(f"{data_dir} does not exist: give the service's --data-dir or --redis-url")
    output = nullcontext(sys.stdout.buffer) if file == Path("-") else _private_file(file, force)
    with output as stream, _connected(redis_url, data_dir) as connection:
        header = export_population(connection, population, stream)
    typer.echo(f"Exported {population!r}: {_summary(header)}", err=True)


def import_(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="An export; - for standard input.")],
    population: Annotated[
        str | None, typer.Option(help="The name to restore it under. Default: its name in the file.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Erase what the population now holds.")] = False,
    redis_url: RedisUrl = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Restore an exported population, whole or not at all. Running replicas pick it up."""
    from cohortd_server.api import decoding
    from cohortd_server.store.redis import export_file
    from cohortd_server.store.redis.restore import import_population

    header, parts = export_file.read(file)
    name = decoding.name("population", population or header.population)
    with _connected(redis_url, data_dir) as connection:
        connection.vet()
        import_population(connection, name, parts, replace)
    typer.echo(f"Imported {name!r}: {_summary(header)}", err=True)


def _summary(header: "Header") -> str:
    counts = f"{header.clients:,} client(s), {header.jobs:,} job(s), {header.rounds:,} round(s)"
    return f"{counts}, as of {header.exported_at:%Y-%m-%d %H:%M:%S} UTC"


@contextmanager
def _connected(redis_url: str | None, data_dir: Path) -> Iterator["Connection"]:
    from cohortd_server.store.redis.connection import Connection
    from cohortd_server.store.redis.private import shared_private_redis

    with (
        nullcontext(redis_url) if redis_url else shared_private_redis(data_dir) as url,
        closing(Connection(url)) as connection,
    ):
        yield connection


def _private_file(path: Path, force: bool) -> AbstractContextManager[IO[bytes]]:
    if path.exists() and not (force and path.is_file()):
        raise InvalidRequest(f"{path} exists: choose another name, or pass --force if it is a plain file")
    if not path.parent.is_dir():
        raise InvalidRequest(f"{path.parent} is not a directory: make it first")
    return written_whole(path, 0o600)
