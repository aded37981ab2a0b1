"""The calls that read a job and change nothing."""

from collections.abc import Iterable

from cohortd.answers import ClientStats, Cohort, Explanation
from cohortd.columns import ClientId
from cohortd.constraints import Where
from cohortd.errors import InvalidRequest
from cohortd.inputs import AnyCandidates, as_ids
from cohortd.inspection import Page, RoundInfo
from cohortd.job_handle import JobHandle, RoundRef
from cohortd.reports import Summary
from cohortd.sharing import Queue, Waiter
from cohortd.stats import Stats
from cohortd.transport import messages, wire
from cohortd.transport.channels import Call
from cohortd.transport.messages import call, read
from cohortd.v1.selection_pb2 import GetClientStatsResponse


class JobQueries(JobHandle):
    def _round(self, cohort: RoundRef) -> Call[RoundInfo]:
        """Where a round stands: its quorum, and what became of each member."""
        return call(
            "GetRound",
            lambda answer: read(RoundInfo, answer.round),
            population=self.population,
            round_id=messages.round_id(cohort),
        )

    def _open_rounds(self) -> Call[list[RoundInfo]]:
        """This job and server's open rounds, oldest first and without members, whoever started them."""
        return call(
            "ListOpenRounds",
            lambda answer: [read(RoundInfo, item) for item in answer.rounds],
            population=self.population,
            job=self.name,
            server=self.server,
        )

    def _waiting(self) -> Call[list[Waiter]]:
        """This job's selections in the queue: what each waits for, and behind whom."""
        return call(
            "GetQueue",
            lambda answer: [waiter for waiter in read(Queue, answer).waiting if waiter.job == self.name],
            population=self.population,
        )

    def _explain(self, client: ClientId, cohort: RoundRef = "") -> Call[Explanation]:
        """Why a client was or was not picked in a round; by default the job's latest."""
        if isinstance(cohort, Cohort) and not cohort.round_id:
            raise InvalidRequest("this cohort started no round: name the client in its select, with explain=")
        return self._on_round(
            "ExplainClient",
            cohort,
            lambda answer: read(Explanation, answer.explanation),
            id=messages.id_text(client),
        )

    def _stats(self, ids: AnyCandidates) -> Call[Stats]:
        """One record for each id, in order. A client never seen has the starting values."""
        sent = as_ids(ids)

        def finish(answer: bytes) -> Stats:
            return Stats(wire.bodies(answer).get(GetClientStatsResponse.STATS_FIELD_NUMBER, b""), sent.ids)

        fields = {"population": self.population, "job": self.name, "server": self.server}
        return messages.unparsed_call(
            "GetClientStats", finish, fields | {"ids": messages.packed_ids(sent.packed_ids)}
        )

    def _summary(self, by: str = "speed") -> Call[Summary]:
        """The job's rounds over time, and who was eligible, was selected and contributed.

        `by` is "speed", "site", "client", "region", "network", or an attribute that was sent or registered.
        """
        return call(
            "GetSummary",
            lambda answer: read(Summary, answer.summary),
            population=self.population,
            job=self.name,
            by=by,
        )

    def _clients(
        self,
        *,
        sort: str = "",
        descending: bool = False,
        where: Where | Iterable[Where] = (),
        page_size: int = 100,
        page_token: str = "",
    ) -> Call[Page[ClientStats]]:
        """The population's stored clients, with this job's counts; by default in the order first seen.

        `sort` is a field of `ClientStats`. Each `Where` is on a registered attribute, or bounds such a field.
        """
        return call(
            "ListClients",
            lambda answer: Page(
                Stats(answer.stats.SerializeToString(), answer.ids[:])[:], answer.next_page_token
            ),
            population=self.population,
            job=self.name,
            server=self.server,
            sort=sort,
            descending=descending,
            where=list(map(messages.where_fields, [where] if isinstance(where, Where) else where)),
            page_size=page_size,
            page_token=page_token,
        )
