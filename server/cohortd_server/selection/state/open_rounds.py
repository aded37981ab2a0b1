"""A population's open rounds, indexed so that no call need walk them all."""

import heapq
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.rounds.round import PENDING, Round, is_in_flight, joined
from cohortd_server.selection.state.arrays import copied, opaque
from cohortd_server.selection.state.flights import Flights
from cohortd_server.selection.state.holders import Holders

_ROUND_BYTES = 1_000  # a round's own objects, and its places here


class MemberChange(msgspec.Struct, array_like=True):
    serial: int
    at: Array
    members: Array


class SortedMembers:
    def __init__(self, members: Array) -> None:
        rows = members["row"].astype(np.intp)
        self._order = rows.argsort()
        self._rows = rows.take(self._order)

    def find(self, rows: Array) -> tuple[Array, Array]:
        """Where each row stands among the members, and whether it does at all."""
        if not len(self._rows):
            return np.zeros(len(rows), np.intp), np.zeros(len(rows), bool)
        at = self._rows.searchsorted(rows)
        return self._order.take(at, mode="clip"), self._rows.take(at, mode="clip") == rows


class OpenRounds:
    """Only `rounds` is stored. Change it through these methods, which keep the indexes in step."""

    def __init__(self, rounds: dict[int, Round]) -> None:
        self._rounds = rounds
        self.holders, self.nbytes = Holders(), 0
        self._by_job: dict[str, dict[str, dict[int, Round]]] = {}
        self._not_exclusive: dict[int, Round] = {}
        self._flights: dict[tuple[str, str], Flights] = {}  # of the servers that have asked
        self._sorted: dict[int, SortedMembers] = {}  # by serial, of the rounds that have been searched
        self._expiries: list[tuple[int, int]] = []  # a heap with serials; an entry may be early, or ended
        for round_ in list(rounds.values()):
            self.add(round_)

    # Reading

    def by_server(self, job: str) -> Mapping[str, Mapping[int, Round]]:
        return self._by_job.get(job, {})

    def of(self, job: str, server: str) -> Mapping[int, Round]:
        """By serial, oldest first."""
        return self.by_server(job).get(server, {})

    def flights(self, job: str, server: str) -> Flights:
        """For a server that has an open round."""
        if (job, server) not in self._flights:
            self._flights[job, server] = Flights(self.of(job, server).values())
        return self._flights[job, server]

    def leasing(self, rows: Array) -> list[Round]:
        """The rounds that hold a lease on any of these rows, oldest first."""
        return list(map(self._rounds.__getitem__, sorted(self.holders.of_any(rows))))

    def sorted_members(self, round_: Round) -> SortedMembers:
        """Kept while the round is open, since a top-up's results come a few at a time."""
        if round_.ending:
            return SortedMembers(round_.members)
        if round_.serial not in self._sorted:
            self._sorted[round_.serial] = SortedMembers(round_.members)
        return self._sorted[round_.serial]

    def not_exclusive(self) -> Iterable[Round]:
        return self._not_exclusive.values()

    def next_expiry_ms(self) -> int:
        """When the first lease runs out, or 0 if no round is open."""
        while self._expiries:
            expires_ms, serial = self._expiries[0]
            if (round_ := self._rounds.get(serial)) is None:
                heapq.heappop(self._expiries)
            elif round_.expires_ms != expires_ms:
                heapq.heapreplace(self._expiries, (round_.expires_ms, serial))
            else:
                return expires_ms
        return 0

    def expired(self, now_ms: int) -> list[Round]:
        """Oldest first."""
        due = set()
        while 0 < self.next_expiry_ms() <= now_ms:
            due.add(heapq.heappop(self._expiries))
        for entry in due:
            heapq.heappush(self._expiries, entry)
        return [self._rounds[serial] for serial in sorted(serial for _, serial in due)]

    # Changing

    def add(self, round_: Round) -> None:
        round_.members = copied(round_.members)  # results go into it, and a decoded array is read-only
        self._rounds[round_.serial] = round_
        self._by_job.setdefault(round_.job, {}).setdefault(round_.server, {})[round_.serial] = round_
        self.nbytes += _size(round_)
        if round_.exclusive:
            self.holders.take(round_.members["row"][round_.members["outcome"] == PENDING], round_.serial)
        else:
            self._not_exclusive[round_.serial] = round_
        if flights := self._flights.get((round_.job, round_.server)):
            flights.add(round_)
        self._expect_expiry(round_)

    def remove(self, serial: int) -> None:
        """Does nothing if the round is not open."""
        if (round_ := self._rounds.pop(serial, None)) is None:
            return
        self.nbytes -= _size(round_)
        self._sorted.pop(serial, None)
        if not self._not_exclusive.pop(serial, None):
            self.holders.release(round_.members["row"], serial)
        if flights := self._flights.get((round_.job, round_.server)):
            flights.remove(round_)
        servers = self._by_job[round_.job]
        del servers[round_.server][serial]
        if not servers[round_.server]:
            del servers[round_.server]
            self._flights.pop((round_.job, round_.server), None)
        if not servers:
            del self._by_job[round_.job]

    def renew(self, serial: int, now_ms: int) -> None:
        round_ = self._rounds[serial]
        before, round_.expires_ms = round_.expires_ms, now_ms + round_.lease_ms
        if round_.expires_ms < before:  # the clock went back
            self._expect_expiry(round_)

    def edit(self, edits: Sequence[MemberChange]) -> list[MemberChange]:
        """Returns the edits that undo these. No two may be of the same member."""
        rounds, undoing = [self._rounds[edit.serial] for edit in edits], []
        for round_, edit in zip(rounds, edits, strict=True):
            undoing.append(MemberChange(edit.serial, edit.at, round_.members.take(edit.at)))
            opaque(round_.members)[edit.at] = opaque(edit.members)
        before, after = (joined([edit.members for edit in side]) for side in (undoing, edits))
        edit_of = np.repeat(np.arange(len(edits)), [len(edit.at) for edit in edits])
        leasing = np.array([round_.serial * round_.exclusive for round_ in rounds], np.int64)[edit_of]
        held, holds = ((side["outcome"] == PENDING) & (leasing != 0) for side in (before, after))
        for update, changed in ((self.holders.release, held & ~holds), (self.holders.take, holds & ~held)):
            if changed.any():
                update(after["row"][changed], leasing[changed])
        if self._flights:
            steps = is_in_flight(after).astype(np.int8) - is_in_flight(before)
            seats = np.concatenate([edit.at for edit in edits])
            for at, seat, step in zip(edit_of.tolist(), seats.tolist(), steps.tolist(), strict=True):
                if step and (flights := self._flights.get((rounds[at].job, rounds[at].server))):
                    flights.count(rounds[at], [seat], step)
        return undoing

    def _expect_expiry(self, round_: Round) -> None:
        heapq.heappush(self._expiries, (round_.expires_ms, round_.serial))
        if len(self._expiries) > 2 * len(self._rounds) + 64:
            self._expiries = sorted((each.expires_ms, serial) for serial, each in self._rounds.items())


def _size(round_: Round) -> int:
    return _ROUND_BYTES + round_.members.nbytes + len(round_.trace)
