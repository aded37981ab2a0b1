"""The Redis commands that go with one commit."""

from collections.abc import Iterable, Mapping

import msgspec
import numpy as np

from cohortd_server.store.base import ARCHIVE_OVERHEAD, RECEIPT_BYTES, ROUND_BYTES
from cohortd_server.store.redis.keys import Keys
from cohortd_server.store.redis.table_pages import Pages


class Writes:
    """Commands for `writes.lua`, which name their keys by position in `keys`, as Redis Cluster requires.

    They travel as few arguments, since redis-py spends a microsecond or two on each.
    """

    def __init__(self, names: Keys) -> None:
        self._names = names
        self.keys = list(names.for_scripts)
        self.values: list[bytes] = []
        self._plan: list[tuple[str | int, ...]] = []

    def plan(self, *first: str | int) -> bytes:
        """These, and then the commands. Lua's MessagePack has no binary type: hence `values`."""
        return msgspec.msgpack.encode((*first, self._plan))

    def _position(self, key: str) -> int:
        if key not in self.keys:
            self.keys.append(key)
        return self.keys.index(key) + 1

    def _add(self, command: str, key: str, *arguments: str | int) -> None:
        self._plan.append((command, self._position(key), *arguments))

    def set(self, key: str, value: bytes) -> None:
        self._add("SET", key)
        self.values.append(value)

    def delete(self, key: str) -> None:
        self._add("UNLINK", key)

    def trim_log(self, oldest: int) -> None:
        self._add("TRIM", self._names.log, str(oldest))

    def set_pages(self, key: str, pages: Iterable[tuple[int, bytes]]) -> None:
        numbers, contents = zip(*pages, strict=True)
        ends = np.cumsum(list(map(len, contents)))
        self.set_tables_pages({key: Pages(np.array(numbers), ends, b"".join(contents))})

    def set_tables_pages(self, by_key: Mapping[str, Pages]) -> None:
        for key, pages in by_key.items():
            self._add("PAGES", key)
            self.values += (np.column_stack((pages.numbers, pages.ends)).astype("<u4").tobytes(), pages.data)

    def keep_receipt(self, request_key: bytes, receipt: bytes) -> None:
        order = self._position(self._names.receipt_order)
        self._add("ARCHIVE", self._names.receipts, order, "receipt_bytes", RECEIPT_BYTES, ARCHIVE_OVERHEAD)
        self.values += (request_key, receipt)

    def keep_round(self, serial: int, record: bytes) -> None:
        order = self._position(self._names.round_order)
        self._add("ARCHIVE", self._names.rounds, order, "round_bytes", ROUND_BYTES, ARCHIVE_OVERHEAD)
        self.values += (b"%d" % serial, record)
