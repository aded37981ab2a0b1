"""A data frame of clients: which column is which."""

import numbers
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from cohortd.arrays import Array
from cohortd.columns import Column, pack_columns
from cohortd.errors import InvalidRequest
from cohortd.tables import headings, libraries

_ROW_NUMBERS = re.compile(r"index|level_\d+|Unnamed: \d+|__index_level_\d+__")  # as pandas names them


@lru_cache(64)
def _meanings(
    columns: tuple[Any, ...], levels: tuple[Any, ...], known: tuple[str, ...]
) -> tuple[dict[str, Any], list[Any], list[str]]:
    """Each heading by what it means, the index's levels that no column repeats, and the label counts."""

    def meaning(name: object) -> str:
        """The name of the built-in column, however it is cased or spaced. Others keep their own."""
        spelt = headings.spelt(headings.heading(str(name)), known)
        counts = "label_counts" in known and headings.classes([spelt])
        return spelt if spelt == "id" or spelt in known or counts else str(name)

    if nested := [name for name in columns if isinstance(name, tuple)]:
        raise InvalidRequest(f"the column {nested[0]} has headings on several levels: give each one name")
    kept = [name for name in levels if meaning(name) not in map(meaning, columns)]
    names = headings.distinct([(meaning(name), name) for name in (*columns, *kept)])
    return names, kept, headings.classes(names if "label_counts" in known else ())


class Frame:
    """Its columns are handed on as their library holds them. A named pandas index counts as columns."""

    def __init__(self, native: Any, known: Mapping[str, Column]) -> None:
        self._nw, self._known = libraries.narwhals(), known
        frame = self._opened(native)
        self._frame, self._index = frame.to_native(), self._nw.maybe_get_index(frame)
        levels = () if self._index is None else tuple(it for it in self._index.names if it is not None)
        self._names, self._levels, counts = _meanings(tuple(frame.columns), levels, tuple(known))
        self._classes = [] if "label_counts" in self._names else counts
        if "id" not in self._names:
            raise InvalidRequest(self._without_ids())
        self._others = [name for name in self._names if name not in ("id", *known, *self._classes)]

    def ids(self) -> Any:
        return self._column("id")

    def built_in(self) -> dict[str, Any]:
        columns = {name: self._column(name) for name in self._names if name in self._known}
        return columns | ({"label_counts": self._label_counts()} if self._classes else {})

    def attributes(self, wanted: Collection[str] | None) -> tuple[dict[str, Any], list[str]]:
        """The other columns that are `wanted`, by default all the plain ones; and the names of the rest."""
        if not self._others:
            return {}, []
        by_heading = {headings.heading(name): name for name in wanted or () if name not in self._others}
        sent_as = {name: by_heading.get(headings.heading(name), name) for name in self._others}
        unasked = [name for name in self._others if sent_as[name] not in (wanted or ())]
        given = {*self._names, *(["label_counts"] if self._classes else [])}
        headings.refuse_misspelt(unasked, self._known.keys() - given)
        unused = [name for name in unasked if wanted is not None or not self._is_plain(name)]
        own = [(sent_as[name], self._column(name)) for name in self._others if name not in unused]
        return headings.distinct(own), unused

    def _opened(self, native: Any) -> Any:
        nw = self._nw
        try:
            frame = nw.from_native(native, pass_through=True)
            if frame is native and not isinstance(frame, nw.DataFrame | nw.LazyFrame):  # a record batch, say
                frame = nw.from_arrow(native, backend="pyarrow")
        except (TypeError, nw.exceptions.DuplicateError) as error:
            raise InvalidRequest(f"this {type(native).__name__} cannot be read: {error}") from None
        return frame.collect() if isinstance(frame, nw.LazyFrame) else frame

    def _column(self, name: str) -> Any:
        if (given := self._names[name]) in self._levels:
            return self._index.get_level_values(given)
        return self._frame[given]  # several times quicker than through narwhals

    def _label_counts(self) -> Array:
        columns = {name: self._column(name) for name in self._classes}
        packed: Any = pack_columns(columns, dict.fromkeys(columns, Column("number")), len(self._frame))
        return np.column_stack(list(packed.values()))

    def _is_plain(self, name: str) -> bool:
        """Whether it holds texts, numbers or booleans, and not row numbers, times, lists or other objects."""
        if _ROW_NUMBERS.fullmatch(name):
            return False
        nw, native = self._nw, self._column(name)
        column = nw.from_native(
            native.to_series() if self._names[name] in self._levels else native, series_only=True
        )
        if column.dtype == nw.Object:
            return all(
                isinstance(it, str | numbers.Number | np.bool_) for it in column.drop_nulls().head(100)
            )
        return not (column.dtype.is_nested() or column.dtype.is_temporal() or column.dtype == nw.Binary)

    def _without_ids(self) -> str:
        likely = [name for name in self._names if re.search(r"id$|^(client|node|device)s?$", name.lower())]
        fix = (
            f"rename {likely[0]!r} if it holds the ids" if likely else "rename the one with the clients' ids"
        )
        index = "" if self._index is None else ". If they are the index, use frame.rename_axis('id')"
        return f"the frame has no column named id, only {list(self._names)!s:.300}: {fix}{index}"
