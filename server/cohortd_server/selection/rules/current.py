"""What the rules ask of each client just now."""

from functools import lru_cache

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.rules import windows
from cohortd_server.selection.state.population import Population
from cohortd_server.selection.state.rule_book import RULES, RuleBook


@lru_cache(maxsize=256)
def _in_minute(book: RuleBook, minute: int) -> dict[str, Array]:
    seconds, sets = 60 * minute, book.in_force

    def inside(name: str) -> list[bool]:
        return [
            any(windows.is_inside(window, seconds, rules.time_zone) for window in getattr(rules, name) or ())
            for rules in sets
        ]

    return {
        "banned": np.array([bool(rules.banned) for rules in sets]),
        "outside_window": np.array([bool(rules.windows) for rules in sets]) & ~np.array(inside("windows")),
        "maintenance": np.array(inside("maintenance")),
        "rounds_per_day": np.array([rules.rounds_per_day or 0 for rules in sets]),
        "midnight_ms": np.array([windows.midnight_ms(seconds, rules.time_zone) for rules in sets]),
        "rest_ms": np.array([round(1000 * (rules.rest_seconds or 0)) for rules in sets]),
        "capacity": np.array([rules.capacity or 0 for rules in sets]),
    }


def current_values(population: Population) -> dict[str, Array]:
    """Columns with a value for each set of rules, in which 0 asks nothing. The population must have rules."""
    assert population.catalog.rules
    return _in_minute(population.catalog.rules, population.now_ms // 60_000)


def rule_sets(population: Population, rows: Array) -> Array:
    """Where each of these clients stands in the columns of `current_values`."""
    if (table := population.tables.get(RULES)) is None:
        return np.zeros(len(rows), np.uint32)
    return table.scan("rule_set", table.places(rows))
