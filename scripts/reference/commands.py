"""The command line, from what `--help` shows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

import click
from typer.main import get_command

from cohortd_server.cli.main import app
from scripts.reference.markdown import code, paragraphs, table

_HEADER = "Option", "Variable", "Default", "Meaning"
_SHARED_BY = 4


class Row(NamedTuple):
    name: str
    variable: str
    default: str
    meaning: str


def _commands(command: click.Command, name: str) -> Iterator[tuple[str, click.Command]]:
    if not isinstance(command, click.Group) or command.invoke_without_command:
        yield name, command
    for part, child in getattr(command, "commands", {}).items():
        yield from _commands(child, f"{name} {part}")


def _default(option: click.Parameter) -> str:
    value = option.default.value if isinstance(option.default, Enum) else option.default
    if option.required:
        return "required"
    if isinstance(described := getattr(option, "show_default", None), str):
        return described
    if isinstance(value, bool):
        return "on" if value else ""
    if value is None:
        return ""
    return f"{value:g}" if isinstance(value, float) else str(value)


def _row(option: click.Parameter) -> Row:
    if isinstance(option, click.Argument):
        name = option.metavar or option.human_readable_name
    else:
        name = " ".join(filter(None, (" / ".join(option.opts + option.secondary_opts), option.metavar)))
    meaning = getattr(option, "help", None) or ""
    if isinstance(option.type, click.Choice):
        meaning += f" One of {', '.join(map(code, option.type.choices))}."
    return Row(code(name), code(option.envvar or ""), _default(option), meaning)


def _rows(command: click.Command) -> list[Row]:
    return [_row(option) for option in command.params if not getattr(option, "hidden", False)]


def _shared(commands: Iterable[click.Command]) -> list[Row]:
    """The options that many commands take alike, unless two such have one name."""
    uses = Counter(row for command in commands for row in _rows(command) if row.name.startswith("`--"))
    common = [row for row, count in uses.items() if count >= _SHARED_BY]
    meanings = Counter(row.name for row in common)
    return [row for row in common if meanings[row.name] == 1]


def reference() -> str:
    commands = dict(_commands(get_command(app), "cohortd"))
    shared = _shared(commands.values())
    connection = [row for row in _rows(commands["cohortd status"]) if row.variable]
    parts = [
        ", ".join(f"[{name.partition(' ')[2]}](#{name.replace(' ', '-')})" for name in commands),
        "## Connection options",
        table(_HEADER, connection),
        "## Other shared options",
        table(_HEADER, [row for row in shared if row not in connection]),
    ]
    for name, command in commands.items():
        rows = _rows(command)
        connects = set(connection) <= set(rows)
        common = [row.name for row in rows if row in shared and not (connects and row in connection)]
        common += ["the [connection options](#connection-options)"] * connects
        parts += [
            f"## {code(name)}",
            command.help or "",
            table(_HEADER, [row for row in rows if row not in shared]),
            f"Also: {', '.join(common)}." if common else "",
        ]
    return paragraphs(*parts)
