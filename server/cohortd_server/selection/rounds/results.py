"""Taking a round's results: each counts once, frees its client, and teaches what it can."""

import math

import msgspec
import numpy as np

from cohortd.columns import RESULT_COLUMNS, Array, Outcome, is_computed_nan
from cohortd_server.selection import limits
from cohortd_server.selection.columns import ClientColumns
from cohortd_server.selection.request import ReportRequest
from cohortd_server.selection.rounds import deadline, overdue, quorum, strangers
from cohortd_server.selection.rounds.round import (
    DROPPED,
    OUTCOME_NAMES,
    PENDING,
    Heard,
    MemberRole,
    Round,
    Seats,
    is_in_flight,
    joined,
)
from cohortd_server.selection.signals import learn
from cohortd_server.selection.state.arrays import copied, opaque
from cohortd_server.selection.state.erase import stored_ids
from cohortd_server.selection.state.population import Changes, MemberChange, Population

# Plain integers: numpy compares with these several times faster than with enum members.
_COMPLETED, _FAILED, _TIMED_OUT, _CONFLICT, _CANCELLED = map(int, Outcome)
_BACKUP, _USED_BACKUP = MemberRole.BACKUP.value, MemberRole.USED_BACKUP.value
_NUMBERS = [name for name, column in RESULT_COLUMNS.items() if column.kind == "number"]


class Tally(msgspec.Struct, kw_only=True):
    """The answer to a report. It holds no id, so it can be kept for repeats of the request."""

    job: str
    outcomes: dict[str, int]
    """The results that counted, and the primaries that dropped out."""
    accepted: int
    duplicates: int
    late: int
    refused: Array
    """Positions of the results from outside the cohort."""
    completed: int
    quorum_met: bool
    missing_required: list[int] = []
    """Their rows."""
    closed: bool
    staleness: int
    warnings: list[str]


def report(population: Population, round_: Round, request: ReportRequest) -> tuple[Tally, Changes]:
    results, final, was_open = request.results, request.final, round_.ending is None
    size = len(results.ids)
    outcome = outcomes_of(results)
    member_at, inside = population.open.sorted_members(round_).find(population.directory.find(results.ids))
    taken = inside.nonzero()[0]
    taken = taken[is_new(round_.members["outcome"][member_at[taken]], outcome[taken])]

    refused = (~inside).nonzero()[0]
    if len(refused):
        _check_strangers(population, round_, results, refused, member_at[inside], final and was_open)

    members, at = copied(round_.members), member_at[taken]
    members["outcome"][at] = outcome[taken]
    if final and was_open:
        dropped = is_in_flight(members).nonzero()[0]
        members["outcome"][dropped] = DROPPED
        at = np.concatenate((at, dropped))
    changes = Changes()
    settled = settle(population, [(round_, at)], results, taken, members["outcome"][at], changes)
    opaque(members)[at] = opaque(settled)
    closed = final or not was_open or bool(members["outcome"].all())
    if not closed:
        changes.members.append(MemberChange(round_.serial, at, settled))
    elif was_open or len(at):
        changes.closed.append(round_.ended(round_.ending or "finished", members))

    completed = members["outcome"] == _COMPLETED
    tally = Tally(
        job=round_.job,
        outcomes=count_outcomes(settled),
        accepted=len(taken),
        duplicates=size - len(refused) - len(taken),
        late=0 if was_open else len(taken),
        refused=refused.astype(np.uint32),
        completed=int(np.count_nonzero(completed)),
        quorum_met=quorum.meets_quorum(round_, completed),
        missing_required=quorum.missing_required(round_, members).tolist(),
        closed=closed,
        staleness=staleness(population, round_, request.model_version),
        warnings=warnings_of(results, outcome),
    )
    return tally, changes


def outcomes_of(results: ClientColumns) -> Array:
    outcome: Array = np.maximum(
        results.columns.get("outcome", np.zeros(len(results.ids), np.uint8)), _COMPLETED
    )
    return outcome


