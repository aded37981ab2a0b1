"""The changes that start a round: its record, its leases and the count of each primary."""

import msgspec
import numpy as np

from cohortd.columns import Array
from cohortd.errors import InvalidRequest
from cohortd_server.selection import limits
from cohortd_server.selection.pool import Context, Pool
from cohortd_server.selection.rounds.round import MEMBER, MemberRole, Round, Verdicts
from cohortd_server.selection.signals import conflict, learn
from cohortd_server.selection.state import sightings
from cohortd_server.selection.state.population import Changes, RowChange
from cohortd_server.selection.strategies.base import Choice

_MOST_RIVALS = 128


def check_room(context: Context) -> None:
    catalog = context.population.catalog
    limits.check("open rounds", len(catalog.open_rounds) + 1, limits.OPEN_ROUNDS, "report or cancel some")
    if not context.job.rounds:
        limits.check("jobs", len(catalog.jobs) + 1, limits.JOBS, "delete one, or use another population")
    if not context.server.rounds:
        limits.check("servers", len(catalog.servers) + 1, limits.SERVERS, "reuse server names")


def open_round(
    members: Pool,
    primaries: int,
    count: int,
    choice: Choice,
    excluded: dict[str, int],
    verdicts: Verdicts | None,
    watched: Array,
    work: Array | None,
) -> Changes:
    """`verdicts` are beside the `watched` positions, and get those clients' rows here."""
    context = members.context
    population, request = context.population, context.request
    if context.job.rounds and context.job.evaluates != request.strategy.evaluates and not request.dry_run:
        kind = "for evaluation" if context.job.evaluates else "for training"
        raise InvalidRequest(
            f"job {request.job!r} has used a strategy {kind}, so {request.strategy.name!r} would mix "
            "evaluation into a history of training: give it a job of another name"
        )
    changes = Changes()
    if verdicts:
        # Rounds refer to clients by row alone, so a watched candidate needs one too.
        positions = members.positions(np.arange(len(members)))
        stored, at = np.unique(np.concatenate((positions, watched)), return_inverse=True)
        clients = Pool(context, stored)
        rows = sightings.store_new(population, clients.ids, clients.rows, changes, passing=True)
        rows, verdicts.rows = rows[at[: len(members)]], rows[at[len(members) :]].astype(np.uint32)
    else:
        rows = sightings.store_new(population, members.ids, members.rows, changes, passing=True)
    records = np.zeros(len(rows), MEMBER)
    records["row"], records["duration"] = rows, np.nan
    records["role"][primaries:] = MemberRole.BACKUP
    round_ = Round(
        serial=population.catalog.rounds_started + 1,
        nonce=f"{request.entropy >> 32:08x}",
        job=request.job,
        server=request.server,
        strategy=request.strategy.name,
        params={
            name: str(getattr(request.strategy, name)) for name in sorted(request.strategy.model_fields_set)
        },
        job_round=members.job_round,
        server_round=members.server_round,
        members=records,
        candidates=len(request.candidates.ids),
        excluded=excluded,
        verdicts=verdicts,
        exclusive=request.exclusive,
        quorum=request.quorum or min(count, primaries),
        model_version=request.model_version,
        lease_ms=round(request.lease_seconds * 1000),
        started_ms=population.now_ms,
        timeout_seconds=request.strategy.timeout_seconds,
        work=work,
        entry_level=choice.entry_level,
    )

    job = msgspec.structs.replace(
        context.job,
        rounds=round_.job_round,
        evaluates=request.strategy.evaluates,
        latest_round_ms=round_.started_ms,
        most_candidates=max(context.job.most_candidates, round_.candidates),
    )
    memory = context.server.memory | ({} if choice.memory is None else {request.strategy.name: choice.memory})
    server = msgspec.structs.replace(context.server, rounds=round_.server_round, memory=memory)
    changes.jobs[request.job], changes.servers[request.job, request.server] = job, server
    changes.opened.append(round_)
    learn.from_selection(
        population, round_, rows[:primaries], changes, lambda name: members.numbers(name)[:primaries]
    )
    return changes


def observe_rivals(leased: Pool) -> list[RowChange]:
    """Finding a candidate leased by another server is a conflict, as far as prediction goes.

    A sample of them is recorded, so that a commit grows with its cohort and not with other jobs' leases.
    """
    population, request = leased.context.population, leased.context.request
    own = population.open.of(request.job, request.server)
    holders = population.lease_holders(leased.rows).tolist()
    rivals = np.flatnonzero(~np.fromiter(map(own.__contains__, holders), bool, len(holders)))
    if not len(rivals):
        return []
    rows = leased.rows[rivals if len(rivals) <= _MOST_RIVALS else leased.random(_MOST_RIVALS, rivals)]
    key = ("server", request.job, request.server)
    records = population.table(key).read(rows)
    conflict.observe(
        leased.context.server.conflict_model, records, leased.server_round, np.ones(len(rows), bool)
    )
    return [RowChange(key, rows, records)]
