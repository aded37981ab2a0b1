"""Picking stored clients by their statistics and their registered attributes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cohortd.columns import Array, unknown_name
from cohortd.constraints import Where
from cohortd.errors import InvalidRequest
from cohortd_server.selection.constraints.eligibility import Condition
from cohortd_server.selection.signals.statistics import client_stats
from cohortd_server.selection.state.ids import NO_NAME
from cohortd_server.selection.state.population import Population


@dataclass(frozen=True)
class ClientSearch:
    job: str
    server: str
    sort: str = ""
    descending: bool = False
    where: Sequence[Where] = ()

    def check(self, population: Population) -> None:
        if not (self.sort or self.where):
            return
        statistics = client_stats(population, self.job, self.server, np.empty(0, np.intp))
        if self.sort and self.sort not in statistics:
            raise unknown_name("sort", self.sort, statistics)
        attributes = population.named_attributes()
        for where in self.where:
            if where.attribute in statistics:
                bounds = where.at_least, where.at_most
                if where.one_of is not None or where.none_of or any(isinstance(it, str) for it in bounds):
                    raise InvalidRequest(
                        f"{where.attribute} is a number: give at_least or at_most, as numbers"
                    )
            elif where.attribute not in attributes:
                raise unknown_name(
                    "statistic or registered attribute", where.attribute, {*statistics, *attributes}
                )

    def among(self, population: Population, rows: Array) -> tuple[Array, Array]:
        """Those of these rows that match, each with a key: the lowest sorts first, and the unknown last."""
        rows = rows[population.directory.occupied(rows)]
        for where in self.where:
            rows = rows[self._passes(population, rows, where)]
        values = self._statistic(population, rows, self.sort) if self.sort else rows.astype(np.float64)
        return rows, np.fmin(-values if self.descending else values, np.inf)

    def _statistic(self, population: Population, rows: Array, name: str) -> Array:
        return client_stats(population, self.job, self.server, rows, only=name)[name].astype(np.float64)

    def _passes(self, population: Population, rows: Array, where: Where) -> Array:
        key, labels = population.named_attributes().get(where.attribute), population.catalog.labels
        if key:

            def texts(keys: Array) -> list[str]:
                return ["unknown" if it == NO_NAME else str(labels.get(it, it)) for it in keys.tolist()]

            return ~Condition(texts, where).fails(population.table(key).read(rows)["value"], None)
        values = client_stats(population, self.job, self.server, rows, only=where.attribute)[where.attribute]
        low, high = (
            (-np.inf if where.at_least is None else where.at_least),
            (np.inf if where.at_most is None else where.at_most),
        )
        passed: Array = (values >= low) & (values <= high)
        return passed


def first(keys: Array, count: int) -> Array:
    """Indexes of the `count` lowest keys, in order. Ties stay in the order given."""
    if count >= len(keys):
        return np.argsort(keys, kind="stable")
    cut = np.sort(keys)[count - 1]
    lower = np.flatnonzero(keys < cut)
    tied = np.flatnonzero(keys == cut)[: count - len(lower)]
    return np.concatenate((lower[np.argsort(keys[lower], kind="stable")], tied))
