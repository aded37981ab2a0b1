"""CSV or JSON to columns of cells. A CSV cell is text, and a JSON value keeps its type."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

from cohortd.errors import InvalidRequest
from cohortd.tables.headings import distinct, heading

Table = tuple[dict[str, list[Any]], Sequence[int], str | None]
"""The columns, each row's line and the separator. For JSON: the columns, each record's number and None."""
Likeness = Callable[[Iterable[str]], tuple[bool, int]]
"""Of some headings: whether one can be the ids', and how many are built in."""

_LINES_ABOVE_HEADER = 50
_NOT_SPACE = re.compile(r"\S")
_NO_TABLE = 'the JSON is not a table of clients: give a list such as [{"id": "a", "loss": 0.5}]'


def read_table(data: bytes, encoding: str | None, likeness: Likeness) -> Table:
    try:
        text = data.decode(encoding or json.detect_encoding(data)).replace("\ufeff", "")
    except (UnicodeDecodeError, LookupError) as error:
        raise InvalidRequest(f"{error}: save it as CSV in UTF-8, or give --encoding, say cp1252") from None
    text = re.sub(r"(?m)^```\w*\r?$", "", text) if "`" in text else text  # pasted with its code fence
    if not _NOT_SPACE.search(text):
        raise InvalidRequest("the file is empty")
    return (_json_table if re.match(r"\s*(//|\{|\[(?![^\W\d]))", text) else _csv_table)(text, likeness)


def _csv_table(text: str, likeness: Likeness) -> Table:
    def rank(choice: tuple[int, str]) -> tuple[int, ...]:
        names = set(map(heading, next(rows([top[choice[0]][:100_000]], delimiter=choice[1]))))
        return *likeness(names), sum(name[:1].isalpha() for name in names)

    rows, file = partial(csv.reader, skipinitialspace=True), io.StringIO(text, newline="")
    top = list(itertools.islice(file, _LINES_ABOVE_HEADER))
    above, separator = max(itertools.product(range(len(top)), ",;\t|"), key=rank)
    reader, cells, lines = rows(itertools.chain(top[above:], file), delimiter=separator, strict=True), [], []
    try:
        width = len(header := next(reader))
        for row in reader:
            if len(row) != width or not row[0].strip() or row == header:
                if row == header or not "".join(row).strip():  # files joined end to end repeat the header
                    continue
                if len(row) == 1 or "".join(row[width:]).strip():
                    raise csv.Error(f"{len(row)} cells under {width} headings, starting {row[0]!r:.40}")
                row = (row + [""] * width)[:width]
            cells += row
            lines.append(above + reader.line_num)
    except csv.Error as error:
        raise InvalidRequest(f"line {above + reader.line_num}: {error}; mind quotes and separators") from None
    used = [at for at, name in enumerate(header) if heading(name) or "".join(cells[at::width]).strip()]
    columns = distinct([(heading(header[at]) or f"unnamed_{at + 1}", cells[at::width]) for at in used])
    return columns, lines, separator


def _json_table(text: str, likeness: Likeness) -> Table:
    decoder = json.JSONDecoder(object_pairs_hook=partial(distinct, what="keys of an object"))
    values, end = [], 0
    while found := _NOT_SPACE.search(text, end):  # one document, or several as in JSON Lines
        try:
            value, end = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            raise InvalidRequest(
                f"invalid JSON near {text[max(error.pos - 9, 0) :]!r:.30}: {error}"
            ) from None
        values.append(value)
    rows = list(map(_row, values if len(values) > 1 else _records(values[0], likeness)))
    names = dict.fromkeys(itertools.chain.from_iterable(rows)) or ["id"]
    return {name: [row.get(name) for row in rows] for name in names}, range(1, len(rows) + 1), None


def _records(document: Any, likeness: Likeness) -> list[Any]:
    """From a list, alone or in a wrapper; an object of columns; an object keyed by id; or one record."""
    if isinstance(document, list):
        return document
    kinds, (has_id, named) = set(map(type, document.values())), likeness(map(heading, document))
    lists = [value for value in document.values() if isinstance(value, list)]
    if kinds == {list} and has_id and len(set(map(len, lists))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    if len(lists) == 1 and (len(document) == 1 or set(map(type, lists[0])) == {dict}):
        return lists[0]
    if has_id and kinds - {dict, list}:
        return [document]
    if kinds - {dict}:
        raise InvalidRequest(_NO_TABLE + (", or columns of one length" if has_id else ""))
    if len(document) == 1 and set(map(type, (inner := next(iter(document.values()))).values())) == {dict}:
        document = inner
    elif has_id or named:  # as pandas writes it: each column maps the index to a value
        keys = dict.fromkeys(itertools.chain.from_iterable(document.values()))
        document = {key: {name: column.get(key) for name, column in document.items()} for key in keys}
    return [r if "id" in r or key in r.values() else {"key_id": key} | r for key, r in document.items()]


@lru_cache(64)
def _flat_headings(keys: tuple[str, ...]) -> list[str]:
    """A log's million records mostly have the same keys."""
    return list(distinct([(heading(key), None) for key in keys], "fields of a record"))


def _row(record: Any) -> dict[str, Any]:
    """The fields of an inner object are columns too. A bare value is an id."""
    if isinstance(record, list):
        raise InvalidRequest(_NO_TABLE)
    if isinstance(record, dict) and dict not in map(type, record.values()):
        return dict(zip(_flat_headings(tuple(record)), record.values(), strict=True))
    cells = []
    for key, value in record.items() if isinstance(record, dict) else [("id", record)]:
        inner = value.items() if isinstance(value, dict) else [(key, value)]
        cells += [(heading(f"{key}_{name}" if name.isdecimal() else name), cell) for name, cell in inner]
    return distinct(cells, "fields of a record")
