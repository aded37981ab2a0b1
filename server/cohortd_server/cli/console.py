"""`cohortd console`."""

import secrets
from pathlib import Path
from typing import Annotated, Any

import typer

from cohortd import Client
from cohortd_server.cli.remote.connect import connected
from cohortd_server.cli.stopping import stop_signal

DEFAULT_LISTEN = "127.0.0.1:8470"
DEFAULTS = {"timeout": 3.0}  # a page should soon say that the service is down


def _access(name: str, text: str, *flags: str) -> Any:
    variable = f"COHORTD_CONSOLE_{name}"
    return typer.Option(*flags, envvar=variable, help=text, dir_okay=False, rich_help_panel="Who may look")


@connected
def console(
    client: Client,
    listen: Annotated[
        str,
        typer.Option(envvar="COHORTD_CONSOLE_LISTEN", metavar="HOST:PORT", help="Where to serve the pages."),
    ] = DEFAULT_LISTEN,
    population: Annotated[
        str | None,
        typer.Option(envvar="COHORTD_POPULATION", help="The population to open on. Default: the first."),
    ] = None,
    hosts: Annotated[
        list[str] | None, _access("HOSTS", "A name that browsers use for it. May be repeated.", "--host")
    ] = None,
    password: Annotated[
        str | None, _access("PASSWORD", "The password for viewers. Prefer the variable.")
    ] = None,
    random_password: Annotated[
        bool, _access("RANDOM_PASSWORD", "Without a password, make one and print it.", "--random-password")
    ] = False,
    tls_cert: Annotated[Path | None, _access("TLS_CERT", "Serve HTTPS with this PEM chain.")] = None,
    tls_key: Annotated[Path | None, _access("TLS_KEY", "The key of --tls-cert, as PEM.")] = None,
    allow_plaintext_password: Annotated[
        bool,
        _access(
            "ALLOW_PLAINTEXT_PASSWORD",
            "Listen beyond loopback without TLS, where something else protects the traffic.",
            "--allow-plaintext-password",
        ),
    ] = False,
) -> None:
    """Serve a read-only web app that shows the fleet, its jobs, their rounds and each client."""
    from cohortd_server.console.access import ConsoleAccess
    from cohortd_server.simulation.extras import needs_extra

    made = secrets.token_urlsafe(18) if random_password and not password else None
    access = ConsoleAccess(listen, hosts or (), password or made, tls_cert, tls_key, allow_plaintext_password)
    with needs_extra("console"):
        from cohortd_server.console.server import serving

    stop = stop_signal()
    with serving(client, access, population) as url:
        typer.echo(
            f"The console is at {url}" + (f" with any user name and the password {made}" if made else "")
        )
        stop.wait()
