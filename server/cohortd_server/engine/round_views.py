"""Rounds as callers see them. Only `ClientNames` takes the population's lock, and briefly."""

import itertools
import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from cohortd.columns import Array, Outcome
from cohortd.inspection import Member, RoundInfo
from cohortd.reports import AuditedRound, Exclusion, MemberColumns
from cohortd_server.engine import transaction
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.rounds.quorum import meets_quorum, missing_required
from cohortd_server.selection.rounds.round import DROPPED, OUTCOME_NAMES, PENDING, MemberRole, Round
from cohortd_server.selection.state.arrays import batches, sorted_distinct
from cohortd_server.selection.state.erase import stored_ids
from cohortd_server.store.base import Mirror

_IDS_PER_READ = 4_096
_COMPLETED = Outcome.COMPLETED.value
_ROLES = np.array([role.name.lower() for role in MemberRole], object)
_OUTCOMES = np.array([OUTCOME_NAMES.get(code, "") for code in range(DROPPED + 1)], object)


class ClientNames:
    """The ids of some rows, each looked up once. The call must have read the mirror."""

    def __init__(self, mirror: Mirror, call: CallContext, rows: Iterable[Array]) -> None:
        def look(part: Array, mirror: Mirror) -> list[str]:
            self.explained_from = mirror.population.catalog.explained_from
            return stored_ids(mirror.population, part)

        self.explained_from = 0
        self._rows = sorted_distinct(np.concatenate((np.empty(0, np.uint32), *rows)))
        parts = (
            transaction.glance(mirror, call, partial(look, it)) for it in batches(self._rows, _IDS_PER_READ)
        )
        self._ids = np.array(list(itertools.chain.from_iterable(parts)), object)

    def of(self, rows: Array) -> list[str]:
        ids: list[str] = self._ids[self._rows.searchsorted(rows)].tolist()
        return ids


def described(mirror: Mirror, call: CallContext, rounds: list[Round], with_members: bool) -> list[RoundInfo]:
    """Open rounds must be copies."""
    rows = (
        it.members["row"][: None if with_members else it.required]
        for it in rounds
        if with_members or it.required
    )
    names = ClientNames(
        mirror, call, (*rows, *(it.shadow.rows for it in rounds if it.shadow and with_members))
    )
    return [_info(round_, names, _members(round_, names) if with_members else []) for round_ in rounds]


def audited(mirror: Mirror, call: CallContext, rounds: list[Round]) -> list[AuditedRound]:
    excluded = list(map(_excluded_rows, rounds))
    names = ClientNames(mirror, call, (*excluded, *(round_.members["row"] for round_ in rounds)))
    return [
        AuditedRound(_info(round_, names, []), _columns(round_, names), _exclusions(round_, rows, names))
        for round_, rows in zip(rounds, excluded, strict=True)
    ]


def _info(round_: Round, names: ClientNames, members: list[Member]) -> RoundInfo:
    outcome, required = round_.members["outcome"], round_.members["row"][: round_.required]
    completed = outcome == _COMPLETED
    outcomes, backups = outcome.tobytes(), round_.members["role"].tobytes().count(MemberRole.BACKUP)
    met, awaited = meets_quorum(round_, completed), PENDING in outcomes
    return RoundInfo(
        round_id=round_.id,
        job=round_.job,
        server=round_.server,
        strategy=round_.strategy,
        params=round_.params,
        job_round=round_.job_round,
        round_number=round_.server_round,
        lease_seconds=round_.lease_ms / 1000,
        deadline_seconds=round_.deadline_seconds,
        started_at=round_.started_ms / 1000,
        state=round_.ending or "open",
        candidates=round_.candidates,
        excluded=round_.excluded,
        primaries=len(outcome) - backups,
        backups=backups,
        completed=outcomes.count(_COMPLETED),
        pending=round_.in_flight if awaited else 0,
        quorum=round_.quorum,
        quorum_met=met,
        quorum_reachable=met
        or (not round_.ending and meets_quorum(round_, completed | (outcome == PENDING))),
        required=names.of(required) if round_.required else [],
        missing_required=names.of(missing_required(round_, round_.members)) if round_.required else [],
        members=members,
        ended_at=round_.ended_ms / 1000 or None,
        asked_by=round_.asked_by,
        constraints=round_.terms,
        observed=round_.shadow is not None,
        # Once a round's verdicts lapse, these rows may be other clients'.
        would_pick=names.of(round_.shadow.rows)
        if round_.shadow and members and round_.serial >= names.explained_from
        else [],
    )


def _columns(round_: Round, names: ClientNames) -> MemberColumns:
    members, size = round_.members, len(round_.members)
    ended_at = [round_.ended_ms / 1000 or math.nan] * size
    if (answered := round_.answered) is not None:
        times = np.round(round_.started_ms / 1000 + answered.astype(np.float64), 3)
        ended_at = np.where(np.isnan(answered), ended_at, times).tolist()
    work = [] if round_.work is None else round_.work.tolist()
    return MemberColumns(
        id=names.of(members["row"]),
        role=_ROLES.take(members["role"]).tolist(),
        outcome=_OUTCOMES.take(members["outcome"]).tolist(),
        duration_seconds=members["duration"].tolist(),
        work=work + [math.nan] * (size - len(work)),
        ended_at=ended_at,
        expected_seconds=round_.profile.seconds.tolist() if round_.profile else [math.nan] * size,
    )


def _members(round_: Round, names: ClientNames) -> list[Member]:
    return list(map(Member, *_columns(round_, names).with_none()))


def _excluded_rows(round_: Round) -> Array:
    kept = round_.verdicts
    return kept.rows[list(kept.failures)] if kept else np.empty(0, np.uint32)


def _exclusions(round_: Round, rows: Array, names: ClientNames) -> list[Exclusion]:
    if not (len(rows) and round_.verdicts) or round_.serial < names.explained_from:
        return []
    found = map(Exclusion, names.of(rows), *zip(*round_.verdicts.failures.values(), strict=True))
    # A full group's own members have that verdict too.
    return list(itertools.compress(found, ~np.isin(rows, round_.members["row"], kind="sort")))
