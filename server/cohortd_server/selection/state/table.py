"""Fixed-size records, for those clients that have one."""

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.state.arrays import gather, grown, highest, opaque, with_room
from cohortd_server.selection.state.hash_index import HashIndex

_ROWS_PER_RECORD = 3  # a table that holds one row in this many has a place for every row
_SCANNED_BYTES = 48  # of each record, the most that is also kept by column


def cut(records: Array, size: int) -> Array:
    """A view of the first `size` bytes of each record."""
    return np.ndarray(len(records), f"V{size}", records, strides=records.strides)


class Table:
    """Records by row number. A row that was never written, or was cleared, reads as `blank`.

    Memory follows the records held. While they are few among the rows, an index gives each row's place;
    once they are many, a row's place is its number.

    A commit reads and writes a few whole records, while a strategy scans one field of very many. So records
    lie side by side, and a field that is scanned gets a contiguous copy that writes keep current.
    """

    def __init__(self, blank: Array) -> None:
        self.dtype = blank.dtype
        self._blank = opaque(blank)
        self._scan_allowance = min(blank.itemsize, _SCANNED_BYTES) if len(blank.dtype) > 1 else 0
        self._reset()

    def _reset(self) -> None:
        self._records = self._blank.copy()  # the last record stays blank, for clipped reads
        self._scanned: dict[str, Array] = {}
        self._index: HashIndex | None = None
        self._rows = np.zeros(1, np.uint64)  # with an index: the row at each place
        self._used, self._cleared = 1, 0

    # Reading

    def places(self, rows: Array) -> Array:
        """Where these rows lie, until the next write."""
        if self._index is None:
            return rows
        return self._index.find(self._rows, rows.astype(np.int64, copy=False).view(np.uint64))

    def every_place(self) -> Array:
        return np.arange(len(self._records))

    def read(self, rows: Array) -> Array:
        """A copy of these records."""
        return self._records.take(self.places(rows), mode="clip").view(self.dtype)

    def scan(self, field: str, places: Array) -> Array:
        """One field at these places."""
        column = self._scanned[field] if field in self._scanned else self._records.view(self.dtype)[field]
        if not column.flags.c_contiguous:
            copied = sum(copy.nbytes for copy in self._scanned.values()) + column.nbytes
            if copied > self._scan_allowance * len(column):
                values: Array = column[np.minimum(places, len(column) - 1)]
                return values
            column = self._scanned[field] = column.copy()
        return gather(column, places)

    def is_held(self, records: Array) -> Array:
        """Which of these whole records are not blank."""
        held: Array = records.view(self._blank.dtype) != self._blank
        return held

    def held_rows(self) -> Array:
        """The rows that have a record, in no order."""
        places = np.flatnonzero(self.is_held(self._records))
        return places if self._index is None else self._rows[places].astype(np.intp)

    def rows_with(self, field: str, end: int, first: int, step: int) -> Array:
        """Those of `range(first, end, step)` in which this field is not zero, in no order."""
        if self._index is None or end // step < self._used:
            rows = np.arange(first, end, step)
            found: Array = rows[self.scan(field, self.places(rows)) != 0]
            return found
        rows = self._rows[np.flatnonzero(self.scan(field, self.every_place()))].astype(np.intp)
        return np.asarray(rows[rows % step == first])

    # Writing

    def write(self, rows: Array, records: Array) -> None:
        """`rows` must be distinct. Records that were `cut` replace only the leading fields."""
        places = self._make_room(rows)
        whole = records.itemsize == self._blank.itemsize
        target = self._records if whole else cut(self._records, records.itemsize)
        target[places] = records = records.view(target.dtype)
        if self._scanned:
            written = (records if whole else self._records.take(places)).view(self.dtype)
            for field, column in self._scanned.items():
                column[places] = written[field]

    def clear(self, rows: Array) -> Array:
        """Blank these rows, and return those of them that had a record."""
        rows = rows[self.is_held(self.read(rows))]
        self.write(rows, np.broadcast_to(self._blank, len(rows)))
        self._cleared += len(rows)
        if self._cleared * 8 > len(self._records):
            self._rebuild(rows[:0])
        return rows

    def with_layout(self, blank: Array) -> "Table":
        """A copy in another layout. Fields go by name, and the new ones get their defaults."""
        rows, table = self.held_rows(), Table(blank)
        old, new = self.read(rows), np.repeat(blank, len(rows))
        for field in set(self.dtype.names or ()).intersection(blank.dtype.names or ()):
            new[field] = old[field]
        table.write(rows, new)
        return table

    def _make_room(self, rows: Array) -> Array:
        if self._index is None:
            if (top := highest(rows) + 2) <= len(self._records):
                return rows
            if _is_dense(np.count_nonzero(self.is_held(self._records)) + len(rows), top):
                self._records, self._scanned = grown(self._records, top, self._blank), {}
                return rows
        else:
            places = self.places(rows)
            if not len(new := np.flatnonzero(places == 0)):
                return places
            if (used := self._used + len(new)) <= len(self._records) and self._index.has_room(len(new)):
                places[new] = np.arange(self._used, used)
                self._rows[self._used : used], self._used = rows[new], used
                self._index.add(self._rows, places[new])
                return places
        self._rebuild(rows)
        return self.places(rows)

    def _rebuild(self, coming: Array) -> None:
        """Lay the records out afresh, with places for the `coming` rows."""
        held = self.held_rows()
        coming = coming[~self.is_held(self.read(coming))]
        records, rows = self.read(held).view(self._blank.dtype), np.concatenate((held, coming))
        self._reset()
        top = highest(rows) + 2
        if _is_dense(len(rows), top):
            self._records = grown(self._records, top, self._blank)
            self._records[held] = records
            return
        self._used, self._index = len(rows) + 1, HashIndex(64)
        self._records, self._rows = (
            grown(self._records, self._used, self._blank),
            grown(self._rows, self._used),
        )
        self._records[1 : len(held) + 1], self._rows[1 : self._used] = records, rows
        self._index.rebuild(self._rows, np.arange(1, self._used))

    # Memory

    @property
    def nbytes(self) -> int:
        """With the copies that scans may make."""
        index = 0 if self._index is None else self._index.nbytes + self._rows.nbytes
        return len(self._records) * (self._blank.itemsize + self._scan_allowance) + index

    def growth(self, rows: Array) -> int:
        """By how many bytes a write of these rows would raise `nbytes`."""
        top = highest(rows) + 2
        if self._index is None and top <= len(self._records):
            return 0
        room = len(self._records) - self._used
        if self._index and (len(rows) <= room or np.count_nonzero(self.places(rows) == 0) <= room):
            return 0
        held = self.held_rows()
        count = len(held) + int(np.count_nonzero(~self.is_held(self.read(rows))))
        top = max(top, highest(held) + 2)
        each = self._blank.itemsize + self._scan_allowance
        if _is_dense(count, top):
            return with_room(top) * each - self.nbytes
        return with_room(count) * (each + 8) + HashIndex(64).bytes_for(count) - self.nbytes


def _is_dense(records: int | np.intp, rows: int) -> bool:
    return bool(rows <= _ROWS_PER_RECORD * records + 64)
