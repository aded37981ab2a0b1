"""A column of ids, held as arrays so that no Python loop runs over candidates.

A text that is the plain decimal form of a uint64 is that number: "7" is 7, and "007" is another client.
Every id has a 64-bit key: the number itself, or a hash of the text. Keys are the same on every replica, since
random draws are made from them. Two texts can share a key, so identity always compares the text.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from cohortd.columns import Array, ClientId, Names, as_sequence, pack_names
from cohortd.errors import InvalidRequest
from cohortd_server.selection import limits

PADDING = limits.ID_BYTES + 8
"""Spare bytes after the last text, so that whole words can be read from any start."""

NO_NAME = np.uint64(2**64 - 1)
"""The key of an empty text: an unknown region, say."""

_CHUNK = 16_384  # keeps temporaries in cache, and one long id from widening all the others
_MAX_DIGITS = 20


def _word_multipliers() -> Array:
    steps = np.arange(1, limits.ID_BYTES // 8 + 1, dtype=np.uint64)
    return scramble(steps) | np.uint64(1)


def scramble(values: Array) -> Array:
    """A bijection on uint64, done in place, after which the high bits depend on every input bit."""
    values *= np.uint64(0x9E3779B97F4A7C15)
    values ^= values >> np.uint64(32)
    values *= np.uint64(0xD6E8FEB86659FD93)
    return values


_MULTIPLIERS = _word_multipliers()


@cache
def _masks(width: int) -> Array:
    keep = np.arange(8 * width) < np.arange(8 * width + 1)[:, None]
    return (keep * np.uint8(255)).view("<u8")


def _window(data: Array, starts: Array, size: int) -> Array:
    """The `size` bytes at each start, as rows."""
    windows: Array = np.ndarray((len(data) - size + 1,), f"V{size}", data, strides=(1,))
    return windows[starts].view(np.uint8).reshape(len(starts), size)


def _words(data: Array, starts: Array, lengths: Array) -> Array:
    """Each text as a row of 64-bit words, padded with zeros."""
    width = max(1, (int(lengths.max()) + 7) // 8)
    words = _window(data, starts, 8 * width).view("<u8")
    words &= _masks(width).take(lengths, axis=0)
    return words


def _chunks(size: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, size, _CHUNK))


def _hash(words: Array) -> Array:
    """A zero word adds nothing, so the hash does not depend on how far a text was padded."""
    total = np.zeros(len(words), np.uint64)
    for column, multiplier in zip(words.T, _MULTIPLIERS, strict=False):
        mixed = column * multiplier
        mixed ^= mixed >> np.uint64(29)
        total += scramble(mixed)
    return total


def _decimals(data: Array, starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Which texts are plain decimal uint64s, and their values."""
    first = data.take(starts) - np.uint8(ord("0"))
    at = np.flatnonzero((first <= 9) & (lengths <= _MAX_DIGITS) & ((first > 0) | (lengths == 1)))
    starts, lengths = starts[at], lengths[at]
    values, valid = np.zeros(len(at), np.uint64), np.ones(len(at), bool)
    for place in range(int(lengths.max(initial=0))):
        digit, inside = data.take(starts + place) - np.uint8(ord("0")), lengths > place
        valid &= (digit <= 9) | ~inside
        if place == _MAX_DIGITS - 1:
            tenth, last = (np.uint64(part) for part in divmod(2**64 - 1, 10))
            valid &= (values < tenth) | ((values == tenth) & (digit <= last)) | ~inside
        values = np.where(inside, values * np.uint64(10) + digit, values)
    return at[valid], values[valid]


