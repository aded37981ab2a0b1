"""Changing and listing a population's rules."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cohortd.columns import unknown_name
from cohortd.errors import InvalidRequest
from cohortd.rules import RULE_NAMES, WINDOW_LISTS, Rules
from cohortd_server.selection import limits
from cohortd_server.selection.request import check_range
from cohortd_server.selection.rules import windows
from cohortd_server.selection.state import sightings
from cohortd_server.selection.state.arrays import sorted_distinct
from cohortd_server.selection.state.ids import Ids
from cohortd_server.selection.state.population import Changes, Population, RowChange
from cohortd_server.selection.state.rule_book import RULES, RuleBook, overlaid

_NONE = Rules()


@dataclass
class RulesRequest:
    ids: Ids | None
    """None for the population's own values."""
    rules: Rules
    clear: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        rules = self.rules
        if rules == _NONE and not self.clear:
            raise InvalidRequest("no rule is given: name one to set or to clear")
        for name in self.clear:
            if name not in RULE_NAMES:
                raise unknown_name("rule", name[:64], set(RULE_NAMES))
        if self.ids is not None:
            limits.check("clients to set rules for", len(self.ids), limits.COHORT, "send them in parts")
            self.ids.check_distinct("ids")
        elif rules.banned:
            raise InvalidRequest("a ban is for named clients: give their ids")
        check_range("rounds_per_day", rules.rounds_per_day, 1, limits.ROUNDS_PER_DAY)
        check_range("rest_seconds", rules.rest_seconds, 0, limits.REST_SECONDS)
        check_range("capacity", rules.capacity, 1, limits.JOBS)
        if rules.time_zone is not None:
            windows.check_zone(rules.time_zone)
        if rules.banned is False:
            self.clear.append("banned")
        checked: dict[str, Any] = {"banned": rules.banned or None}
        for name in WINDOW_LISTS:
            if given := getattr(rules, name):
                limits.check(name, len(given), limits.WINDOWS, "merge some")
                checked[name] = tuple(map(windows.checked, given))
        self.rules = replace(rules, **checked)

    def applied_to(self, rules: Rules) -> Rules:
        return overlaid(replace(rules, **dict.fromkeys(self.clear)), self.rules)


def change(population: Population, request: RulesRequest) -> tuple[list[str], Changes]:
    """Returns any warnings."""
    book, changes = population.catalog.rules or RuleBook(), Changes()
    if request.ids is None:
        book = RuleBook(request.applied_to(book.everyone), book.sets)
    else:
        book = _change_clients(population, book, request, request.ids, changes)
    changes.rules, warnings = book, []
    if (request.rules.capacity or request.rules.rest_seconds) and any(
        rules.rest_seconds and (rules.capacity or 1) > 1 for rules in book.in_force
    ):
        warnings.append(
            "a client that must rest is in one round at a time, whatever its capacity: "
            "give the clients that have a capacity rest_seconds=0"
        )
    return warnings, changes


def _change_clients(
    population: Population, book: RuleBook, request: RulesRequest, ids: Ids, changes: Changes
) -> RuleBook:
    table, rows = population.table(RULES), population.directory.find(ids)
    if request.rules == _NONE:
        rows = rows[rows != 0]
    else:
        rows = sightings.store_new(population, ids, rows, changes, passing=True)
    records = table.read(rows)
    before, at = np.unique(records["rule_set"], return_inverse=True)
    others = np.setdiff1d(table.held_rows(), rows, assume_unique=True)
    numbers = {_NONE: 0} | {book.sets[it]: it for it in np.unique(table.read(others)["rule_set"]).tolist()}
    unused = iter(sorted(set(range(len(numbers) + len(before))).difference(numbers.values())))
    after = [request.applied_to(book.sets[number]) for number in before.tolist()]
    for rules in after:
        if rules not in numbers:
            numbers[rules] = next(unused)
    distinct = {replace(rules, banned=None) for rules in numbers}  # so that a ban is never refused
    limits.check("distinct sets of rules", len(distinct) - 1, limits.RULE_SETS, "give more clients the same")
    records["rule_set"] = np.array([numbers[rules] for rules in after], np.uint32)[at]
    if len(rows):
        changes.rows.append(RowChange(RULES, rows.astype(np.uint32), records))
    sets = {number: rules for rules, number in numbers.items()}
    return RuleBook(book.everyone, tuple(sets.get(number, _NONE) for number in range(max(sets) + 1)))


def listed(
    population: Population, ids: Ids | None, first_row: int, size: int
) -> tuple[Rules, dict[str, Rules], int]:
    """The population's values, a page of clients' own, and the row at which the next page starts, or 0."""
    book, table = population.catalog.rules or RuleBook(), population.table(RULES)
    rows = sorted_distinct(table.held_rows() if ids is None else population.directory.find(ids))
    rows = rows[(rows >= first_row) & (table.read(rows)["rule_set"] != 0)]
    own = (book.sets[number] for number in table.read(rows[:size])["rule_set"].tolist())
    page = dict(zip(population.directory.texts(rows[:size]), own, strict=True))
    return book.everyone, page, int(rows[size]) if len(rows) > size else 0
