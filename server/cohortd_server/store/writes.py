"""The Redis commands that go with one commit."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from cohortd_server.store.keys import Keys

RECEIPT_BYTES = 16 << 20
ROUND_BYTES = 32 << 20
_PAIRS_PER_COMMAND = 2_000  # Lua's unpack stops at 8,000 values


class Writes:
    """Commands for `commit.lua`, which name their keys by position in `keys`, as Redis Cluster requires."""

    def __init__(self, names: Keys) -> None:
        self._names = names
        self.keys = [names.head, names.log, names.turn, names.next_turn, names.receipts]
        self.arguments: list[str | bytes | int] = []

    def _position(self, key: str) -> int:
        if key not in self.keys:
            self.keys.append(key)
        return self.keys.index(key) + 1

    def add(self, command: str, key: str, *arguments: str | bytes | int) -> None:
        self.arguments += (command, self._position(key), len(arguments), *arguments)

    def set_pages(self, key: str, pages: Iterable[tuple[int, bytes]]) -> None:
        flat: Iterator[Any] = itertools.chain.from_iterable(pages)
        while arguments := list(itertools.islice(flat, 2 * _PAIRS_PER_COMMAND)):
            self.add("HSET", key, *arguments)

    def keep_receipt(self, request_key: bytes, receipt: bytes) -> None:
        order = self._position(self._names.receipt_order)
        self.add("ARCHIVE", self._names.receipts, order, "receipt_bytes", RECEIPT_BYTES, request_key, receipt)

    def keep_round(self, serial: int, record: bytes) -> None:
        order = self._position(self._names.round_order)
        self.add("ARCHIVE", self._names.rounds, order, "round_bytes", ROUND_BYTES, serial, record)
