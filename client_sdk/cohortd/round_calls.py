"""The calls that move on a round that has started."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from cohortd import fallback
from cohortd.answers import ArrivalsReceipt, Cohort, Receipt
from cohortd.columns import ClientId
from cohortd.errors import Unavailable
from cohortd.fallback import WithFallback
from cohortd.inputs import AnyResults, as_results
from cohortd.job_handle import JobHandle, RoundRef, nothing
from cohortd.transport import messages
from cohortd.transport.arrivals import SentArrivals
from cohortd.transport.channels import Call
from cohortd.transport.messages import call
from cohortd.transport.succession import Succession, round_key

T = TypeVar("T")


class RoundCalls(JobHandle):
    def _report(
        self,
        cohort: RoundRef,
        results: AnyResults,
        *,
        final: bool = True,
        model_version: int | None = None,
        request_id: str | None = None,
    ) -> Call[Receipt] | WithFallback[Receipt]:
        """Hand in results for a cohort or a round id. A bare list of ids means that they all completed.

        `results` can also be a data frame with a column `id`.
        A `final` report ends the round, and each primary without a result has dropped out.
        """
        sent = as_results(results)

        def finish(answer: Any) -> Receipt:
            if answer.closed:
                self._stop_renewing(cohort)
            answer.warnings.extend(sent.warnings)
            return messages.read_receipt(answer, sent, cohort)

        def give_up(outage: Unavailable | None) -> Receipt:
            if final:
                self._stop_renewing(cohort)
            return fallback.unreported(outage)

        fields = {"results": sent, "final": final, "model_version": model_version, "request_id": request_id}
        return self._or_else(cohort, self._on_round("ReportResults", cohort, finish, **fields), give_up)

    def _report_arrivals(
        self,
        results: AnyResults,
        rounds: Iterable[RoundRef] | None = None,
        *,
        model_version: int | None = None,
        request_id: str | None = None,
    ) -> Call[ArrivalsReceipt]:
        """Hand in results from any of the job's rounds. A round ends once all its clients have a result.

        Each goes to the open round that awaits its client, unless `rounds` gives a round beside each result.
        Then a late result counts too, and one that is handed in twice never counts for a newer round.
        """
        arrivals = SentArrivals(self, results, rounds)
        return call(
            "ReportArrivals",
            lambda answer: arrivals.finish(answer.receipt),
            request_id=request_id,
            population=self.population,
            job=self.name,
            arrivals=arrivals.message,
            model_version=model_version,
        )

    def _cancel(self, cohort: RoundRef, *, request_id: str | None = None) -> Call[None] | WithFallback[None]:
        """End a round and free its clients, blaming none of them."""
        self._stop_renewing(cohort)
        return self._or_else(
            cohort, self._on_round("CancelRound", cohort, nothing, request_id=request_id), nothing
        )

    def _renew(self, cohort: RoundRef, *, request_id: str | None = None) -> Call[None] | WithFallback[None]:
        """Restart a round's lease by hand. Raises `RoundClosed` if the round has ended."""
        renewal = self._on_round("RenewRound", cohort, nothing, request_id=request_id)
        return self._or_else(cohort, renewal, nothing)

    def _promote(
        self, cohort: RoundRef, count: int = 1, *, request_id: str | None = None
    ) -> Call[list[ClientId]] | WithFallback[list[ClientId]]:
        """Make the next `count` unused backups primaries, and return them; fewer if they have run out."""

        def finish(answer: Any) -> list[ClientId]:
            return messages.as_given(answer.ids, cohort)

        promotion = self._on_round("PromoteBackups", cohort, finish, count=count, request_id=request_id)
        return self._or_else(cohort, promotion, lambda _: [])

    def _resume(self, cohort: RoundRef, *, keep_alive: bool = True) -> Call[Cohort]:
        """Take up an open round again, as after a restart. Raises `RoundClosed` if it has ended.

        The cohort has the members that are still leased, with their ids as text. No selection ends it.
        """
        succession = Succession(self, keep_alive=keep_alive, overlap=True, lasting=True)

        def finish(answer: Any) -> Cohort:
            return succession.begin(messages.read_resumed(answer.round), answer.round.lease_seconds)

        return self._on_round("RenewRound", cohort, finish, with_round=True)

    def _stop_renewing(self, cohort: RoundRef) -> None:
        self._renewer.drop(round_key(self, messages.round_id(cohort)))

    def _or_else(
        self, cohort: RoundRef, sent: Call[T], otherwise: Callable[[Unavailable | None], T]
    ) -> Call[T] | WithFallback[T]:
        if isinstance(cohort, Cohort) and cohort.fallback:
            return WithFallback(None, otherwise)
        return WithFallback(sent, otherwise) if self.fallback else sent
