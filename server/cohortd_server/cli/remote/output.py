"""Answers as tables for people, or as JSON for programs."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from cohortd.tables import text
from cohortd.tables.text import cell as cell
from cohortd.tables.text import ranged as ranged


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def time_text(unix_time: float | None) -> str:
    """ISO 8601 in UTC, to the millisecond. Empty for None."""
    if unix_time is None:
        return ""
    return (
        datetime.fromtimestamp(round(unix_time, 3), UTC)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )


def print_rows(rows: Sequence[Sequence[str]]) -> None:
    print(text.aligned(rows))


def print_table(items: Iterable[Any], columns: Sequence[str]) -> None:
    """One row an item. They are all mappings, or all have these attributes."""
    items = list(items)
    get = itemgetter if items and isinstance(items[0], Mapping) else attrgetter
    print_rows(text.table_rows({name: map(get(name), items) for name in columns}))


def print_fields(fields: Mapping[str, object]) -> None:
    print_rows(text.field_rows(fields))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
