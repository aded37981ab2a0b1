"""The options that say which service a command calls."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from cohortd import Client
from cohortd.client import DEFAULT_TARGET
from cohortd_server.cli.options import Ca, ClientCert, ClientKey, Token, client_tls

Population = Annotated[str, typer.Option(envvar="COHORTD_POPULATION", help="The clients that jobs share.")]
JobName = Annotated[str, typer.Option("--job", envvar="COHORTD_JOB", help="The model being trained.")]
Server = Annotated[str, typer.Option(help="One coordinator of the job.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _connect(
    address: Annotated[
        str, typer.Option(envvar="COHORTD_ADDRESS", help="HOST:PORT, or several with commas between.")
    ] = DEFAULT_TARGET,
    timeout: Annotated[float, typer.Option(envvar="COHORTD_TIMEOUT", help="Seconds to keep trying.")] = 10.0,
    token: Token = None,
    ca: Ca = None,
    client_cert: ClientCert = None,
    client_key: ClientKey = None,
) -> Client:
    return Client(address, timeout=timeout, token=token, tls=client_tls(ca, client_cert, client_key))


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a `Client`, with the options that make one."""
    shared = inspect.signature(_connect).parameters

    @functools.wraps(command)
    def run(**options: Any) -> None:
        with _connect(**{name: options.pop(name) for name in shared}) as client:
            command(client, **options)

    parameters = [*list(inspect.signature(command).parameters.values())[1:], *shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
