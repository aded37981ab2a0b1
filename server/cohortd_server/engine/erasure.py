"""The calls that erase: a client, the clients long unseen, a job, or a population."""

import itertools
from functools import partial

import numpy as np

from cohortd.columns import Array
from cohortd.errors import NotFound
from cohortd.inspection import Forgotten, Pruned
from cohortd_server.engine import transaction
from cohortd_server.engine.seen import SeenLately
from cohortd_server.engine.sharing import erase_notes
from cohortd_server.engine.sweep import ROWS_PER_COMMIT, sweep
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.rounds.round import UnprofiledRound
from cohortd_server.selection.state import sightings
from cohortd_server.selection.state.arrays import batches
from cohortd_server.selection.state.erase import erase
from cohortd_server.selection.state.ids import Ids
from cohortd_server.selection.state.population import Changes
from cohortd_server.selection.state.rule_book import RULES
from cohortd_server.store.base import Mirror, Store


class Erasure:
    def __init__(self, store: Store, seen: SeenLately) -> None:
        self._store, self._seen = store, seen

    def forget(self, call: CallContext, client: Ids) -> Forgotten:
        def decide(mirror: Mirror) -> tuple[int, Changes | None]:
            """The answer is the client's row, negated if it had rules."""
            rows = mirror.population.directory.find(client)
            sign = -1 if mirror.population.table(RULES).read(rows)["rule_set"][0] else 1
            return sign * int(rows[0]), erase(mirror.population, rows) if rows[0] else None

        mirror = self._store.find(call.population)
        erase_notes(mirror, call, client=client)
        checked_in = mirror.check_ins.forget(client)
        answer = transaction.write(mirror, call, decide, int).answer
        if not (row := abs(answer)):
            return Forgotten(known=checked_in, round_ids=[])
        transaction.write_pages(mirror, call)
        # A repeat may come so late that no round names the row, and another client has it.
        erased, still_open = transaction.glance(
            mirror,
            call,
            lambda held: (
                not held.population.directory.texts(np.array([row]))[0],
                list(held.population.catalog.open_rounds.values()),
            ),
        )
        rounds = itertools.chain(
            still_open, mirror.retained_rounds(mirror.retained_serials(), UnprofiledRound)
        )
        joined = {round_.serial: round_.id for round_ in rounds if erased and row in round_.members["row"]}
        round_ids = [joined[serial] for serial in sorted(joined)]
        return Forgotten(known=True, round_ids=round_ids, had_rules=answer < 0)

    def prune(self, call: CallContext, unseen_seconds: float, dry_run: bool = False) -> Pruned:
        """Erased in parts, between which other calls run. The receipt goes after the last."""

        def decide(rows: Array, mirror: Mirror) -> tuple[int, Changes | None]:
            rows = sightings.unseen_since(mirror.population, rows, now - unseen_seconds).astype(np.uint32)
            return len(rows), erase(mirror.population, rows) if len(rows) and not dry_run else None

        mirror = self._store.find(call.population)
        if not dry_run and (first := transaction.answered(mirror, call, Pruned)):
            return first
        self._seen.store(mirror, call, exactly=True)
        now, size, clients, exists = transaction.read(mirror, call, _census)
        if not exists:
            raise NotFound(f"there is no population {mirror.name!r}")
        pruned = sum(
            transaction.write(mirror, call, partial(decide, rows), None).answer
            for rows in batches(np.arange(1, size), ROWS_PER_COMMIT)
        )
        answer = Pruned(pruned, clients - pruned)
        if dry_run or not pruned:
            return answer
        sweep(mirror, call)
        return transaction.write(mirror, call, lambda _: (answer, Changes()), Pruned).answer

    def delete_job(self, call: CallContext, job: str) -> None:
        job_of: dict[int, str] = {}

        def retained_rounds() -> list[int]:
            serials = mirror.retained_serials()
            unread = [serial for serial in serials if serial not in job_of]
            job_of.update(
                (round_.serial, round_.job) for round_ in mirror.retained_rounds(unread, UnprofiledRound)
            )
            return [serial for serial in serials if job_of.get(serial) == job]

        def decide(mirror: Mirror) -> tuple[bool, Changes]:
            if job not in mirror.population.catalog.jobs:
                raise NotFound(f"population {mirror.name!r} has no job {job!r}")
            return True, Changes(deleted_job=job, erased_rounds=retained_rounds())

        mirror = self._store.find(call.population)
        erase_notes(mirror, call, job=job)
        retained_rounds()  # now, so that other calls wait only for the rounds that end meanwhile
        first = transaction.write(mirror, call, decide, bool).committed
        # A repeat finishes what a dead replica began, but must spare a job that has since taken the name.
        if first or transaction.read(mirror, call, lambda mirror: job not in mirror.population.catalog.jobs):
            mirror.agents.delete_job(job)
        transaction.write_pages(mirror, call)
        if first:
            sweep(mirror, call)

    def delete_population(self, call: CallContext) -> None:
        mirror = self._store.find(call.population)
        had_check_ins = mirror.check_ins.delete()
        if not (transaction.delete(mirror, call) or had_check_ins):
            raise NotFound(f"there is no population {call.population!r}")


def _census(mirror: Mirror) -> tuple[float, int, int, bool]:
    population = mirror.population
    directory = population.directory
    exists = directory.size > 1 or population.catalog.rounds_started > 0
    return population.now_ms / 1000, directory.size, directory.clients, exists
