"""Turning a final draft into a round."""

import numpy as np

from cohortd_server.selection import filters
from cohortd_server.selection.constraints.eligibility import labels
from cohortd_server.selection.rounds import explain
from cohortd_server.selection.rounds.opening import check_room, observe_rivals, open_round
from cohortd_server.selection.rounds.round import Round
from cohortd_server.selection.rounds.terms import terms
from cohortd_server.selection.stages.decision import Decision, describe
from cohortd_server.selection.stages.draft import Draft
from cohortd_server.selection.state.population import Changes
from cohortd_server.selection.summary.survey import profile


def reserve(draft: Draft, ending: list[Round]) -> tuple[Decision, Changes | None]:
    """The answer, and the changes that end the `ending` rounds, lease the cohort and count its primaries.

    There are no changes for a dry run, or for a top-up that adds nobody.
    """
    everyone, choice, primary = draft.screening.everyone, draft.choice, draft.primary
    request = everyone.context.request
    members = (
        draft.pool.subset(np.concatenate((primary, draft.backup))) if len(draft.backup) else draft.primaries
    )
    decision = describe(draft, members, ending)

    watched = explain.watched(everyone)
    verdicts = explain.verdicts(draft.screening, watched, choice.score, decision.unfunded)
    if verdicts:
        explain.note_full_groups(members, watched, verdicts, draft.target.in_flight)
    changes = open_round(
        members, len(primary), draft.target.count, choice, draft.excluded, verdicts, watched, draft.work
    )
    round_ = changes.opened[0]
    round_.top_up = bool(request.concurrency)
    round_.exact, round_.deadline_seconds = draft.exact, draft.deadline_seconds
    if request.concurrency and (groups := request.constraints.groups):
        round_.grouped_by, round_.groups = groups.by, labels(members, groups.by)
    if draft.quotas:
        round_.required, round_.preferred = draft.quotas.named_first(primary)
    if len(request.explain):
        decision.explanations = explain.in_decision(
            everyone, round_, decision.primary, decision.backup, watched
        )
    if request.concurrency and not len(primary):
        decision.round_number -= 1
        return decision, None
    if request.dry_run:
        return decision, None

    check_room(everyone.context)
    decision.round_id, decision.superseded_round_ids = round_.id, [it.id for it in ending]
    round_.asked_by, round_.terms = request.caller, terms(request)
    round_.profile = profile(draft.screening, members, None if len(draft.backup) else draft.speeds)
    if choice.trace:
        round_.trace = choice.trace(primary)
    changes.closed += [it.ended("superseded") for it in ending]
    if leased := draft.screening.excluded_as(filters.LEASED):
        changes.rows += observe_rivals(leased)
    return decision, changes
