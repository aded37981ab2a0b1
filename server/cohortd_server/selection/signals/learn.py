"""Telling every signal what happened, and turning what they learn into changes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.rounds.round import DROPPED, MemberRole, Round, Seats
from cohortd_server.selection.signals.base import Reported, Selected, Signal
from cohortd_server.selection.signals.registry import signals
from cohortd_server.selection.state.arrays import highest
from cohortd_server.selection.state.layout import table_key
from cohortd_server.selection.state.population import Changes, Population, RowChange
from cohortd_server.selection.state.records import JobRecord
from cohortd_server.selection.state.table import cut

Numbers = Callable[[str], Array]


def from_selection(
    population: Population, round_: Round, rows: Array, changes: Changes, numbers: Numbers | None = None
) -> None:
    """These rows were told to train. Adds to `changes`, and goes on from the job's record there."""
    event = Selected(**_basics(population, round_, changes), numbers=numbers or _unknown(len(rows)))
    for scope, found in _listening(event.job):
        if hooked := [signal for signal in found if type(signal).on_selected is not Signal.on_selected]:
            key = table_key(scope, round_.job, round_.server)
            records = population.table(key).read(rows)
            before = records.view(np.uint32).copy()
            for signal in hooked:
                signal.on_selected(records, event)
            changes.rows.append(RowChange(key, rows, _changed_start(before, records)))
    changes.jobs[round_.job] = event.job


def from_results(
    population: Population, seats: Seats, before: Array, outcome: Array, numbers: Numbers, changes: Changes
) -> None:
    """These members, whose records in their rounds were `before`, now have these outcomes."""
    round_ = seats[0][0]
    rows, backups = before["row"].astype(np.intp), (before["role"] == int(MemberRole.BACKUP)).nonzero()[0]
    basics = _basics(population, round_, changes)
    event = Reported(
        **basics, numbers=numbers, outcome=outcome, seats=seats, was_dropout=before["outcome"] == DROPPED
    )
    for scope, found in _listening(event.job):
        key = table_key(scope, round_.job, round_.server)
        records = population.table(key).read(rows)
        if len(backups):
            _use_backups(found, records, backups, event)
        for signal in found:
            signal.on_reported(records, event)
        changes.rows.append(RowChange(key, rows, records))
    changes.jobs[round_.job] = event.job


def _listening(job: JobRecord) -> list[tuple[str, list[Signal]]]:
    """Evaluation is lighter work than training, so it says nothing of a client to other jobs."""
    return [(scope, found) for scope, found in signals().items() if scope != "clients" or not job.evaluates]


def _use_backups(found: list[Signal], records: Array, backups: Array, report: Reported) -> None:
    """A backup with a result was used, though nobody promoted it."""
    serials = report.of_rounds("serial")[backups]
    for round_, _ in report.seats:
        if len(at := backups[serials == round_.serial]):
            event = Selected(
                round=round_,
                job=report.job,
                server=report.server,
                now_ms=report.now_ms,
                numbers=_unknown(len(at)),
            )
            used = records[at]
            for signal in found:
                signal.on_selected(used, event)
            records[at], report.job = used, event.job


def _basics(population: Population, round_: Round, changes: Changes) -> dict[str, Any]:
    return {
        "round": round_,
        "job": changes.jobs.get(round_.job) or population.job(round_.job),
        "server": population.server(round_.job, round_.server),
        "now_ms": population.now_ms,
    }


def _unknown(size: int) -> Numbers:
    return lambda _: np.full(size, np.nan, np.float32)


def _changed_start(before: Array, after: Array) -> Array:
    """Each record up to its last word that changed in any. A selection seldom touches more than the first."""
    changed = (before != after.view(np.uint32)).nonzero()[0] % (after.itemsize // 4)
    return cut(after, 4 * (highest(changed) + 1)).copy()
