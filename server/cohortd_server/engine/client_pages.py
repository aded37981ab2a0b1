"""Searching a population's clients in parts, between which rounds run."""

from functools import partial

import numpy as np

from cohortd.columns import Array
from cohortd_server.engine import transaction
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.signals.search import ClientSearch, first
from cohortd_server.store.base import Mirror

_ROWS_PER_READ = 16_384


def search(
    mirror: Mirror, call: CallContext, asked: ClientSearch, start: int, size: int
) -> tuple[Array, int]:
    """A page of rows, and the `start` of the next, or 0.

    In the stored order `start` is a row, so a list that changes skips nobody. Otherwise it is a rank.
    """

    def begin(mirror: Mirror) -> int:
        asked.check(mirror.population)
        return mirror.population.directory.size

    def look(rows: Array, mirror: Mirror) -> tuple[Array, Array]:
        return asked.among(mirror.population, rows)

    in_stored_order = not (asked.sort or asked.descending)
    row, stored = max(start * in_stored_order, 1), transaction.read(mirror, call, begin)
    step = 2 * size if in_stored_order and not asked.where else _ROWS_PER_READ  # nearly every row will do
    rows, keys = [np.empty(0, np.intp)], [np.empty(0)]
    while row < stored:
        part, row, step = np.arange(row, min(row + step, stored)), row + step, _ROWS_PER_READ
        matching, sort_keys = transaction.glance(mirror, call, partial(look, part))
        rows.append(matching)
        keys.append(sort_keys)
        if in_stored_order and sum(map(len, rows)) > size:
            break
    found = np.concatenate(rows)
    if in_stored_order:
        return found[:size], int(found[size]) if len(found) > size else 0
    end = start + size
    return found[first(np.concatenate(keys), end)[start:]], end if len(found) > end else 0
