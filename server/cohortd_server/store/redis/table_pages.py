"""Tables as Redis holds them: a hash of pages, each for a fixed range of rows.

A *full* page is every record of its range, and its length is even. A *listed* page has only the records that
are not blank, each after its place in the range, and then a byte that counts them, so its length is odd.
Either way a page shows how long its records are, which tells how much of the layout they have.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.state.arrays import opaque, sorted_distinct
from cohortd_server.selection.state.layout import TableKey
from cohortd_server.selection.state.population import Population
from cohortd_server.selection.state.table import cut

PAGES_PER_SCRIPT = 3_000

# About 500 bytes hide Redis's cost for a field, and are few enough to rewrite for one client.
_PAGE_BYTES = 500
_PAGE_ROWS = {"clients": 41, "job": 3, "server": 15, "sightings": 64, "rules": 64, "usage": 22, "offers": 12}
"""Fixed for each scope, since its records may grow. A registered column's never do."""


class Pages(NamedTuple):
    numbers: Array
    ends: Array
    """Where each page ends in `data`. An empty page is one to delete."""
    data: bytes


def in_batches(by_key: Mapping[str, Pages]) -> list[dict[str, Pages]]:
    """The same pages, with as many in each batch as one script should write."""
    batches, room = [dict[str, Pages]()], PAGES_PER_SCRIPT
    for key, (numbers, ends, data) in by_key.items():
        first = start = 0
        while first < len(numbers):
            if not room:
                batches, room = [*batches, {}], PAGES_PER_SCRIPT
            last = min(first + room, len(numbers))
            batches[-1][key] = Pages(
                numbers[first:last], ends[first:last] - start, data[start : ends[last - 1]]
            )
            first, start, room = last, ends[last - 1], room - (last - first)
    return batches


def _page_rows(population: Population, key: TableKey) -> int:
    if key[0] == "attribute":
        return max(1, _PAGE_BYTES // population.stored_bytes(key))
    return _PAGE_ROWS[key[0]]


def _entry(record_bytes: int) -> np.dtype[np.void]:
    return np.dtype([("place", "<u2"), ("record", f"V{record_bytes}")])


def encode(population: Population, key: TableKey, rows: Array) -> Pages:
    """The pages that hold these rows."""
    table, size, width = population.tables[key], population.stored_bytes(key), _page_rows(population, key)
    numbers = sorted_distinct(rows // width)
    records = table.read((numbers[:, None].astype(np.intp) * width + np.arange(width)).ravel())
    held, records = table.is_held(records).reshape(-1, width), cut(records, size).reshape(-1, width)
    counts = held.sum(axis=1)
    # Whichever kind is shorter. Most clients have an attribute, and its records are small.
    full = counts >= (1 if key[0] == "attribute" else width * size / (size + 2))
    ends, data = np.arange(1, np.count_nonzero(full) + 1) * (width * size), records[full].tobytes()
    if len(ends) == len(numbers):
        return Pages(numbers, ends, data)
    listed = _listed(numbers[~full], records[~full], held[~full], counts[~full])
    return Pages(
        np.append(numbers[full], listed.numbers), np.append(ends, listed.ends + len(data)), data + listed.data
    )


def _listed(numbers: Array, records: Array, held: Array, counts: Array) -> Pages:
    """`records` and `held` have a row for each page."""
    places = held.nonzero()[1]
    entries = np.empty(len(places), _entry(records.itemsize))
    entries["place"], entries["record"] = places, records[held]
    ends, used = np.cumsum(counts) * entries.itemsize, counts > 0
    data = np.insert(entries.view(np.uint8), ends[used], counts[used])
    return Pages(numbers, ends + np.cumsum(used), data.tobytes())


def load(population: Population, key: TableKey, pages: Mapping[bytes, bytes]) -> None:
    """Put these pages into the population's table.

    A page can be newer than the layout that is known so far. Its further fields are left to the log.
    """
    table, width = population.writable_table(key), _page_rows(population, key)
    numbers = np.fromiter(map(int, pages), np.intp, len(pages))
    lengths = np.fromiter(map(len, pages.values()), np.intp, len(pages))
    joined, ends = np.frombuffer(b"".join(pages.values()), np.uint8), np.cumsum(lengths)
    shapes = 256 * lengths + lengths % 2 * joined[ends - 1]
    for shape in sorted_distinct(shapes).tolist():
        (length, count), alike = divmod(shape, 256), np.flatnonzero(shapes == shape)
        from_each_byte: Array = np.ndarray(len(joined) - length + 1, f"V{length}", joined, strides=(1,))
        firsts, data = width * numbers[alike, None], from_each_byte[ends[alike] - length].view(np.uint8)
        if count:
            entry = _entry(length // count - 2 - (count == 1))
            entries: Array = np.ndarray((len(alike), count), entry, data, strides=(length, entry.itemsize))
            rows, stored = firsts + entries["place"], entries["record"].ravel()
        else:
            rows, stored = firsts + np.arange(width), np.frombuffer(data, f"V{length // width}")
        size = min(stored.itemsize, population.stored_bytes(key))
        records = stored = cut(stored, size)
        if size < table.dtype.itemsize:
            records = np.repeat(opaque(population.blank_record(key)), len(stored))
            cut(records, size)[:] = stored
        held = slice(None) if count or (is_held := table.is_held(records)).all() else is_held
        table.write(rows.ravel()[held], records[held])
