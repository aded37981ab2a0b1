"""The service's own selection code on a population in memory, behind the same calls as the SDK."""

from collections.abc import Iterable, Mapping
from typing import Any

from cohortd import Candidates, ClientId, Cohort, Filters, Receipt, Results
from cohortd.columns import CANDIDATE_COLUMNS, RESULT_COLUMNS, Array
from cohortd.inputs import as_candidates, as_results
from cohortd_server.selection import leases
from cohortd_server.selection.population import Changes, Population
from cohortd_server.selection.report import report
from cohortd_server.selection.reports import Reports
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.rounds import Round
from cohortd_server.selection.select import select
from cohortd_server.selection.strategies import registry


class DirectClient:
    """Stands where a `cohortd.Client` would. Leases never run out, and results must precede a round's end."""

    def __init__(self) -> None:
        self.populations: dict[str, Population] = {}

    def job(
        self,
        name: str,
        *,
        population: str = "default",
        server: str = "default",
        strategy: str | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> "DirectJob":
        return DirectJob(
            self.populations.setdefault(population, Population()), name, server, strategy, params
        )


class DirectJob:
    def __init__(
        self,
        population: Population,
        name: str,
        server: str,
        strategy: str | None,
        params: Mapping[str, Any] | None,
    ) -> None:
        self.population, self.name, self.server = population, name, server
        self.strategy = registry.create(strategy, params)
        self._last_round = ""

    def select(
        self,
        candidates: Candidates | Iterable[ClientId] | Array,
        count: int | None = None,
        *,
        overlap: bool = False,
        filters: Filters | None = None,
        **options: Any,
    ) -> Cohort:
        sent = as_candidates(candidates)
        request = SelectRequest(
            job=self.name,
            server=self.server,
            strategy=self.strategy,
            candidates=Reports.checked(sent.packed_ids, sent.columns, CANDIDATE_COLUMNS, sent.attributes),
            count=count,
            filters=filters or Filters(),
            supersedes="" if overlap or options.get("concurrency") else self._last_round,
            **options,
        )
        decision, changes = select(self.population, request)
        if changes:
            self._commit(changes)
            self._last_round = decision.round_id
        chances, hertz = decision.inclusion_probability, decision.bandwidth
        return Cohort(
            round_id=decision.round_id,
            round_number=decision.round_number,
            primary=sent.ids_at(decision.primary),
            backup=sent.ids_at(decision.backup),
            shortfall=decision.shortfall,
            excluded=decision.excluded,
            inclusion_probability=None if chances is None else chances.tolist(),
            weights=None if decision.weights is None else decision.weights.tolist(),
            explanations=decision.explanations,
            conflict_risk=decision.conflict_risk.tolist(),
            bandwidth=None if hertz is None else hertz.tolist(),
            unfunded=sent.ids_at(decision.unfunded),
            warnings=request.candidates.warnings,
        )

    def report(self, cohort: Cohort, results: Results | Iterable[ClientId], *, final: bool = True) -> Receipt:
        sent = as_results(results)
        checked = Reports.checked(sent.packed_ids, sent.columns, RESULT_COLUMNS)
        tally, changes = report(self.population, self._round(cohort), checked, final)
        self._commit(changes)
        return Receipt(
            accepted=tally.accepted,
            duplicates=tally.duplicates,
            late=tally.late,
            refused=sent.ids_at(tally.refused),
            completed=tally.completed,
            quorum_met=tally.quorum_met,
            closed=tally.closed,
            staleness=tally.staleness,
            warnings=tally.warnings,
        )

    def cancel(self, cohort: Cohort) -> None:
        self._commit(leases.cancel(self._round(cohort)))

    def _round(self, cohort: Cohort) -> Round:
        round_ = self.population.open_round(cohort.round_id)
        assert round_, f"round {cohort.round_id} has ended"
        return round_

    def _commit(self, changes: Changes) -> None:
        self.population.apply(changes)
