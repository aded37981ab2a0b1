"""Choosing a cohort: filter, choose, fund, add backups, lease and count."""

import msgspec
import numpy as np

from cohortd.columns import Array
from cohortd.errors import NotEnoughClients
from cohortd_server.selection import backups, bandwidth, conflict, filters, history, limits
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.population import Changes, Population, RowChange
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.rounds import MEMBER, Role, Round
from cohortd_server.selection.strategies.base import NOBODY, Choice


class Decision(msgspec.Struct, kw_only=True):
    """A cohort, as positions in the request. It holds no id, so it can be kept for repeats of the request."""

    round_id: str = ""
    round_number: int
    primary: Array
    backup: Array
    unfunded: Array
    shortfall: int
    excluded: dict[str, int]
    inclusion_probability: Array | None
    conflict_risk: Array
    bandwidth: Array | None
    conflicts_avoided: float
    """How many leased clients a uniform draw would be expected to book."""


def select(population: Population, request: SelectRequest) -> tuple[Decision, Changes | None]:
    everyone = Pool.of(population, request)
    superseded = population.open_round(request.supersedes) if request.supersedes else None
    pool, masks = filters.screen(everyone, _rules(population, request, superseded))
    excluded = {reason: int(np.count_nonzero(mask)) for reason, mask in masks.items()}
    available = len(everyone) - excluded.get(filters.AVAILABLE.reason, 0)
    count = request.count or max(1, request.min_count, round((request.fraction or 0) * available))
    limits.check("count", count, limits.COHORT, "ask for fewer clients")
    _check_enough(len(pool), request.min_count, excluded)

    choice, spare = _choose(pool, min(count, len(pool)))
    primary, unfunded, hertz = choice.primary, NOBODY, None
    if request.bandwidth:
        demand = bandwidth.demands(pool, request.bandwidth)[primary]
        funded = bandwidth.allocate(pool.subset(primary), demand, request.bandwidth.total_hz)
        primary, unfunded, hertz = primary[funded], primary[~funded], demand[funded]
        excluded |= {"no_bandwidth": len(unfunded)} if len(unfunded) else {}
        _check_enough(len(primary), request.min_count, excluded)
    backup = _backups(pool, choice, primary, spare, request.quorum or count)

    members = pool.subset(np.concatenate((primary, backup)))
    leased = excluded.get("leased", 0)
    decision = Decision(
        round_number=pool.server_round,
        primary=pool.positions(primary).astype(np.uint32),
        backup=pool.positions(backup).astype(np.uint32),
        unfunded=pool.positions(unfunded).astype(np.uint32),
        shortfall=max(0, count - len(primary)),
        excluded=excluded,
        inclusion_probability=None if request.bandwidth else choice.inclusion_probability,
        conflict_risk=members.conflict_risk()[: len(primary)],
        bandwidth=hertz,
        conflicts_avoided=leased * min(1, count / (leased + len(pool))) if leased else 0.0,
    )
    if request.dry_run:
        return decision, None
    changes = _open_round(members, len(primary), count, choice)
    decision.round_id = changes.opened[0].id
    if choice.trace:
        changes.opened[0].trace = choice.trace(primary)
    if superseded:
        changes.closed.append(superseded.ended("superseded"))
    if leased:
        _observe_rivals(everyone.subset(np.flatnonzero(masks["leased"])), changes)
    return decision, changes


def _rules(population: Population, request: SelectRequest, superseded: Round | None) -> list[filters.Rule]:
    rules = [filters.AVAILABLE, *filters.filter_rules(request), *request.strategy.rules()]
    # With no other round open there are no leases, and many strategies then need no look-up at all.
    if request.exclusive and len(population.catalog.open_rounds) > bool(superseded):
        rules.append(filters.lease_rule(ignoring=superseded.serial if superseded else 0))
    return rules


def _check_enough(eligible: int, needed: int, excluded: dict[str, int]) -> None:
    if eligible < needed:
        counts = sorted(excluded.items(), key=lambda item: -item[1])
        reasons = ", ".join(f"{number} {reason.replace('_', ' ')}" for reason, number in counts)
        raise NotEnoughClients(f"{eligible} of {needed} needed: {reasons or 'too few candidates'}", excluded)


