"""Starting a round of the caller's own choice, and noting whom the strategy would have picked."""

from dataclasses import replace

import msgspec
import numpy as np

from cohortd.errors import InvalidRequest, NotEnoughClients
from cohortd_server.selection.filters import Screening
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.rounds import explain, succession
from cohortd_server.selection.rounds.opening import check_room, open_round
from cohortd_server.selection.rounds.profile import Shadow
from cohortd_server.selection.rounds.terms import terms
from cohortd_server.selection.stages.choose import choose
from cohortd_server.selection.stages.decision import Decision
from cohortd_server.selection.stages.screen import screen
from cohortd_server.selection.stages.size import Target
from cohortd_server.selection.state.population import Changes, Population
from cohortd_server.selection.strategies.base import NOBODY, Choice
from cohortd_server.selection.summary.survey import groups_of, profile

CALLER = "caller"
"""The strategy of an observed round."""


def observe(population: Population, request: SelectRequest) -> tuple[Decision, Changes]:
    """The chosen are counted whether eligible or not, and nobody is leased.

    The strategy's picks change no client's record, and its memory of them is kept apart from its real one.
    """
    ending = succession.own_open_rounds(population, request, [request.supersedes_round_id])
    everyone, name = Pool.of(population, request), request.strategy.name
    server, memory_key = everyone.context.server, f"shadow:{name}"
    pretending = msgspec.structs.replace(server, memory={name: server.memory.get(memory_key, {})})
    screening = screen(Pool(replace(everyone.context, server=pretending)), ending)
    chosen = request.positions_of("chosen")
    choice, warnings = _would_choose(screening, len(chosen))
    picks = screening.eligible.positions(choice.primary)

    check_room(everyone.context)
    members, watched = everyone.subset(chosen), np.union1d(explain.watched(everyone), picks)
    verdicts = explain.verdicts(screening, watched, None, NOBODY)
    changes = open_round(
        members, len(chosen), len(chosen), Choice(NOBODY), screening.counts(), verdicts, watched, None
    )
    round_, key = changes.opened[0], (request.job, request.server)
    round_.strategy, round_.params, round_.exclusive = CALLER, {}, False
    round_.asked_by, round_.terms, round_.profile = (
        request.caller,
        terms(request),
        profile(screening, members),
    )
    round_.shadow = Shadow(
        strategy=name,
        rows=verdicts.rows[watched.searchsorted(picks)] if verdicts else np.empty(0, np.uint32),
        profile=groups_of(everyone.subset(picks)),
        untimed_share=float(
            np.isnan(screening.eligible.known_seconds()).sum() / (len(screening.eligible) or 1)
        ),
    )
    if choice.memory is not None:
        started = changes.servers[key]
        changes.servers[key] = msgspec.structs.replace(
            started, memory=started.memory | {memory_key: choice.memory}
        )
    changes.closed += [it.ended("superseded") for it in ending]
    decision = Decision(
        round_id=round_.id,
        round_number=round_.server_round,
        primary=chosen.astype(np.uint32),
        would_pick=picks.astype(np.uint32),
        excluded=round_.excluded,
        superseded_round_ids=[it.id for it in ending],
        warnings=warnings,
    )
    return decision, changes


def _would_choose(screening: Screening, count: int) -> tuple[Choice, list[str]]:
    """The caller's round goes ahead in any case, so a refusal is only a warning."""
    request = screening.eligible.context.request
    try:
        target = Target(len(screening.eligible) if request.strategy.sizes_itself else count)
        return choose(screening, target).choice, []
    except (NotEnoughClients, InvalidRequest) as refusal:
        return Choice(NOBODY), [f"the round is recorded, but select would have refused it: {refusal}"]
