"""Refitting a server's conflict model, in three parts so that the slow one needs no lock."""

from dataclasses import dataclass

import msgspec
import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.signals.conflict import ConflictModel
from cohortd_server.selection.state.population import Changes, Population

_MOST_ROWS = 65_536


@dataclass(frozen=True)
class Refit:
    job: str
    server: str
    model: ConflictModel
    round_number: int
    records: Array

    @classmethod
    def if_due(cls, population: Population, job: str, server: str) -> "Refit | None":
        record, table = population.server(job, server), population.table(("server", job, server))
        if not record.conflict_model.is_due(record.rounds):
            return None
        rows = np.sort(table.held_rows())
        step = 1 + len(rows) // _MOST_ROWS
        records = table.read(rows[np.random.default_rng(record.rounds).integers(step) :: step])
        return cls(job, server, record.conflict_model, record.rounds, records)

    def fit(self) -> ConflictModel:
        from cohortd_server.selection.signals.conflict import fitting  # most processes never refit

        return fitting.refit(self.model, self.records, self.round_number)

    def changes(self, population: Population, fitted: ConflictModel) -> Changes | None:
        """None if the model was refitted elsewhere meanwhile, or its job was deleted."""
        record = population.server(self.job, self.server)
        if record.conflict_model != self.model or record.rounds < self.round_number:
            return None
        return Changes(
            servers={(self.job, self.server): msgspec.structs.replace(record, conflict_model=fitted)}
        )
