"""Finding a page of open and retained rounds, newest first, without holding up the rounds that run."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from cohortd_server.engine import transaction
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.rounds.round import Round, UnprofiledRound
from cohortd_server.selection.state.arrays import sorted_distinct
from cohortd_server.store.base import Mirror

_ROUNDS_SEARCHED_PER_PAGE = 5_000
_CLIENTS_PER_PAGE = 100_000


@dataclass(frozen=True)
class RoundPage:
    rounds: list[Round]
    next_serial: int
    """Where the next page starts, or 0 after the last."""


class RoundList:
    """The rounds that there were when it was made."""

    def __init__(self, mirror: Mirror, call: CallContext) -> None:
        def look(mirror: Mirror) -> tuple[int, int, dict[int, Round]]:
            catalog = mirror.population.catalog
            return mirror.population.now_ms, catalog.rounds_started, catalog.open_rounds.copy()

        self._mirror = mirror
        self._now_ms, self.newest, self._open = transaction.read(mirror, call, look)
        serials = sorted_distinct(np.array([*self._open, *mirror.retained_serials()], np.int64))
        self._serials = serials[serials <= self.newest][::-1]

    def page(self, start: int, size: int, wanted: Callable[[Round], bool], with_clients: bool) -> RoundPage:
        serials = self._serials[self._serials <= start]
        searched, page, clients = serials[:_ROUNDS_SEARCHED_PER_PAGE].tolist(), [], 0
        for round_ in filter(wanted, self._read(searched, Round if with_clients else UnprofiledRound)):
            page.append(round_)
            clients += len(round_.members) + (len(round_.verdicts.failures) if round_.verdicts else 0)
            if len(page) == size or (with_clients and clients >= _CLIENTS_PER_PAGE):
                searched = [round_.serial]
                break
        return RoundPage(page, searched[-1] - 1 if searched and searched[-1] > serials[-1] else 0)

    def whole_since(self) -> float | None:
        """The Unix time from which no round has been dropped for room; None if none ever was."""
        unbroken = self._serials[self._serials == self.newest - np.arange(len(self._serials))]
        if len(unbroken) == self.newest:
            return None
        oldest = next(iter(self._read(unbroken[::-1].tolist(), UnprofiledRound, oldest_first=True)), None)
        return oldest.started_ms / 1000 if oldest else self._now_ms / 1000

    def _read(self, serials: list[int], kind: type[Round], oldest_first: bool = False) -> Iterable[Round]:
        ended = self._mirror.retained_rounds([serial for serial in serials if serial not in self._open], kind)
        still_open = (self._open[serial].copy() for serial in serials if serial in self._open)
        return heapq.merge(ended, still_open, key=lambda round_: round_.serial, reverse=not oldest_first)