@dataclass(frozen=True, slots=True)
class Texts:
    """Slices of one padded buffer. A length of zero means that the id is a number."""

    data: Array
    starts: Array
    lengths: Array

    def take(self, at: Array) -> "Texts":
        return Texts(self.data, self.starts.take(at), self.lengths.take(at))

    def equal(self, other: "Texts") -> Array:
        same: Array = self.lengths == other.lengths
        for part in _chunks(len(same)):
            lengths = self.lengths[part]
            difference = _words(self.data, self.starts[part], lengths)
            difference ^= _words(other.data, other.starts[part], lengths)
            if difference.any():
                same[part] &= ~difference.any(axis=1)
        return same

    def compact(self) -> Array:
        """The texts' bytes, end to end."""
        ends = np.cumsum(self.lengths, dtype=np.int64)
        offsets = np.repeat(self.starts - (ends - self.lengths), self.lengths)
        return self.data.take(offsets + np.arange(len(offsets)))


@dataclass(frozen=True, slots=True)
class Ids:
    keys: Array
    texts: Texts | None = None

    @classmethod
    def parse(cls, field: str, names: Names | memoryview, *, optional: bool = False) -> Self:
        """Read ids as they travel. If `optional`, an empty text gets the key `NO_NAME`."""
        if isinstance(names, np.ndarray):
            limits.check(field, len(names), limits.CANDIDATES, "send fewer")
            return cls(np.require(names, requirements="A"))
        data = np.concatenate((np.frombuffer(names, np.uint8), np.zeros(PADDING, np.uint8)))
        terminators = data[: len(names)] == 0
        limits.check(field, np.count_nonzero(terminators), limits.CANDIDATES, "send fewer")
        if len(names) and not terminators[-1]:
            raise InvalidRequest(f"{field}.joined must end each text, the last too, with a zero byte")
        if data.max() > 127:
            try:
                str(names, "utf-8")
            except UnicodeDecodeError as error:
                raise InvalidRequest(f"{field} must be UTF-8: {error}") from None
        ends = np.flatnonzero(terminators)
        starts = np.zeros_like(ends)
        np.add(ends[:-1], 1, out=starts[1:])
        lengths = ends - starts
        limits.check(f"bytes in one of {field}", lengths.max(initial=0), limits.ID_BYTES, "shorten it")
        if not optional and not lengths.all():
            raise InvalidRequest(f"{field}[{lengths.argmin()}] is empty: give every client an id")
        keys = np.empty(len(ends), np.uint64)
        for part in _chunks(len(keys)):
            keys[part] = _hash(_words(data, starts[part], lengths[part]))
        if optional:
            keys[lengths == 0] = NO_NAME
        at, numbers = _decimals(data, starts, lengths)
        keys[at], lengths[at] = numbers, 0
        return cls(keys, Texts(data, starts, lengths) if len(at) < len(keys) else None)

    @classmethod
    def of(cls, field: str, values: Iterable[Any], *, labels: bool = False) -> Self:
        """From Python values."""
        return cls.parse(field, pack_names(field, as_sequence(field, values), labels=labels), optional=labels)

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, at: Array) -> "Ids":
        return Ids(self.keys.take(at), self.texts and self.texts.take(at))

    def tolist(self) -> list[ClientId]:
        keys: list[ClientId] = self.keys.tolist()
        if self.texts is None:
            return keys
        data = self.texts.data.data
        spans = zip(keys, self.texts.starts.tolist(), self.texts.lengths.tolist(), strict=True)
        return [str(data[start : start + length], "utf-8") if length else key for key, start, length in spans]

    def sharing_a_key(self) -> Array:
        """Positions of the ids whose key another of them has too."""
        ordered = np.sort(self.keys)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        return np.flatnonzero(np.isin(self.keys, repeated)) if len(repeated) else np.empty(0, np.intp)

    def check_distinct(self, field: str) -> None:
        seen: dict[ClientId, int] = {}
        suspects = self.sharing_a_key()
        for part in _chunks(len(suspects)):
            for at, client in zip(suspects[part].tolist(), self.take(suspects[part]).tolist(), strict=True):
                if seen.setdefault(client, at) != at:
                    raise InvalidRequest(
                        f"{field} has the duplicate id {client!r} at positions {seen[client]} and {at}: "
                        "list each client once"
                    )
