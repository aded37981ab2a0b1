"""The calls of a job. Each builds a request and says how to read its answer; `client` sends them."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from cohortd import messages
from cohortd.answers import ClientStats, Cohort, Receipt
from cohortd.columns import ClientId
from cohortd.errors import InvalidRequest
from cohortd.inputs import Bandwidth, Candidates, Filters, Results, as_candidates, as_results
from cohortd.renewal import Renewer
from cohortd.transport import AsyncTransport, Call, Transport
from cohortd.v1 import selection_pb2 as pb


def _round_id(cohort: Cohort | str) -> str:
    return cohort.round_id if isinstance(cohort, Cohort) else cohort


class JobCalls:
    def __init__(
        self,
        transport: Transport | AsyncTransport,
        renewer: Renewer,
        name: str,
        population: str,
        server: str,
        strategy: str | None,
        params: Mapping[str, Any] | None,
        filters: Filters | None,
    ) -> None:
        self.name, self.population, self.server = name, population, server
        self.strategy, self.params, self.filters = strategy, dict(params or {}), filters
        self._transport, self._renewer = transport, renewer
        self._last_round = ""

    def _select(
        self,
        candidates: Candidates | Iterable[ClientId],
        count: int | None = None,
        *,
        fraction: float | None = None,
        min_count: int = 1,
        quorum: int | None = None,
        backups: int | Literal["auto"] | None = None,
        filters: Filters | None = None,
        bandwidth: Bandwidth | None = None,
        exclusive: bool = True,
        lease_seconds: float = 300,
        keep_alive: bool = True,
        overlap: bool = False,
        seed: int | None = None,
        request_id: str | None = None,
        dry_run: bool = False,
    ) -> Call[Cohort]:
        """Choose and lease `count` clients, or a `fraction` of those available.

        Too few eligible clients give a short cohort; fewer than `min_count` raise `NotEnoughClients`.
        `quorum` is how many successes the round needs. `backups` is a number, or "auto" for enough to reach
        the quorum with 95% confidence. `filters` replaces the job's own.

        Leases are renewed in the background unless `keep_alive` is false, and `exclusive=False` neither
        takes nor sees them. This handle's previous round ends here, blaming nobody, unless `overlap`.
        A repeat with the same `request_id` returns the first answer. A `dry_run` changes nothing.
        """
        if count is not None and fraction is not None:
            raise InvalidRequest(f"count is {count} and fraction is {fraction}: give only one")
        sent, previous = as_candidates(candidates), "" if overlap else self._last_round
        filters = filters or self.filters
        request = messages.encode(
            pb.SelectClientsRequest,
            request_id=request_id or messages.new_request_id(),
            population=self.population,
            job=self.name,
            server=self.server,
            strategy=self.strategy,
            params={name: str(value) for name, value in self.params.items() if value is not None},
            candidates=sent,
            count=count,
            fraction=fraction,
            min_count=min_count,
            quorum=quorum,
            backup_count=None if backups == "auto" else backups,
            auto_backups=backups == "auto" or None,
            exclusive=exclusive,
            lease_seconds=lease_seconds,
            seed=seed,
            dry_run=dry_run,
            supersedes_round_id=previous,
            filters=filters and messages.filters_fields(filters),
            bandwidth=bandwidth and vars(bandwidth),
        )

        def finish(answer: bytes) -> Cohort:
            cohort = messages.read_cohort(answer, sent)
            if cohort.round_id:
                self._renewer.drop(self.population, previous)
                self._last_round = cohort.round_id
                if keep_alive:
                    self._renewer.keep(self.population, cohort.round_id, lease_seconds)
            return cohort

        return Call("SelectClients", request, finish)

    def _report(
        self,
        cohort: Cohort | str,
        results: Results | Iterable[ClientId],
        *,
        final: bool = True,
        request_id: str | None = None,
    ) -> Call[Receipt]:
        """Hand in results for a cohort or a round id. A bare list of ids means that they all completed.

        A `final` report ends the round, and each primary without a result has dropped out.
        """
        sent = as_results(results)
        request = self._round_request(pb.ReportResultsRequest, cohort, request_id, results=sent, final=final)

        def finish(answer: bytes) -> Receipt:
            receipt = messages.read_receipt(answer, sent)
            if receipt.closed:
                self._renewer.drop(self.population, _round_id(cohort))
            return receipt

        return Call("ReportResults", request, finish)

    def _renew(self, cohort: Cohort | str, *, request_id: str | None = None) -> Call[None]:
        """Restart a round's lease by hand. Raises `RoundClosed` if the round has ended."""
        return Call(
            "RenewRound", self._round_request(pb.RenewRoundRequest, cohort, request_id), lambda _: None
        )

    def _cancel(self, cohort: Cohort | str, *, request_id: str | None = None) -> Call[None]:
        """End a round and free its clients, blaming none of them."""
        self._renewer.drop(self.population, _round_id(cohort))
        return Call(
            "CancelRound", self._round_request(pb.CancelRoundRequest, cohort, request_id), lambda _: None
        )

    def _register(self, clients: Candidates, *, request_id: str | None = None) -> Call[list[str]]:
        """Store slow-changing columns for every job of the population. Returns any warnings."""
        request = messages.encode(
            pb.RegisterClientsRequest,
            request_id=request_id or messages.new_request_id(),
            population=self.population,
            clients=as_candidates(clients),
        )
        return Call(
            "RegisterClients",
            request,
            lambda answer: pb.RegisterClientsResponse.FromString(answer).warnings[:],
        )

    def _stats(self, ids: Iterable[ClientId]) -> Call[list[ClientStats]]:
        """One record for each id, in order. A client never seen has the starting values."""
        sent = Candidates(ids)
        request = messages.encode(
            pb.GetClientStatsRequest,
            population=self.population,
            job=self.name,
            server=self.server,
            ids=messages.ids_fields(sent),
        )

        def finish(answer: bytes) -> list[ClientStats]:
            stats = pb.GetClientStatsResponse.FromString(answer).stats
            return messages.read_stats(stats, sent.ids_at(range(len(sent))))

        return Call("GetClientStats", request, finish)

    def _round_request(
        self, message: Any, cohort: Cohort | str, request_id: str | None, **fields: Any
    ) -> bytes:
        return messages.encode(
            message,
            request_id=request_id or messages.new_request_id(),
            population=self.population,
            round_id=_round_id(cohort),
            **fields,
        )
