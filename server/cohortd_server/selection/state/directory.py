"""Ids to row numbers, for a whole request at once."""

import secrets

import numpy as np

from cohortd.columns import Array, ClientId
from cohortd_server.selection.state.arrays import batches, grown, highest, with_room
from cohortd_server.selection.state.hash_index import HashIndex
from cohortd_server.selection.state.ids import PADDING, Ids, Texts

_MIN_SLOTS = 1 << 15
_ROW_BYTES = 19
_ROWS_PER_STEP = 1 << 16


class Directory:
    """The id of each stored client. Row 0 stands for all others, and a row without an id is vacant."""

    def __init__(self) -> None:
        self.size = 1
        """One more than the highest row that was ever used."""
        self.clients = 0
        self._vacant_key = secrets.randbits(64)
        self._keys = np.zeros(1, np.uint64)
        self._occupied = np.zeros(1, bool)
        self._starts = np.zeros(1, np.int64)
        self._lengths = np.zeros(1, np.int16)
        self._data = np.zeros(PADDING, np.uint8)
        self._data_size = self._wiped_size = 0
        self._index = HashIndex(_MIN_SLOTS)
        self._overflow: dict[int, ClientId] = {}  # by row: the ids whose key another had taken

    def occupied(self, rows: Array) -> Array:
        return self._occupied.take(rows, mode="clip") & (rows < self.size)

    def ids(self, rows: Array) -> Ids:
        """The rows must be occupied."""
        texts = Texts(self._data, self._starts, self._lengths) if self._data_size else None
        return Ids(self._keys, texts).take(rows)

    def texts(self, rows: Array) -> list[str]:
        """The ids as text, which is empty for a vacant row."""
        occupied = self.occupied(rows)
        found = map(str, self.ids(rows[occupied]).tolist())
        return list(found) if occupied.all() else [next(found) if held else "" for held in occupied.tolist()]

    def find_keys(self, keys: Array) -> Array:
        """`find`, by keys alone: sooner, but once in a great while an id is taken for another."""
        return self._index.find(self._keys, keys)

    def find(self, ids: Ids) -> Array:
        """The row of each id, or 0."""
        rows = self.find_keys(ids.keys)
        if ids.texts is not None:
            stored = Texts(self._data, self._starts, self._lengths).take(rows)
            rows *= ids.texts.equal(stored)
        elif self._data_size:
            rows *= self._lengths.take(rows) == 0
        if self._overflow:
            row_of = {client: row for row, client in self._overflow.items()}
            at = np.flatnonzero(np.isin(ids.keys, self._keys[list(self._overflow)]) & (rows == 0))
            rows[at] = [row_of.get(client, 0) for client in ids.take(at).tolist()]
        return rows

    def extend(self, size: int) -> None:
        """Have at least this many rows. The new ones are vacant."""
        if size <= self.size:
            return
        self.size = size
        self._keys = grown(self._keys, self.size, self._vacant_key)
        self._occupied, self._starts, self._lengths = (
            grown(column, self.size) for column in (self._occupied, self._starts, self._lengths)
        )

    def put(self, rows: Array, ids: Ids) -> None:
        """Give these distinct rows these ids, in place of any that they had."""
        self.extend(highest(rows) + 1)
        self.vacate(rows)
        taken = self.find_keys(ids.keys) != 0
        taken[ids.sharing_a_key()] = True
        self._keys[rows], self._occupied[rows] = ids.keys, True
        self.clients += len(rows)
        if ids.texts is not None:
            self._store(rows, ids.texts)
        self._overflow.update(zip(rows[taken].tolist(), self.ids(rows[taken]).tolist(), strict=True))
        if self._index.has_room(len(rows)):
            self._index.add(self._keys, rows[~taken])
        else:
            indexed = self._occupied.copy()
            indexed[list(self._overflow)] = False
            self._index.rebuild(self._keys, np.flatnonzero(indexed))

    def vacate(self, rows: Array) -> None:
        """Wipe the ids of these distinct rows from memory."""
        if not len(rows := rows[self.occupied(rows)]):
            return
        for part in batches(rows, _ROWS_PER_STEP):
            self._data[Texts(self._data, self._starts[part], self._lengths[part]).offsets()] = 0
        self._wiped_size += int(self._lengths[rows].sum())
        self._keys[rows], self._occupied[rows], self._lengths[rows] = self._vacant_key, False, 0
        self.clients -= len(rows)
        self._overflow = {row: client for row, client in self._overflow.items() if self._occupied[row]}
        if 2 * self._wiped_size > self._data_size:
            self._pack_texts()

    def _store(self, rows: Array, texts: Texts) -> None:
        data, lengths = texts.compact(), texts.lengths
        self._starts[rows] = self._data_size + np.cumsum(lengths, dtype=np.int64) - lengths
        self._lengths[rows] = lengths
        self._data = grown(self._data, self._data_size + len(data) + PADDING)
        self._data[self._data_size : self._data_size + len(data)] = data
        self._data_size += len(data)

    def _pack_texts(self) -> None:
        rows, old = np.flatnonzero(self._lengths), Texts(self._data, self._starts, self._lengths)
        self._starts = np.zeros_like(self._starts)
        self._data = np.zeros(self._data_size - self._wiped_size + PADDING, np.uint8)
        self._data_size = self._wiped_size = 0
        for part in batches(rows, _ROWS_PER_STEP):
            self._store(part, old.take(part))

    @property
    def nbytes(self) -> int:
        return _ROW_BYTES * len(self._keys) + self._data.nbytes + self._index.nbytes

    def growth(self, rows: Array, ids: Ids) -> int:
        """By how many bytes `put` would raise `nbytes`."""
        size = highest(rows) + 1
        data = self._data_size + PADDING + (0 if ids.texts is None else int(ids.texts.lengths.sum()))
        return (
            _ROW_BYTES * (size > len(self._keys)) * (with_room(size) - len(self._keys))
            + (data > len(self._data)) * (with_room(data) - len(self._data))
            + self._index.growth(len(rows))
        )


def positions_in(listed: Ids, wanted: Ids) -> Array:
    """Where each of `wanted` stands in `listed`, which must be distinct, or -1."""
    if not len(wanted):
        return np.empty(0, np.intp)
    # A sieve on the keys' low bits leaves few of a long list to look at closely.
    sieve = np.zeros(1 << 16, bool)
    sieve[wanted.keys.astype(np.uint16)] = True
    near = np.flatnonzero(sieve.take(listed.keys.astype(np.uint16)))
    directory = Directory()
    directory.put(np.arange(1, len(near) + 1), listed.take(near))
    positions: Array = np.append(-1, near)[directory.find(wanted)]
    return positions
