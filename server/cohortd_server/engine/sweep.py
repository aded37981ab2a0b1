"""Giving back the rows that nothing needs: of ids that were only seen, and of clients that were erased."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from cohortd.columns import Array
from cohortd_server.engine import transaction
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.rounds.round import Round, UnprofiledRound
from cohortd_server.selection.state import sightings
from cohortd_server.selection.state.arrays import batches
from cohortd_server.selection.state.population import Changes, Population
from cohortd_server.store.base import Mirror

MOST_SEEN_IDS = 100_000
"""Of the ids that were only seen, how many are kept for explanations. The oldest rounds lose theirs first."""

ROWS_PER_READ, ROWS_PER_COMMIT = 50_000, 5_000  # other calls run between these


def sweep(mirror: Mirror, call: CallContext) -> int:
    """Free each row that has no history and that no open or retained round names. Returns about how many."""
    marks = transaction.read(mirror, call, lambda held: _Marks(held.population))
    for rows in batches(np.arange(1, len(marks.unneeded)), ROWS_PER_READ):
        idle = transaction.glance(mirror, call, partial(_without_history, rows))
        marks.unneeded[idle] = True
    if not marks.unneeded.any():
        return 0
    marks.keep_named_by(
        mirror.retained_rounds(sorted(mirror.retained_serials(), reverse=True), UnprofiledRound)
    )
    unneeded = np.flatnonzero(marks.unneeded)
    for rows in batches(unneeded, ROWS_PER_COMMIT):
        transaction.write(mirror, call, partial(marks.free, rows), None)
    if len(unneeded):
        transaction.write_pages(mirror, call)
    return len(unneeded)


def _without_history(rows: Array, mirror: Mirror) -> Array:
    return sightings.without_history(mirror.population, rows)


class _Marks:
    def __init__(self, population: Population) -> None:
        self._population, catalog = population, population.catalog
        self._newest, self._explained_from = catalog.rounds_started, catalog.explained_from
        self._were_open = list(catalog.open_rounds.values())
        self.unneeded = np.zeros(population.directory.size, bool)

    def keep_named_by(self, newest_first: Iterable[Round]) -> None:
        for round_ in self._were_open:
            self._keep(round_)
        kept = 0
        for round_ in newest_first:
            if round_.verdicts and round_.serial >= self._explained_from:
                kept += int(self.unneeded[self._known(round_.verdicts.rows)].sum())
                if kept > MOST_SEEN_IDS:
                    self._explained_from = round_.serial + 1
            self._keep(round_)

    def _known(self, rows: Array) -> Array:
        return rows[rows < len(self.unneeded)]

    def _keep(self, round_: Round) -> None:
        self.unneeded[self._known(round_.members["row"])] = False
        if round_.verdicts and round_.serial >= self._explained_from:
            self.unneeded[self._known(round_.verdicts.rows)] = False

    def free(self, rows: Array, mirror: Mirror) -> tuple[None, Changes | None]:
        """Spares whatever has been named or given a record since the marks were made."""
        if (
            population := mirror.population
        ) is not self._population:  # it was reloaded, maybe as another history
            return None, None
        catalog = population.catalog
        since = range(self._newest + 1, catalog.rounds_started + 1)
        for round_ in (*filter(None, map(catalog.open_rounds.get, since)), *mirror.retained_rounds(since)):
            self._keep(round_)
        self._newest = catalog.rounds_started
        rows = sightings.without_history(population, rows[self.unneeded[rows]]).astype(np.uint32)
        return None, Changes(erased=rows, explained_from=self._explained_from) if len(rows) else None