def is_new(before: Array, outcome: Array) -> Array:
    """Which results count. "Dropped" and "cancelled" say only that nothing had come yet."""
    unanswered = ((before == DROPPED) | (before == _CANCELLED)) & (outcome != _CANCELLED)
    new: Array = (before == PENDING) | unanswered
    return new


def settle(
    population: Population,
    seats: Seats,
    results: ClientColumns,
    taken: Array,
    outcome: Array,
    changes: Changes,
) -> Array:
    """These members as their `outcome` leaves them. What that teaches is added to `changes`.

    The first have the results at the positions `taken`, and the rest have none. Their rounds must have the
    same job, server and timeout.
    """
    before = joined([round_.members.take(at) for round_, at in seats])
    values = dict(zip(_NUMBERS, np.full((len(_NUMBERS), len(before)), np.nan, np.float32), strict=True))
    for name in values.keys() & results.columns.keys():
        values[name][: len(taken)] = results.columns[name][taken]
    settled = copied(before)
    settled["outcome"], settled["duration"] = outcome, values["duration_seconds"]
    settled["role"][before["role"] == _BACKUP] = _USED_BACKUP
    outcome, seconds, end = settled["outcome"], values["duration_seconds"], 0
    key, answers = (seats[0][0].job, seats[0][0].server), []
    for round_, at in seats:
        part, end = slice(end, end + len(at)), end + len(at)
        if round_.deadline_seconds is not None:
            outcome[part] = deadline.excuse(round_, outcome[part], seconds[part], population.now_ms)
        if len(at):
            changes.heard.append(Heard(round_.serial, at, *_sum_and_count(values["loss"][part])))
            if round_.ending:
                changes.counted += population.summaries.before_late_result(round_)
        if round_.top_up:
            answers.append((round_, outcome[part].tolist().count(_COMPLETED)))
    if len(settled):
        learn.from_results(population, seats, before, outcome, values.__getitem__, changes)
    for round_, count in answers:
        if count:
            server = changes.servers.get(key) or population.server(*key)
            changes.servers[key] = overdue.note_answers(server, round_, count, population.now_ms)
    return settled


def _sum_and_count(values: Array) -> tuple[float, int]:
    if math.isnan(total := np.add.reduce(values, dtype=np.float64)):
        return _sum_and_count(values[values == values])
    return float(total), len(values)


def count_outcomes(members: Array) -> dict[str, int]:
    counts = np.bincount(members["outcome"], minlength=DROPPED + 1).tolist()
    return {name: counts[code] for code, name in OUTCOME_NAMES.items() if counts[code]}


def _check_strangers(
    population: Population, round_: Round, results: ClientColumns, refused: Array, heard: Array, ends: bool
) -> None:
    """`heard` is where the report's other results stand among the members."""
    unheard = np.delete(round_.members, heard)
    silent = unheard["row"][(unheard["outcome"] == PENDING) | (unheard["outcome"] == DROPPED)]
    forgotten = stored_ids(population, unheard["row"][unheard["outcome"] == _CANCELLED]).count("")
    strangers.check_not_garbled(
        list(map(str, results.ids.take(refused[: limits.COHORT]).tolist())),
        list(filter(None, stored_ids(population, silent))),
        blames_all=ends and not len(heard) and round_.in_flight > 0 and len(refused) > forgotten,
    )


def staleness(population: Population, round_: Round, model_version: int | None) -> int:
    if model_version is None or round_.model_version is None:
        return population.server(round_.job, round_.server).rounds - round_.server_round
    return max(-(2**63), min(model_version - round_.model_version, 2**63 - 1))


def warnings_of(results: ClientColumns, outcome: Array) -> list[str]:
    """A client that finished with a NaN loss has probably diverged, which its coordinator should hear of."""
    warnings = []
    for name in _NUMBERS:
        values = results.columns.get(name)
        if values is None or not np.count_nonzero(np.isnan(values)):
            continue
        if not any(warning.startswith(name) for warning in results.warnings):
            at = np.flatnonzero(is_computed_nan(values) & (outcome == _COMPLETED))
            if len(at):
                warnings.append(f"{name}[{at[0]}] is NaN; {len(at)} such value(s) treated as unknown")
    return results.warnings + warnings
