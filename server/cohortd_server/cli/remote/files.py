"""Candidates and results from CSV or JSON Lines."""

import csv
import difflib
import io
import itertools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np

from cohortd import Candidates, Results
from cohortd.columns import CANDIDATE_COLUMNS, RESULT_COLUMNS, Column, label_text
from cohortd.errors import InvalidRequest
from cohortd_server.cli.remote import cells

_ID_HEADINGS = {"id", "client", "client_id", "clientid", "node_id"}
_LINES_ABOVE_HEADER = 50
_CLASS_HEADING = re.compile(r"(label|class)(_counts?)?_[0-9]+")
_WORDS: dict[str, Callable[[str], Any]] = {
    "flag": cells.flag,
    "network": lambda cell: None if cells.is_blank(cell) else cell,
    "outcome": lambda cell: cell or "completed",
}


@dataclass
class Sheet:
    columns: Mapping[str, Sequence[str]]
    lines: Sequence[int]
    decimal: str | None
    """The decimal mark to assume where no cell tells."""

    def convert(self, name: str, parse: Callable[[str], Any]) -> list[Any]:
        column, values = self.columns[name], {}
        for cell in dict.fromkeys(column):
            try:
                values[cell] = parse(cell.strip())
            except InvalidRequest as error:
                raise InvalidRequest(
                    f"line {self.lines[column.index(cell)]}: {name} is {cell!r}: {error}"
                ) from None
        return list(map(values.__getitem__, column))


def heading(text: str) -> str:
    name = re.sub(r"[\s_.-]+", "_", text.strip(" \t\xa0#\ufeff").lower())
    return "id" if name in _ID_HEADINGS else name


def _headings(texts: Sequence[str], line: int) -> list[str]:
    names = list(map(heading, texts))
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InvalidRequest(f"line {line}: two columns are both {name!r}; remove or rename one")
    return names


def _find_header(text: str, known: Mapping[str, Column]) -> tuple[int, str]:
    """How many lines come above the header, and the separator. A title may itself say "client"."""
    found = []
    for above, line in enumerate(itertools.islice(io.StringIO(text, newline=""), _LINES_ABOVE_HEADER)):
        for separator in ",;\t|":
            row = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
            names = list(map(heading, next(row, [])))
            if "id" in names:
                found.append((-len(known.keys() & names), -len(set(names) - {""}), above, separator))
    if not found:
        raise InvalidRequest(
            "no header has a column named id: start the file with a row such as id,num_samples"
        )
    return min(found)[2:]


