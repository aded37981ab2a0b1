"""The devices that are checked in, by column."""

import threading
from dataclasses import dataclass

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.columns import ClientColumns, is_unknown, unknown_value
from cohortd_server.selection.state.arrays import grown, sorted_distinct, with_room
from cohortd_server.selection.state.directory import Directory
from cohortd_server.selection.state.ids import NO_NAME, Ids, scramble

GATEWAY = "gateway"
"""The attribute that holds each device's gateway."""
STAY = "stay_seconds"
"""The column of how long each had been present without a break, at its latest check-in."""

_ROW_BYTES = 33
_NEW_DEVICE_BYTES = 128  # with a usual id, and its share of the index
_CHUNK = 1 << 17  # keeps temporaries in cache
_COUNTED_ROWS = 8_192


def fingerprints(keys: Array) -> Array:
    """32 well-mixed bits for each key, the same on every replica."""
    return (scramble(keys ^ (keys >> np.uint64(32))) >> np.uint64(32)).astype(np.uint32)


@dataclass(frozen=True)
class Lottery:
    """Gives each device a ticket that depends on the salt and its id alone."""

    salt: int

    def winners(self, prints: Array, share: float) -> Array:
        """Indexes of about this share of these fingerprints. A larger share only adds to them."""
        if share >= 1 or not len(prints):
            return np.arange(len(prints))
        parts = []
        for start in range(0, len(prints), _CHUNK):
            tickets = prints[start : start + _CHUNK] ^ np.uint32(self.salt >> 32)
            tickets *= np.uint32(self.salt & 0xFFFFFFFF | 1)
            parts.append(np.flatnonzero(tickets < np.uint32(share * 2**32)) + start)
        return np.concatenate(parts)


