"""The command line, from what `--help` shows."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum

import click
from typer.main import get_command

from cohortd_server.cli.main import app
from scripts.reference.markdown import code, paragraphs, table

_HEADER = "Option", "Variable", "Default", "Meaning"
_SHARED_BY = 4
"""An option that so many commands take alike is described once."""

Row = tuple[str, str, str, str]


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
    return code(name), code(option.envvar or ""), _default(option), meaning


def _rows(command: click.Command) -> list[Row]:
    return [_row(option) for option in command.params if not getattr(option, "hidden", False)]


def reference() -> str:
    commands = dict(_commands(get_command(app), "cohortd"))
    uses = Counter(row for command in commands.values() for row in _rows(command))
    connection = [row for row in _rows(commands["cohortd status"]) if row[1]]
    shared = [row for row, count in uses.items() if count >= _SHARED_BY and row[0].startswith("`--")]
    shared = [row for row in shared if [other[0] for other in shared].count(row[0]) == 1]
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
        common = [row[0] for row in rows if row in shared and not (connects and row in connection)]
        common += ["the [connection options](#connection-options)"] * connects
        parts += [
            f"## {code(name)}",
            command.help or "",
            table(_HEADER, [row for row in rows if row not in shared]),
            f"Also: {', '.join(common)}." if common else "",
        ]
    return paragraphs(*parts)
