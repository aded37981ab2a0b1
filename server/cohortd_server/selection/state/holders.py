"""Which rounds hold a lease on each client."""

from bisect import insort

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.state.arrays import grown, highest


class Holders:
    """Rounds go by serial. Only a client with a capacity has more than one holder."""

    def __init__(self) -> None:
        self._oldest = np.zeros(1, np.int64)  # by row; the last stays 0, for clipped reads
        self._shared: dict[int, list[int]] = {}  # by row: all the holders in order, where there are several

    def oldest(self, rows: Array) -> Array:
        """The first holder of each row, or 0."""
        return self._oldest.take(rows, mode="clip")

    def of(self, row: int) -> list[int]:
        oldest = self._oldest.item(row) if row < len(self._oldest) else 0
        return self._shared.get(row) or ([oldest] if oldest else [])

    def of_any(self, rows: Array) -> set[int]:
        oldest = self.oldest(rows)
        held = np.flatnonzero(oldest)
        shared = filter(None, map(self._shared.get, rows[held].tolist())) if self._shared else ()
        return set(oldest[held].tolist()).union(*shared)

    def rows(self) -> Array:
        """Of the clients that are leased."""
        return np.flatnonzero(self._oldest != 0)

    def count(self) -> int:
        """Of the clients that are leased."""
        return int(np.count_nonzero(self._oldest))

    def take(self, rows: Array, serials: Array | int) -> None:
        """The rows must be distinct."""
        rows = rows.astype(np.intp)
        self._oldest = grown(self._oldest, highest(rows) + 2)
        before = self._oldest[rows]
        self._oldest[rows] = serials
        for at in before.nonzero()[0].tolist():
            row = rows.item(at)
            holders = self._shared.setdefault(row, [before.item(at)])
            insort(holders, self._oldest.item(row))
            self._oldest[row] = holders[0]

    def release(self, rows: Array, serials: Array | int) -> None:
        """A row that its round does not hold is left as it is."""
        rows = rows.astype(np.intp)
        self._oldest[rows[self.oldest(rows) == serials]] = 0
        if not self._shared:
            return
        for row, serial in zip(rows.tolist(), np.broadcast_to(serials, len(rows)).tolist(), strict=True):
            if serial in (holders := self._shared.get(row, [])):
                holders.remove(serial)
                self._oldest[row] = holders[0]
                if len(holders) == 1:
                    del self._shared[row]
