"""The command line, from what `--help` shows."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum
from pathlib import Path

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
    if isinstance(value, bool):
        return "on" if value else ""
    if value is None or (isinstance(value, Path) and value.is_absolute()):  # which differs by machine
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
    shared = [row for row, count in uses.items() if count >= _SHARED_BY and row[1]]
    parts = [
        ", ".join(f"[{name.partition(' ')[2]}](#{name.replace(' ', '-')})" for name in commands),
        "## Shared options",
        table(_HEADER, shared),
    ]
    for name, command in commands.items():
        rows = _rows(command)
        common = ", ".join(row[0] for row in rows if row in shared)
        parts += [
            f"## {code(name)}",
            command.help or "",
            table(_HEADER, [row for row in rows if row not in shared]),
            common and f"Shared options: {common}.",
        ]
    return paragraphs(*parts)
