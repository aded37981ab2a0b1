"""Values as plain text, for the command line and for `print`."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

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
    cells = ([name.upper(), *(cell(name, it) for it in values)] for name, values in columns.items())
    return list(zip(*cells, strict=True))


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Cells are never cut short, so that an id can be copied. Quick for 100,000 rows."""
    widths = [min(max(map(len, column)), _MAX_ALIGNED_WIDTH) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
