"""Storing slow-changing attributes, so that they need not be sent each round."""

import numpy as np

from cohortd.columns import Array
from cohortd.errors import InvalidRequest
from cohortd_server.selection import limits
from cohortd_server.selection.ids import NO_NAME
from cohortd_server.selection.population import Changes, Population, RowChange
from cohortd_server.selection.records import attribute_key
from cohortd_server.selection.reports import Reports, is_unknown


def declare(population: Population, clients: Reports) -> Changes:
    """Refuse what cannot be stored, and store the names that the clients' columns use."""
    for name, values in clients.columns.items():
        key = attribute_key(name, values)
        if population.attributes.get(name, key) != key:
            stored = " x ".join(population.attributes[name][2:])
            raise InvalidRequest(
                f"{name} is {' x '.join(key[2:])}, but the population has it as {stored}: "
                "keep its type and number of classes, or send it with the candidates instead"
            )
    changes = Changes()
    for labels in clients.labels.values():
        keys, first = np.unique(labels.keys, return_index=True)
        new = (keys != NO_NAME) & ~np.isin(keys, np.fromiter(population.catalog.labels, np.uint64))
        total = len(population.catalog.labels) + len(changes.labels) + np.count_nonzero(new)
        limits.check("distinct registered names", total, limits.LABELS, "use coarser ones")
        changes.labels.update(zip(keys[new].tolist(), labels.take(first[new]).tolist(), strict=True))
    return changes


def register(population: Population, clients: Reports, at: Array) -> Changes:
    """Store the known values of the clients at these positions. An unknown value leaves the stored one."""
    ids = clients.ids.take(at)
    rows, new_ids = population.directory.assign(ids, population.directory.find(ids))
    changes = Changes(new_ids=new_ids)
    for name, column in clients.columns.items():
        values = column[at]
        known = ~is_unknown(values)
        if known.any():
            key = attribute_key(name, values)
            records = population.table(key).read(rows[known])
            records["value"] = values[known]
            changes.rows.append(RowChange(key, rows[known], records))
    return changes
