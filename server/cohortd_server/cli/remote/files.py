"""Candidates and results from a file: which column is which, and how each is read."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from cohortd import Candidates, Results
from cohortd.arrays import BLANK
from cohortd.columns import ATTRIBUTE, CANDIDATE_COLUMNS, RESULT_COLUMNS, Column, parse_outcome
from cohortd.errors import InvalidRequest
from cohortd.tables.headings import classes, distinct, heading, refuse_misspelt, spelt
from cohortd_server.cli.remote import cells, output
from cohortd_server.cli.remote.table_reader import read_table

_SURE_ID = r"id|client|(client|node)_?id"
_LIKELY_ID = r"(?!round|job|run)(.+_id|(site|device|user)id|(.+_)?[gu]uid)"
_WORDS: dict[str, Callable[[Any], Any]] = {
    "flag": cells.flag,
    "network": lambda cell: cell if type(cell) is int else cells.word(cell),
    "outcome": lambda cell: parse_outcome("completed" if cell is None or not str(cell).strip() else cell),
}


def read_candidates(data: bytes, attributes: Collection[str] | None = None, **options: Any) -> Candidates:
    """Of the columns that are not built in, those in `attributes` are kept, or else all that can be."""
    file = ClientFile(data, CANDIDATE_COLUMNS, **options)
    return Candidates(file.ids(), attributes=file.attributes(attributes), **file.built_in())


def read_results(data: bytes, **options: Any) -> Results:
    file = ClientFile(data, RESULT_COLUMNS, **options)
    file.attributes(wanted=())
    return Results(file.ids(), **file.built_in())


class ClientFile:
    def __init__(self, data: bytes, known: Mapping[str, Column], **options: str) -> None:
        """The `options` are `id_column`, `encoding` and `decimal`."""
        id_column = options.get("id_column")
        self._known = known
        self._id_patterns = [re.escape(heading(id_column))] if id_column else [_SURE_ID, _LIKELY_ID]
        columns, self._lines, self._separator = read_table(data, options.get("encoding"), self._likeness)
        self._cells = self._named(columns)
        if len(ids := self._id_names(self._cells)) != 1:
            problem = "two columns could hold the ids" if ids else "no header has a column named id"
            raise InvalidRequest(f"{problem}: name one of {ids or list(columns)!s:.300} with --id-column")
        self._id = ids[0]
        self._classes = classes(self._cells if "label_counts" in known else ())
        numeric = [name for name in known if known[name].kind == "number"] + self._classes
        self._texts = {name: "\n".join(self._cells.get(name, ())) for name in numeric if self._separator}
        self._mark = options.get("decimal") or cells.decimal_mark("\n".join(self._texts.values()))

    def ids(self) -> list[str]:
        plain = self._separator and cells.plain_ids(self._cells[self._id])
        return plain or self._parse(self._id, cells.client_id)

    def built_in(self) -> dict[str, Any]:
        columns = {name: self._values(name) for name in self._known if name in self._cells}
        if self._classes:
            columns["label_counts"] = np.column_stack(list(map(self._numbers, self._classes)))
        return columns

    def attributes(self, wanted: Collection[str] | None) -> dict[str, Any]:
        """A column that is left out is named in a warning, or refused if it seems to be a built-in one."""
        others = sorted(self._cells.keys() - {self._id, *self._known, *self._classes})
        refuse_misspelt(sorted(set(others) - set(wanted or ())), self._known.keys() - self._cells.keys())
        if wanted is None:
            flat = (name for name in others if not {list, dict} & set(map(type, self._cells[name])))
            wanted = [name for name in flat if not name.startswith("unnamed_")]
        if unused := [name for name in others if name not in wanted]:
            output.warn([f"columns not used: {output.cell('', unused)}"])
        return {name: self._values(name) for name in others if name in wanted}

    def _named(self, columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
        return distinct([(spelt(name, self._known), column) for name, column in columns.items()])

    def _id_names(self, names: Collection[str]) -> list[str]:
        matches = ([name for name in names if re.fullmatch(each, name)] for each in self._id_patterns)
        return next(filter(None, matches), [])

    def _likeness(self, headings: Iterable[str]) -> tuple[bool, int]:
        names = {spelt(name, self._known) for name in headings}
        return bool(self._id_names(names)), len(names & {"id", *self._known})

    def _values(self, name: str) -> Any:
        column = self._known.get(name, ATTRIBUTE)
        if column.kind == "number":
            return self._numbers(name, column.seconds)
        if column.kind in _WORDS:
            return self._parse(name, _WORDS[column.kind])
        if not self._separator:
            return self._cells[name]
        if column.kind == "matrix" and any(self._cells[name]):
            raise InvalidRequest("give label_counts as one column a class: label_0, label_1 and so on")
        return self._parse(name, partial(cells.label, mark=self._mark)) if column.kind == "name" else None

    def _numbers(self, name: str, seconds: bool = False) -> Any:
        # Where commas separate, a point is decimal, and a comma in a count marks thousands.
        usual = name in ("num_samples", *self._classes) or "," not in self._texts.get(name, "")
        mark = self._mark or ("." if usual and self._separator in (",", None) else None)
        if self._separator and (mark == "." or "." not in self._texts[name]):
            with suppress(ValueError):  # the whole column at once, unless a cell needs more
                texts = (cell.replace(mark or ".", ".") for cell in self._cells[name])
                return np.array([BLANK if text.lower() in cells.BLANKS else text for text in texts], float)
        return self._parse(name, partial(cells.number, mark=mark, seconds=seconds))

    def _parse(self, name: str, parse: Callable[[Any], Any]) -> list[Any]:
        """Parses each distinct cell once. An error gains its line."""
        once, values = lru_cache(None, typed=True)(parse), []
        try:
            for cell in self._cells[name]:
                values.append(once(cell))
        except (InvalidRequest, TypeError, ValueError) as error:
            cause = "give a single value" if isinstance(cell, list | dict) else error
            raise InvalidRequest(f"{self._place(len(values))}: {name} is {cell!r:.80}: {cause}") from None
        return values

    def _place(self, row: int) -> str:
        return f"{'line' if self._separator else 'record'} {self._lines[row]}"
