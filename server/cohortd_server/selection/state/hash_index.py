"""Finding many 64-bit keys at once."""

import secrets

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.state.arrays import gather

_SLOTS_PER_KEY = 4  # sparse enough that nine look-ups in ten end at the first probe
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class HashIndex:
    """An open-addressing index of places in its owner's array of keys. Place 0 stands for "not here".

    Nothing is ever removed: a place whose key has changed no longer matches, and goes at the next rebuild.
    """

    def __init__(self, least_slots: int) -> None:
        self._least_slots = least_slots
        self._slots = np.zeros(least_slots, np.int32)
        self._used = 0
        self._secret = np.uint64(secrets.randbits(64))

    def bytes_for(self, keys: int) -> int:
        return 4 * self._slots_for(keys + keys // 8)

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes

    def _slots_for(self, keys: int) -> int:
        return max(self._least_slots, 1 << (keys * _SLOTS_PER_KEY).bit_length())

    def _home(self, keys: Array) -> Array:
        slots: Array = keys ^ self._secret
        slots *= _MULTIPLIER
        slots >>= 65 - len(self._slots).bit_length()
        return slots.view(np.int64)

    def find(self, stored: Array, keys: Array) -> Array:
        """The place of each of `keys` in `stored`, or 0."""
        slots = self._home(keys)
        places = gather(self._slots, slots).astype(np.intp)
        pending = ((gather(stored, places) != keys) & (places != 0)).nonzero()[0]
        keys, slots = keys.take(pending), slots.take(pending)
        while len(pending):
            slots += 1
            places[pending] = found = self._slots.take(slots, mode="wrap")
            again = np.logical_and(found, stored.take(found) != keys).nonzero()[0]
            pending, keys, slots = pending[again], keys[again], slots[again]
        return places

    def growth(self, keys: int) -> int:
        """By how many bytes adding this many keys may raise `nbytes`."""
        return 0 if self.has_room(keys) else max(0, self.bytes_for(self._used + keys) - self.nbytes)

    def has_room(self, keys: int) -> bool:
        return (self._used + keys) * _SLOTS_PER_KEY <= len(self._slots)

    def rebuild(self, stored: Array, places: Array) -> None:
        """Index just these places."""
        self._slots, self._used = np.zeros(self._slots_for(len(places) + len(places) // 8), np.int32), 0
        self.add(stored, places)

    def add(self, stored: Array, places: Array) -> None:
        """Index these places too. There must be room, and their keys must be distinct and not yet found."""
        self._used += len(places)
        slots = self._home(stored[places])
        while len(places):
            free = self._slots[slots] == 0
            self._slots[slots[free]] = places[free]
            lost = self._slots[slots] != places
            places, slots = places[lost], (slots[lost] + 1) % len(self._slots)