class PresenceTable:
    """Each device's latest check-in. Hold `lock` for every use but that of `nbytes`.

    Rows differ between replicas, so no answer may depend on their order. Row 0 is never present.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.now_ms = 0
        self.clear()

    def clear(self) -> None:
        self.directory = Directory()
        self.columns: dict[str, Array] = {}
        self._labels: dict[str, Directory] = {}
        self._free = np.empty(0, np.intp)
        self._expires_ms = np.zeros(1, np.int64)
        self._kept_ms = np.zeros(1, np.int64)  # when every check-in of the device so far has expired
        self._batches = np.zeros(1, np.int64)
        self._ttl_ms = np.zeros(1, np.int32)
        self._prints = np.zeros(1, np.uint32)
        self._as_text = np.zeros(1, bool)

    # Reading

    def present(self) -> Array:
        """A flag for each row."""
        return self._expires_ms[: self.directory.size] > self.now_ms

    def roughly_present(self) -> int:
        """A count that is exact in a small fleet, and costs no more in a large one."""
        step = 1 + self.directory.size // _COUNTED_ROWS
        return step * int(np.count_nonzero(self._expires_ms[::step] > self.now_ms))

    def find(self, ids: Ids) -> Array:
        """The row of each id, or 0 if it is not present."""
        rows = self.directory.find(ids)
        rows *= self._expires_ms.take(rows) > self.now_ms
        return rows

    def drawn(self, lottery: Lottery, share: float) -> Array:
        rows = lottery.winners(self._prints[: self.directory.size], share)
        present: Array = rows[self._expires_ms.take(rows) > self.now_ms]
        return present

    def candidates(self, rows: Array) -> ClientColumns:
        """These devices. What it has of them holds only until the lock is released."""
        return ClientColumns(
            self.directory.ids(rows),
            sent_as_text=True,
            columns=self.columns,
            places=rows,
            labels={name: known.ids(np.arange(1, known.size)) for name, known in self._labels.items()},
        )

    def stays(self, rows: Array) -> Array:
        """How long these devices have been present by now, in seconds. Row 0 has only just come."""
        if STAY not in self.columns:
            return np.zeros(len(rows), np.float32)
        since_ms = self.now_ms - self._expires_ms.take(rows) + self._ttl_ms.take(rows)
        return np.where(rows, self.columns[STAY].take(rows) + since_ms / 1000, 0).astype(np.float32)

    def is_number(self, rows: Array) -> list[bool]:
        return list((~self._as_text[rows]).tolist())

    def gateway_keys(self, rows: Array) -> Array:
        return self.columns[GATEWAY][rows] if GATEWAY in self.columns else np.full(len(rows), NO_NAME)

    def gateway_names(self, keys: Array) -> list[str]:
        known = self._labels.get(GATEWAY) or Directory()
        distinct, at = np.unique(keys, return_inverse=True)
        return list(np.array(known.texts(known.find_keys(distinct)), object)[at])

    def labels_with(self, name: str, keys: Array) -> int:
        """How many values this attribute would have with these distinct ones."""
        known = self._labels.get(name) or Directory()
        return known.clients + int(np.count_nonzero(known.find_keys(keys) == 0))

    def latest_batches(self, ids: Ids) -> Array:
        """The batch that each device's row rests on, or 0."""
        return self._batches.take(self.directory.find(ids))

    def rows_by_batch(self) -> dict[int, int]:
        batches, counts = np.unique(self._batches, return_counts=True)
        return dict(zip(batches.tolist(), counts.tolist(), strict=True))

    # Changing

    def write(self, devices: ClientColumns, time_ms: int, ttl_ms: int, batch: int = 0) -> None:
        """Replace these devices' check-ins with one made at that time. With no time to live, they leave."""
        rows, expires_ms = self.directory.find(devices.ids), time_ms + ttl_ms if ttl_ms else 0
        if len(new := np.flatnonzero(rows == 0)):
            rows[new] = self._add(devices.ids.take(new))
        self._expires_ms[rows], self._ttl_ms[rows], self._batches[rows] = expires_ms, ttl_ms, batch
        self._kept_ms[rows] = np.maximum(self._kept_ms.take(rows), expires_ms)
        self._as_text[rows] = devices.sent_as_text
        for name, values in devices.columns.items():
            if name not in self.columns or self.columns[name].shape[1:] != values.shape[1:]:
                shape = len(self._batches), *values.shape[1:]
                self.columns[name] = np.full(shape, unknown_value(values), values.dtype)
        for name, column in self.columns.items():
            column[rows] = devices.columns.get(name, unknown_value(column))
        for name, labels in devices.labels.items():
            self._learn_labels(name, labels)

    def _add(self, ids: Ids) -> Array:
        reused, self._free = self._free[: len(ids)], self._free[len(ids) :]
        rows = np.concatenate((reused, self.directory.size + np.arange(len(ids) - len(reused))))
        self.directory.put(rows, ids)
        if (size := self.directory.size) > len(self._batches):
            for name in ("_expires_ms", "_ttl_ms", "_kept_ms", "_batches", "_prints", "_as_text"):
                setattr(self, name, grown(getattr(self, name), size))
            for name, values in self.columns.items():
                self.columns[name] = grown(values, size, np.array(unknown_value(values), values.dtype))
        self._prints[rows] = fingerprints(ids.keys)
        return rows

    def _learn_labels(self, name: str, labels: Ids) -> None:
        known = self._labels.get(name) or self._labels.setdefault(name, Directory())
        if len(new := np.flatnonzero(known.find_keys(labels.keys) == 0)):
            new = new[np.unique(labels.keys[new], return_index=True)[1]]
            known.put(known.size + np.arange(len(new)), labels.take(new))

    def erase(self, batches: list[int], fingerprint: int) -> None:
        """Wipe a device that is known only by its fingerprint and by the batches that named it."""
        rows = np.flatnonzero(self._prints == fingerprint)
        self.wipe(rows[np.isin(self._batches[rows], batches)])

    def sweep(self) -> None:
        """Wipe the devices whose every check-in has expired. Until then a row keeps the latest on record."""
        rows = np.flatnonzero(self._kept_ms[: self.directory.size] <= self.now_ms)
        self.wipe(rows)

    def wipe(self, rows: Array) -> None:
        """The columns and labels that only these devices had go with them."""
        if not len(rows := rows[self.directory.occupied(rows)]):
            return
        if len(rows) == self.directory.clients:
            self.clear()
            return
        self.directory.vacate(rows)
        self._free = np.concatenate((self._free, rows))
        self._expires_ms[rows] = self._kept_ms[rows] = self._batches[rows] = self._prints[rows] = 0
        for name, values in list(self.columns.items()):
            values[rows] = unknown_value(values)
            known = self._labels.pop(name, None)
            if is_unknown(values).all():
                del self.columns[name]
            elif known:
                used = known.find_keys(sorted_distinct(values))
                self._learn_labels(name, known.ids(used[used != 0]))

    # Memory

    @property
    def nbytes(self) -> int:
        parts = [self.directory, *list(self.columns.values()), *list(self._labels.values())]
        return _ROW_BYTES * len(self._batches) + sum(part.nbytes for part in parts)  # type: ignore[attr-defined]

    def growth(self, devices: ClientColumns, new: int) -> int:
        """Roughly by how many bytes a write would raise `nbytes`, if this many of its devices are new."""
        row_bytes = {name: values[:1].nbytes for name, values in (self.columns | devices.columns).items()}
        added = sum(size for name, size in row_bytes.items() if name not in self.columns)
        return added * with_room(self.directory.size) + new * (_NEW_DEVICE_BYTES + sum(row_bytes.values()))
