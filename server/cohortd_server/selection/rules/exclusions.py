"""Whom a population's rules exclude, and why."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cohortd.columns import Array
from cohortd.rules import Rules
from cohortd_server.selection.filters import LEASED, Rule
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.rounds.round import PENDING, MemberRole, Round, joined
from cohortd_server.selection.rules import usage, windows
from cohortd_server.selection.rules.current import current_values, rule_sets
from cohortd_server.selection.state.population import Population
from cohortd_server.selection.state.rule_book import USAGE

AT_CAPACITY = "at_capacity"

_MOST_LISTED = 10_000


@dataclass
class Ruled:
    """As the message of the same name."""

    everyone: bool = False
    positions: Sequence[int] = ()


@dataclass(frozen=True, kw_only=True)
class _Exclusion(Rule):
    """A rule whose threshold differs from client to client. Its values say who fails."""

    facts: Callable[[int], tuple[str, str]]
    """For a position in the request: what the client has, and what is wanted."""

    def in_words(self, pool: Pool) -> list[tuple[str, str]]:
        return list(map(self.facts, pool.positions(np.arange(len(pool))).tolist()))


class Exclusions:
    """For some clients of a population that has rules, as if the `ending` rounds were over."""

    def __init__(self, population: Population, rows: Array, job: str, ending: list[Round]) -> None:
        assert population.catalog.rules
        self._population, self._rows, self._job = population, rows, job
        self._ending = {round_.serial for round_ in ending}
        self._in_force = population.catalog.rules.in_force
        self._values, self._sets = current_values(population), rule_sets(population, rows)

    def _asked(self, name: str) -> Array:
        return self._values[name].take(self._sets)

    @cached_property
    def _seats(self) -> dict[str, Array]:
        """For each client, counts of the open rounds that await it, whether they are exclusive or not."""
        index = self._population.open
        rounds = [*index.leasing(self._rows), *(it for it in index.not_exclusive() if not it.shadow)]
        members, sizes = joined([it.members for it in rounds]), [len(it.members) for it in rounds]
        own = np.repeat(np.array([it.job == self._job for it in rounds], bool), sizes)
        stays = np.repeat(np.array([it.serial not in self._ending for it in rounds], bool), sizes)
        pending, backup = members["outcome"] == PENDING, members["role"] == MemberRole.BACKUP.value
        kinds = {"any": stays, "own": stays & own, "backup": stays & backup, "training": ~backup}
        top = int(members["row"].max(initial=0)) + 1
        awaited = np.zeros(top + 1, bool)
        awaited[members["row"][pending]] = True
        at = np.flatnonzero(awaited.take(self._rows, mode="clip"))
        seats = {name: np.zeros(len(self._rows), np.int32) for name in kinds}
        for name, kind in kinds.items():
            rows = np.sort(members["row"][pending & kind])
            seats[name][at] = rows.searchsorted(self._rows[at], "right") - rows.searchsorted(self._rows[at])
        return seats

    @cached_property
    def _usage(self) -> dict[str, Array]:
        table = self._population.table(USAGE)
        places = table.places(self._rows)
        return {name: table.scan(name, places) for name in table.dtype.names or ()}

    def _rule(self, reason: str, failed: Array, facts: Callable[[int], tuple[str, str]]) -> Rule:
        return _Exclusion(reason, lambda pool: pool.of_request(failed), np.equal, True, facts=facts)

    def _time_facts(self, name: str, wanted: str) -> Callable[[int], tuple[str, str]]:
        def facts(at: int) -> tuple[str, str]:
            rules = self._in_force[self._sets[at]]
            spans = getattr(rules, name)
            now = windows.local_time(self._population.now_ms / 1000, spans[0].time_zone or rules.time_zone)
            return f"the time {now:%a %H:%M} {now.tzinfo}", f"a time {wanted} {'; '.join(map(str, spans))}"

        return facts

    def _closed(self) -> Iterator[tuple[str, Callable[[int], tuple[str, str]]]]:
        for reason, facts in (
            ("banned", lambda _: ("a ban", "no ban")),
            ("maintenance", self._time_facts("maintenance", "outside")),
            ("outside_window", self._time_facts("windows", "inside")),
        ):
            if self._values[reason].any():
                yield reason, facts

    def _rounds_today(self) -> Array:
        return usage.rounds_today(self._usage, self._asked("midnight_ms"))

    def barred(self) -> Array:
        """Who may not start even in a round that has it as a backup."""
        most = self._asked("rounds_per_day")
        barred: Array = (most != 0) & (self._rounds_today() >= most)
        for reason, _ in self._closed():
            barred |= self._asked(reason)
        return barred

    def bans_and_windows(self) -> Iterator[Rule]:
        return (self._rule(reason, self._asked(reason), facts) for reason, facts in self._closed())

    def budgets(self) -> Iterator[Rule]:
        if self._values["rounds_per_day"].any():
            # A backup may be used at any moment, so each place as one is set aside.
            most, today, aside = self._asked("rounds_per_day"), self._rounds_today(), self._seats["backup"]
            yield self._rule(
                "over_budget",
                (most != 0) & (today + aside >= most),
                lambda at: (
                    f"{today[at]} round(s) today" + f" and {aside[at]} as a backup" * bool(aside[at]),
                    f"under {most[at]} a day",
                ),
            )
        if self._values["rest_ms"].any():
            rest, rested = self._asked("rest_ms"), self._population.now_ms - self._usage["ended_ms"]
            busy = (self._seats["training"] | self._seats["backup"]) != 0
            yield self._rule(
                "resting",
                (rest != 0) & (busy | (rested < rest)),
                lambda at: (
                    "a round still open" if busy[at] else f"{rested[at] / 1000:g} s of rest",
                    f"{rest[at] / 1000:g} s of rest",
                ),
            )

    def with_capacities(self, leases: list[Rule]) -> list[Rule]:
        """In place of the request's own rule of `leases`, which still holds for those with no capacity."""
        if not self._values["capacity"].any():
            return leases
        capacity, seats = self._asked("capacity"), self._seats
        full = self._rule(
            AT_CAPACITY,
            (capacity != 0) & (seats["any"] >= capacity) & (seats["own"] == 0),
            lambda at: (f"{seats['any'][at]} open round(s)", f"under its capacity of {capacity[at]}"),
        )
        leased = (capacity != 0) & (seats["own"] != 0)
        for lease_rule in leases:
            leased |= (capacity == 0) & lease_rule.fails(self._population.lease_holders(self._rows), None)
        return [full, self._rule(LEASED, leased, lambda at: self._lease_facts(at, bool(capacity[at])))]

    def free_seats(self) -> Array:
        """How many further leases each client can take."""
        capacity = self._asked("capacity").astype(np.int32)
        alone = (self._population.lease_holders(self._rows) == 0).astype(np.int32)
        return np.where(capacity, capacity - self._seats["any"], alone) if capacity.any() else alone

    def _lease_facts(self, at: int, has_capacity: bool) -> tuple[str, str]:
        if has_capacity:
            return "an open round of this job", "one round at a time for each job"
        return f"a lease in round {self._population.open.leasing(self._rows[at : at + 1])[0].id}", "no lease"


def ruled(everyone: Pool) -> Ruled | None:
    """Which candidates have rules. None if the population has no rules."""
    population = everyone.context.population
    if not (book := population.catalog.rules):
        return None
    binding = np.array([replace(rules, time_zone=None) != Rules() for rules in book.in_force])
    positions = np.flatnonzero(binding.take(rule_sets(population, everyone.rows)))
    if binding[0] or len(positions) > _MOST_LISTED:
        return Ruled(everyone=True)
    return Ruled(positions=positions.tolist())
