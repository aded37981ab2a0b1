"""One method for each call that only reads."""

import bisect
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from cohortd.columns import Array
from cohortd.errors import InvalidRequest, NotFound
from cohortd.inspection import JobInfo, Page, RoundInfo
from cohortd.reports import AuditPage, Summary
from cohortd_server.engine import transaction
from cohortd_server.engine.client_pages import search
from cohortd_server.engine.engine import find_round
from cohortd_server.engine.round_pages import RoundList
from cohortd_server.engine.round_views import audited, described
from cohortd_server.engine.summary_views import summarize
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.rounds import explain
from cohortd_server.selection.rounds.explain import Explanation
from cohortd_server.selection.rounds.round import Round
from cohortd_server.selection.signals.search import ClientSearch
from cohortd_server.selection.signals.statistics import client_stats
from cohortd_server.selection.state.arrays import batches
from cohortd_server.selection.state.erase import stored_ids
from cohortd_server.selection.state.ids import Ids
from cohortd_server.selection.state.population import Population
from cohortd_server.store.base import Mirror, Store

T = TypeVar("T")
_STATS_PER_READ = 16_384


def page_number(token: str, default: int) -> int:
    if token and not (token.isascii() and token.isdigit() and len(token) < 19):
        raise InvalidRequest(f"page_token is {token[:64]!r}: give the next_page_token of the page before")
    return int(token) if token else default


def _page_of(names: list[str], size: int, token: str) -> Page[str]:
    """From sorted names. The token is the last name given, so a list that changes skips nothing."""
    start = bisect.bisect_right(names, token)
    page = names[start : start + size]
    return Page(page, page[-1] if start + size < len(names) else "")


@dataclass(frozen=True)
class ClientPage:
    ids: list[str]
    stats: dict[str, Array]
    """A column for each field of `ClientStats`."""
    next_page_token: str


class Queries:
    def __init__(self, store: Store) -> None:
        self._store = store

    def _read(self, call: CallContext, look: Callable[[Population], T]) -> T:
        return transaction.read(
            self._store.find(call.population), call, lambda mirror: look(mirror.population)
        )

    def redis_seconds(self) -> float:
        started = time.perf_counter()
        self._store.check()
        return time.perf_counter() - started

    def populations(self, size: int, token: str) -> Page[str]:
        return _page_of(self._store.populations(), size, token)

    def jobs(self, call: CallContext, size: int, token: str) -> Page[JobInfo]:
        def look(population: Population) -> Page[JobInfo]:
            catalog, servers = population.catalog, defaultdict(list)
            for job, server in sorted(catalog.servers):
                servers[job].append(server)
            names = _page_of(sorted(catalog.jobs), size, token)
            jobs = [
                JobInfo(
                    name=name,
                    rounds=job.rounds,
                    open_rounds=sum(map(len, population.open.by_server(name).values())),
                    participants=job.participants,
                    selections=job.selections,
                    fairness=job.fairness,
                    completion_rate=job.completion_rate,
                    servers=servers[name],
                )
                for name, job in zip(names.items, map(population.job, names.items), strict=True)
            ]
            return Page(jobs, names.next_page_token)

        return self._read(call, look)

    def summary(self, call: CallContext, job: str, by: str) -> Summary:
        return summarize(self._store.find(call.population), call, job, by)

    def stats(self, call: CallContext, job: str, server: str, ids: Ids) -> dict[str, Array]:
        """Read in parts, between which rounds run."""

        def look(at: Array, mirror: Mirror) -> dict[str, Array]:
            return client_stats(
                mirror.population, job, server, mirror.population.directory.find(ids.take(at))
            )

        columns: dict[str, Array] = {}
        mirror = self._store.find(call.population)
        for at in batches(np.arange(len(ids)), _STATS_PER_READ):
            read = transaction.glance if columns else transaction.read
            for name, values in read(mirror, call, partial(look, at)).items():
                if name not in columns:
                    columns[name] = np.empty(len(ids), values.dtype)
                columns[name][at[0] : at[-1] + 1] = values
        return columns

    def clients(self, call: CallContext, asked: ClientSearch, size: int, token: str) -> ClientPage:
        mirror = self._store.find(call.population)
        rows, next_start = search(mirror, call, asked, page_number(token, 0), size)

        def look(mirror: Mirror) -> ClientPage:
            population = mirror.population
            ids = stored_ids(population, rows)
            stats = client_stats(
                population, asked.job, asked.server, rows[np.array(list(map(bool, ids)), bool)]
            )
            return ClientPage(list(filter(None, ids)), stats, str(next_start or ""))

        return transaction.glance(mirror, call, look)

    def round(self, call: CallContext, round_id: str) -> RoundInfo:
        mirror = self._store.find(call.population)
        round_ = transaction.read(mirror, call, lambda held: find_round(held, round_id).copy())
        return described(mirror, call, [round_], with_members=True)[0]

    def open_rounds(self, call: CallContext, job: str, server: str) -> list[RoundInfo]:
        rounds = self._read(
            call, lambda population: [it.copy() for it in population.open_rounds_of(job, server)]
        )
        return described(self._store.find(call.population), call, rounds, with_members=False)

    def rounds(
        self, call: CallContext, job: str | None, with_members: bool, size: int, token: str
    ) -> Page[RoundInfo]:
        listed = RoundList(mirror := self._store.find(call.population), call)
        page = listed.page(
            page_number(token, listed.newest), size, lambda it: job in (None, it.job), with_members
        )
        return Page(described(mirror, call, page.rounds, with_members), str(page.next_serial or ""))

    def audit(
        self, call: CallContext, job: str | None, since: float, until: float, size: int, token: str
    ) -> AuditPage:
        def wanted(round_: Round) -> bool:
            return job in (None, round_.job) and since <= round_.started_ms / 1000 < until

        def first_round_at(population: Population) -> float:
            """A time before which no wanted round started."""
            if job is not None and job not in population.catalog.jobs:
                raise NotFound(f"population {call.population!r} has no job {job!r}")
            summary = population.summaries.get(job or "")
            return min(summary.period_starts) if summary and summary.first_round == 1 else -math.inf

        if not since < until:
            raise InvalidRequest("since is not before until: give a range of time")
        earliest = max(since, self._read(call, first_round_at))
        listed = RoundList(mirror := self._store.find(call.population), call)
        page = listed.page(page_number(token, listed.newest), size, wanted, with_clients=True)
        whole_since = listed.whole_since()
        missing_before = whole_since if whole_since is not None and earliest <= whole_since else None
        return AuditPage(audited(mirror, call, page.rounds), str(page.next_serial or ""), missing_before)

    def explain(self, call: CallContext, client: Ids, round_id: str, job: str) -> Explanation:
        def look(mirror: Mirror) -> Explanation:
            population = mirror.population
            if not round_id and job not in population.catalog.latest_rounds:
                raise NotFound(f"population {mirror.name!r} has no job {job!r}")
            round_ = find_round(mirror, round_id or population.catalog.latest_rounds[job])
            return explain.in_round(population, round_, int(population.directory.find(client)[0]))

        return transaction.read(self._store.find(call.population), call, look)
