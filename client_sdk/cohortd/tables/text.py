"""Values as plain text, for the command line and for `print`."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

_MAX_ALIGNED_WIDTH = 48


def cell(name: str, value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case float() if name.endswith("_at"):
            return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M:%S}Z"
        case float():
            return f"{value:.4g}"
        case list():
            return ", ".join(cell(name, item) for item in value) or "-"
        case dict():
            return ", ".join(f"{cell('', key)}={cell(name, item)}" for key, item in value.items()) or "-"
    text = str(value)
    return text if text.isprintable() else ascii(text)  # an id must not be able to drive the terminal


def ranged(value: float | None, low: float | None, high: float | None, form: str = ".4g") -> str:
    return "-" if value is None else f"{value:{form}} ({low:{form}} to {high:{form}})"


def field_rows(fields: Mapping[str, object]) -> list[list[str]]:
    return [[f"{name.replace('_', ' ')}:", cell(name, value)] for name, value in fields.items()]


def table_rows(columns: Mapping[str, Iterable[object]]) -> list[Sequence[str]]:
    """With the headings first."""
    return list(zip(*([name.upper(), *_cells(name, list(it))] for name, it in columns.items()), strict=True))


def _cells(name: str, values: list[Any]) -> Iterable[str]:
    """`cell` of each. A long column is plain text, or has few distinct values."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str} and None not in values and "".join(values).isprintable():
        return values
    if kinds in (set(), {int}, {float}, {bool}):
        return map({value: cell(name, value) for value in set(values)}.__getitem__, values)
    return (cell(name, value) for value in values)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Cells are never cut short, so that an id can be copied. Quick for a million rows."""
    columns = (map(itemgetter(at), rows) for at in range(len(rows[0]) if rows else 0))
    line = "  ".join(f"%-{min(max(map(len, column)), _MAX_ALIGNED_WIDTH)}s" for column in columns)
    return "\n".join([(line % tuple(row)).rstrip() for row in rows])