def _choose(pool: Pool, count: int) -> tuple[Choice, int]:
    """The strategy's choice, and the most backups that the cohort may get."""
    request = pool.context.request
    if not count:
        return Choice(NOBODY), 0
    if request.backups == "auto":
        spare = backups.most_useful(count, pool.context.job.completion_rate)
    else:
        spare = request.strategy.default_backups(count) if request.backups is None else request.backups
    spare = min(spare, len(pool) - count)
    choice = request.strategy.choose(pool, count, spare)
    picks = np.sort(np.concatenate((choice.primary, choice.reserve)))
    if len(picks) and (picks[0] < 0 or (picks[1:] == picks[:-1]).any()):
        raise RuntimeError(f"strategy {request.strategy.name!r} must return distinct indexes into its pool")
    return choice, spare


def _backups(pool: Pool, choice: Choice, primary: Array, spare: int, needed: int) -> Array:
    reserve = choice.reserve[:spare]
    if len(reserve) < spare:
        reserve = np.append(reserve, pool.random(spare - len(reserve), pool.others(choice.primary, reserve)))
    if pool.context.request.backups == "auto":
        rates = (pool.subset(part).completion_rate() for part in (primary, reserve))
        return reserve[: backups.for_confidence(needed, *rates)]
    return reserve


def _open_round(members: Pool, primaries: int, count: int, choice: Choice) -> Changes:
    context = members.context
    population, request, catalog = context.population, context.request, context.population.catalog
    limits.check("open rounds", len(catalog.open_rounds) + 1, limits.OPEN_ROUNDS, "report or cancel some")
    if not context.job.rounds:
        limits.check("jobs", len(catalog.jobs) + 1, limits.JOBS, "delete one, or use another population")
    if not context.server.rounds:
        limits.check("servers", len(catalog.servers) + 1, limits.SERVERS, "reuse server names")

    rows, new_ids = population.directory.assign(members.ids, members.rows)
    records = np.zeros(len(rows), MEMBER)
    records["row"], records["duration"] = rows, np.nan
    records["role"][primaries:] = Role.BACKUP
    round_ = Round(
        serial=catalog.rounds_started + 1,
        nonce=f"{request.entropy >> 32:08x}",
        job=request.job,
        server=request.server,
        strategy=request.strategy.name,
        job_round=members.job_round,
        server_round=members.server_round,
        members=records,
        exclusive=request.exclusive,
        quorum=request.quorum or min(count, primaries),
        lease_ms=round(request.lease_seconds * 1000),
        started_ms=population.now_ms,
        timeout_seconds=request.strategy.timeout_seconds,
        entry_level=choice.entry_level,
    )

    key, rows = ("job", request.job), rows[:primaries]
    charged = population.table(key).read(rows)
    job = history.charge(
        context.job, charged, slice(None), round_.job_round, round_.entry_level, population.now_ms
    )
    most_candidates = max(job.most_candidates, len(request.candidates.ids))
    memory = context.server.memory | ({} if choice.memory is None else {request.strategy.name: choice.memory})
    server = msgspec.structs.replace(context.server, rounds=round_.server_round, memory=memory)
    return Changes(
        new_ids=new_ids,
        rows=[RowChange(key, rows, charged)],
        jobs={
            request.job: msgspec.structs.replace(
                job, rounds=round_.job_round, most_candidates=most_candidates
            )
        },
        servers={(request.job, request.server): server},
        opened=[round_],
    )


def _observe_rivals(leased: Pool, changes: Changes) -> None:
    """Finding a candidate leased by another server is a conflict, as far as prediction goes."""
    population, request = leased.context.population, leased.context.request
    own = [
        serial
        for serial, round_ in population.catalog.open_rounds.items()
        if (round_.job, round_.server) == (request.job, request.server)
    ]
    rows = leased.rows[~np.isin(population.lease_holders(leased.rows), own)]
    key = ("server", request.job, request.server)
    records = population.table(key).read(rows)
    conflict.observe(
        leased.context.server.conflict_model, records, leased.server_round, np.ones(len(rows), bool)
    )
    changes.rows.append(RowChange(key, rows, records))
