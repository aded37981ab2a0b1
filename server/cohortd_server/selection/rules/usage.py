"""Each client's use by all jobs, which is recorded while it has a budget."""

from collections.abc import Iterator, Mapping

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.rounds.round import MEMBER, PENDING, MemberRole, Retained, is_in_flight
from cohortd_server.selection.rules.current import current_values, rule_sets
from cohortd_server.selection.state.population import Changes, Population, RowChange
from cohortd_server.selection.state.rule_book import USAGE

_BACKUP = MemberRole.BACKUP.value


def rounds_today(records: Array | Mapping[str, Array], midnight_ms: Array) -> Array:
    today: Array = records["rounds"] * (records["started_ms"] >= midnight_ms)
    return today


def recorded(population: Population, changes: Changes, retained: Retained) -> list[RowChange]:
    """What must be committed with `changes`. It is read off them, so that no kind of call can miss it."""
    book = population.catalog.rules
    if not (book and book.has_budgets) or changes.erased is not None:
        return []
    if not (events := list(_events(population, changes, retained))):
        return []
    rows, at = np.unique(np.concatenate([rows for rows, _, _ in events]), return_inverse=True)
    sizes = [len(rows) for rows, _, _ in events]
    starts = np.bincount(at, np.repeat([started for _, started, _ in events], sizes), len(rows))
    records = population.table(USAGE).read(rows)
    sets, asked = rule_sets(population, rows), current_values(population)
    np.maximum.at(records["ended_ms"], at, np.repeat([ended_ms for _, _, ended_ms in events], sizes))
    today = rounds_today(records, asked["midnight_ms"][sets])
    records["rounds"] = np.where(starts, today + starts, records["rounds"])
    records["started_ms"][starts > 0] = population.now_ms
    budgeted = (asked["rounds_per_day"] | asked["rest_ms"])[sets] != 0
    return [RowChange(USAGE, rows[budgeted], records[budgeted])] if budgeted.any() else []


def _events(population: Population, changes: Changes, retained: Retained) -> Iterator[tuple[Array, int, int]]:
    """Rows, how many rounds each has started, and when each has ended one, or 0."""
    still_open, now_ms = population.catalog.open_rounds, population.now_ms

    def edited(before: Array, after: Array) -> Iterator[tuple[Array, int, int]]:
        yield after["row"][(before["role"] == _BACKUP) & (after["role"] != _BACKUP)], 1, 0
        yield after["row"][(before["outcome"] != after["outcome"]) & (after["outcome"] != PENDING)], 0, now_ms

    for round_ in changes.opened:
        yield round_.members["row"][round_.members["role"] != _BACKUP], 1, 0
    for edit in changes.members:
        yield from edited(still_open[edit.serial].members[edit.at], edit.members.view(MEMBER))
    late = {
        it.serial: it for it in retained([it.serial for it in changes.closed if it.serial not in still_open])
    }
    for round_ in changes.closed:
        if before := still_open.get(round_.serial) or late.get(round_.serial):
            yield from edited(before.members, round_.members)
        if round_.serial in still_open:
            yield round_.members["row"][is_in_flight(round_.members)], 0, min(now_ms, round_.expires_ms)
    for rounds in population.open.by_server(changes.deleted_job).values() if changes.deleted_job else ():
        for round_ in rounds.values():
            yield round_.members["row"][is_in_flight(round_.members)], 0, now_ms