def _csv_sheet(text: str, known: Mapping[str, Column]) -> Sheet:
    above, separator = _find_header(text, known)
    body = itertools.islice(io.StringIO(text, newline=""), above, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    rows, lines = [], []
    try:
        header = next(reader)
        names, width = _headings(header, above + 1), len(header)
        for row in reader:
            if not "".join(row).strip() or row == header:
                continue
            if len(row) != width:
                row = _fitted(row, width, above + reader.line_num)
            rows.append(row)
            lines.append(above + reader.line_num)
    except csv.Error as error:
        raise InvalidRequest(f"line {above + reader.line_num}: {error}; check its quotes") from None
    columns = zip(*rows, strict=True) if rows else [()] * width
    named = {name: column for name, column in zip(names, columns, strict=True) if name}
    return Sheet(named, lines, "." if separator == "," else None)


def _fitted(row: list[str], width: int, line: int) -> list[str]:
    if "".join(row[width:]).strip():
        raise InvalidRequest(
            f"line {line}: {len(row)} cells under {width} headings; quote any that holds the separator"
        )
    if len(row) == 1:
        raise InvalidRequest(
            f"line {line}: {row[0]!r} is alone in its row; remove it, or add the other cells"
        )
    return (row + [""] * width)[:width]


def _json_sheet(text: str) -> Sheet:
    if text.lstrip().startswith("["):
        numbered: list[tuple[int, Any]] = list(enumerate(_json(text, 1, list[dict[str, Any]]), 1))
    else:
        lines = enumerate(re.split(r"\r\n?|\n", text), 1)
        numbered = [(number, _json(line, number, dict[str, Any])) for number, line in lines if line.strip()]
    columns: dict[str, list[str]] = {"id": [""] * len(numbered)}
    headings: dict[tuple[str, ...], list[str]] = {}
    for at, (number, record) in enumerate(numbered):
        for key in [key for key, value in record.items() if isinstance(value, list | dict)]:
            nested = record.pop(key)
            record |= (
                nested
                if isinstance(nested, dict)
                else {f"{key}_{i}": value for i, value in enumerate(nested)}
            )
        keys = tuple(record)
        names = headings.get(keys) or headings.setdefault(keys, _headings(keys, number))
        for name, value in zip(names, record.values(), strict=True):
            if name not in columns:
                columns[name] = [""] * len(numbered)
            columns[name][at] = value if isinstance(value, str) else label_text(value)
    return Sheet(dict(columns), [number for number, _ in numbered], ".")


def _json(text: str, line: int, kind: Any) -> Any:
    try:
        return msgspec.convert(json.loads(text), kind)
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidRequest(f"line {line}: {error}; write one JSON object a line") from None


def _read(
    data: bytes, encoding: str | None, decimal: str | None, known: Mapping[str, Column]
) -> tuple[list[str], dict[str, Any], dict[str, list[str]]]:
    """The ids, the columns in `known`, and the other columns."""
    if decimal not in (None, ".", ","):
        raise InvalidRequest(f"--decimal is {decimal!r}: give . or ,")
    try:
        text = data.decode(encoding or json.detect_encoding(data))
    except (UnicodeDecodeError, LookupError) as error:
        raise InvalidRequest(
            f"{error}: save the file as UTF-8, or give its --encoding, such as cp1252"
        ) from None
    text = re.sub(r"(?m)^```\w*\r?$", "", text) if "```" in text else text  # pasted from a chat
    sheet = _json_sheet(text) if re.match(r"\s*(\{|\[\s*[{\]])", text) else _csv_sheet(text, known)
    classes = [name for name in sheet.columns if _CLASS_HEADING.fullmatch(name) and "label_counts" in known]
    classes.sort(key=lambda name: int(name.rpartition("_")[2]))
    numeric = [name for name in sheet.columns if name in known and known[name].kind == "number"]
    told = cells.decimal_mark(cell.strip() for name in numeric for cell in sheet.columns[name])
    mark = decimal or told or sheet.decimal

    words = _WORDS | {"name": partial(cells.label, mark=mark)}

    def numbers(name: str) -> Any:
        whole = name == "num_samples" or name in classes
        if mark == "." and not (whole and "." in "".join(sheet.columns[name])):
            with suppress(ValueError):
                return np.array(sheet.columns[name], np.float64)
        return sheet.convert(name, partial(cells.number, mark=mark, whole=whole))

    columns, others = {name: numbers(name) for name in numeric}, {}
    if classes:
        columns["label_counts"] = np.column_stack(list(map(numbers, classes)))
    for name in sorted(sheet.columns.keys() - {"id", *numeric, *classes}):  # a repeat sends the same bytes
        if name not in known:
            if meant := difflib.get_close_matches(name, known, 1, 0.85) or [
                c for c in known if name == c.split("_")[0]
            ]:
                raise InvalidRequest(f"the column {name!r} looks like {meant[0]!r}: rename it")
            others[name] = sheet.convert(name, words["name"])
        elif known[name].kind == "matrix":
            if any(map(str.strip, sheet.columns[name])):
                raise InvalidRequest("give label_counts as one column a class: label_0, label_1 and so on")
        else:
            columns[name] = sheet.convert(name, words[known[name].kind])
    return sheet.convert("id", cells.client_id), columns, others


def read_candidates(data: bytes, encoding: str | None = None, decimal: str | None = None) -> Candidates:
    """Columns that are not built in become attributes."""
    ids, columns, others = _read(data, encoding, decimal, CANDIDATE_COLUMNS)
    return Candidates(ids, attributes=others, **columns)


def read_results(data: bytes, encoding: str | None = None, decimal: str | None = None) -> Results:
    ids, columns, others = _read(data, encoding, decimal, RESULT_COLUMNS)
    return Results(ids, **columns, **others)  # an ignored "status" column would turn failures into successes
