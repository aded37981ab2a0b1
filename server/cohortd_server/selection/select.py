"""Choosing a cohort, as a list of stages. Each stage's docstring is its contract."""

from functools import partial

from cohortd.errors import NotEnoughClients
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.presence.source import among_present
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.rounds import succession
from cohortd_server.selection.rounds.round import Round
from cohortd_server.selection.sharing.attempt import Attempt
from cohortd_server.selection.stages.choose import back_up, choose
from cohortd_server.selection.stages.decision import Decision
from cohortd_server.selection.stages.fund import fund
from cohortd_server.selection.stages.plan import plan
from cohortd_server.selection.stages.reserve import reserve
from cohortd_server.selection.stages.screen import screen
from cohortd_server.selection.stages.share import giving_way, share
from cohortd_server.selection.stages.size import size
from cohortd_server.selection.stages.widen import widen
from cohortd_server.selection.state.population import Changes, Population


def select(
    population: Population, request: SelectRequest, attempt: Attempt
) -> tuple[Decision, Changes | None]:
    """The cohort, and the changes that start its round if one starts."""
    if request.present:
        return among_present(
            population, request, request.present, partial(_among_candidates, attempt=attempt)
        )
    return _among_candidates(population, request, attempt)


def _among_candidates(
    population: Population, request: SelectRequest, attempt: Attempt
) -> tuple[Decision, Changes | None]:
    """The caller's abandoned rounds may have clients that still train, so they end only as a last resort."""
    ending = succession.own_open_rounds(population, request, [request.supersedes_round_id])
    if abandoned := succession.abandoned(population, request, ending):
        try:
            decision, changes = giving_way(
                attempt, partial(_run_stages, population, request, ending, attempt)
            )
            if len(decision.primary) and not decision.shortfall:
                return decision, changes
        except NotEnoughClients:
            pass
    return giving_way(attempt, partial(_run_stages, population, request, ending + abandoned, attempt))


def _run_stages(
    population: Population, request: SelectRequest, ending: list[Round], attempt: Attempt
) -> tuple[Decision, Changes | None]:
    """As if the `ending` rounds were over."""
    candidates = Pool.of(population, request)  # the source: all whom the caller could use now
    screening = screen(candidates, ending)
    target = size(screening, ending)
    screening = share(screening, target, attempt)
    draft = choose(screening, target)
    attempt.count = draft.target.count  # only now known, if the strategy sizes itself
    draft = widen(draft)
    draft = fund(draft)
    draft = back_up(draft)
    draft = plan(draft)
    return reserve(draft, ending)
