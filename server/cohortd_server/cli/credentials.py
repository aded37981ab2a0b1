"""`cohortd credentials` and `cohortd token`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cohortd.errors import InvalidRequest
from cohortd_server.api.access import tokens
from cohortd_server.api.access.roles import Role
from cohortd_server.files import opened_folder, require_posix, set_access

if TYPE_CHECKING:
    from cohortd_server.api.access.authority import Identity

credentials_app = typer.Typer(help="Make a certificate authority and certificates.", no_args_is_help=True)
token_app = typer.Typer(help="Edit the tokens file, which running replicas follow.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(file_okay=False, help="Where the credentials are kept.")]
Hosts = Annotated[
    list[str] | None, typer.Option("--host", help="A DNS name or IP address of the server. May be repeated.")
]
Days = Annotated[int, typer.Option(min=1, max=3_650, help="How long a certificate lasts.")]
Name = Annotated[str, typer.Argument(help="Whose token it is. Not a secret.")]
TokensFile = Annotated[
    Path, typer.Option(envvar="COHORTD_TOKENS_FILE", dir_okay=False, help="The file that the replicas read.")
]

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PUBLIC, _SECRET, _FOLDER = 0o644, 0o600, 0o755

Files = dict[Path, tuple[bytes, int]]


def _identity_files(stem: Path, identity: "Identity") -> Files:
    return {
        Path(f"{stem}.pem"): (identity.certificate_pem(), _PUBLIC),
        Path(f"{stem}.key"): (identity.key_pem(), _SECRET),
    }


def _refuse_to_overwrite(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise InvalidRequest(f"{path} exists, and may be in use: move it away, or write elsewhere")


def _create(files: Files, owner: Path) -> None:
    """What root makes goes to the owner of `owner`, who may be the one that runs the replicas."""
    require_posix("making credentials")
    _refuse_to_overwrite(*files)
    for path, (data, mode) in files.items():
        for parent in [parent for parent in reversed(path.parents) if not parent.exists()]:
            parent.mkdir()
            with opened_folder(parent) as descriptor:
                set_access(descriptor, _FOLDER, owner)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            set_access(file.fileno(), mode, owner)
            file.write(data)


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.exists())


@credentials_app.command()
def init(folder: Folder, hosts: Hosts = None, days: Days = 365) -> None:
    """Make an authority, a certificate for the replicas and one for a client, and a token of each role."""
    from cohortd_server.api.access.authority import issue, new_authority

    server, client, signer = folder / "server", folder / "client", folder / "authority"
    _refuse_to_overwrite(server, client, signer)
    authority = new_authority()
    _create(
        _identity_files(signer / "ca", authority)
        | _identity_files(server / "server", issue(authority, "cohortd", [*(hosts or ()), *_LOOPBACK], days))
        | _identity_files(client / "client", issue(authority, "cohortd client", [], days))
        | {side / "ca.pem": (authority.certificate_pem(), _PUBLIC) for side in (server, client)},
        owner=_nearest_existing(folder),
    )
    for role in Role:
        token = tokens.add(server / "tokens.json", role.value, role, None)
        _create({client / f"{role}.token": (f"{token}\n".encode(), _SECRET)}, owner=client)
    typer.echo(
        f"Give {server} to the replicas and files of {client} to callers. Keep {signer} away from both.\n\n"
        f"  cohortd serve --tls-cert {server / 'server.pem'} --tls-key {server / 'server.key'} "
        f"--tokens-file {server / 'tokens.json'}"
    )


@credentials_app.command()
def issue(
    folder: Folder,
    stem: Annotated[Path, typer.Argument(help="STEM.pem and STEM.key are written.")],
    hosts: Hosts = None,
    days: Days = 365,
) -> None:
    """Make another certificate with the authority of `init`: a server's with --host, else a client's."""
    from cohortd_server.api.access import authority

    signer = folder / "authority"
    try:
        issuer = authority.Identity.from_pem(*((signer / name).read_bytes() for name in ("ca.pem", "ca.key")))
    except (ValueError, TypeError):
        raise InvalidRequest(f"{signer} does not hold an authority of `cohortd credentials init`") from None
    files = _identity_files(stem, authority.issue(issuer, f"cohortd {stem.name}", hosts or (), days))
    _create(files, owner=_nearest_existing(folder / ("server/server.key" if hosts else "client/client.key")))
    typer.echo(f"Wrote {stem}.pem and {stem}.key")


@token_app.command()
def add(
    name: Name,
    tokens_file: TokensFile,
    role: Annotated[Role, typer.Option(help="What the token allows.")] = Role.COORDINATOR,
    populations: Annotated[
        list[str] | None,
        typer.Option("--population", help="A population that the token covers. May be repeated."),
    ] = None,
    all_populations: Annotated[
        bool, typer.Option("--all-populations", help="Cover every population.")
    ] = False,
) -> None:
    """Add a token and print it. Only its hash is kept, so it cannot be shown again."""
    if bool(populations) == all_populations:
        raise InvalidRequest("give either --population or --all-populations")
    if populations and not all(populations):
        raise InvalidRequest("--population is empty: the default population is named 'default'")
    typer.echo(tokens.add(tokens_file, name, role, populations or None))


@token_app.command()
def revoke(name: Name, tokens_file: TokensFile) -> None:
    """Remove a token."""
    tokens.revoke(tokens_file, name)


@token_app.command("list")
def list_tokens(tokens_file: TokensFile) -> None:
    """Show each token's name, role and populations."""
    for name, entry in tokens.entries(tokens_file.read_bytes()).items():
        scope = "all populations" if entry.populations is None else ", ".join(map(repr, entry.populations))
        typer.echo(f"{name!r}: {entry.role} on {scope}")
