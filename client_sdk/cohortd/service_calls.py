"""The calls that belong to no one job."""

from datetime import datetime

from cohortd.columns import ClientId
from cohortd.inspection import Forgotten, JobInfo, Page, Pruned, RoundInfo, Status, StrategyInfo
from cohortd.reports import AuditedRound, AuditPage
from cohortd.sharing import Queue
from cohortd.transport import messages
from cohortd.transport.channels import Call
from cohortd.transport.messages import call, read


class ServiceCalls:
    def _status(self) -> Call[Status]:
        """The version and default strategy. Raises `Unavailable` unless a replica can use Redis."""
        return call("GetStatus", lambda answer: read(Status, answer))

    def _strategies(self) -> Call[list[StrategyInfo]]:
        """The installed strategies and their parameters."""
        return call("ListStrategies", lambda answer: [read(StrategyInfo, item) for item in answer.strategies])

    def _populations(self, *, page_size: int = 100, page_token: str = "") -> Call[Page[str]]:
        """The populations' names, in order."""
        return call(
            "ListPopulations",
            lambda answer: Page(answer.names[:], answer.next_page_token),
            page_size=page_size,
            page_token=page_token,
        )

    def _jobs(
        self, population: str = "default", *, page_size: int = 100, page_token: str = ""
    ) -> Call[Page[JobInfo]]:
        """A population's jobs, by name."""
        return call(
            "ListJobs",
            lambda answer: Page([read(JobInfo, item) for item in answer.jobs], answer.next_page_token),
            population=population,
            page_size=page_size,
            page_token=page_token,
        )

    def _rounds(
        self,
        population: str = "default",
        *,
        job: str | None = None,
        with_members: bool = False,
        page_size: int = 100,
        page_token: str = "",
    ) -> Call[Page[RoundInfo]]:
        """Open and retained rounds, newest first."""
        return call(
            "ListRounds",
            lambda answer: Page([read(RoundInfo, item) for item in answer.rounds], answer.next_page_token),
            population=population,
            job=job,
            with_members=with_members,
            page_size=page_size,
            page_token=page_token,
        )

    def _queue(self, population: str = "default") -> Call[Queue]:
        """Who waits, for what and behind whom, and each job's share of device time."""
        return call("GetQueue", lambda answer: read(Queue, answer), population=population)

    def _audit(
        self,
        population: str = "default",
        *,
        job: str | None = None,
        since: datetime | float | None = None,
        until: datetime | float | None = None,
        page_size: int = 100,
        page_token: str = "",
    ) -> Call[AuditPage]:
        """The open and retained rounds that started at or after `since` and before `until`, newest first."""
        return call(
            "GetAudit",
            lambda answer: AuditPage(
                [read(AuditedRound, item) for item in answer.rounds],
                answer.next_page_token,
                answer.missing_before if answer.HasField("missing_before") else None,
            ),
            population=population,
            job=job,
            since=since.timestamp() if isinstance(since, datetime) else since,
            until=until.timestamp() if isinstance(until, datetime) else until,
            page_size=page_size,
            page_token=page_token,
        )

    def _forget(
        self, client: ClientId, population: str = "default", *, request_id: str | None = None
    ) -> Call[Forgotten]:
        """Erase a client's id, records and rules, a ban too, from the population, and end any lease."""
        return call(
            "ForgetClient",
            lambda answer: read(Forgotten, answer),
            request_id=request_id,
            population=population,
            id=messages.id_text(client),
        )

    def _prune(
        self,
        population: str = "default",
        *,
        unseen_seconds: float,
        dry_run: bool = False,
        request_id: str | None = None,
    ) -> Call[Pruned]:
        """Erase the clients that no call has named for this long, but for those with rules of their own."""
        return call(
            "PruneClients",
            lambda answer: read(Pruned, answer),
            request_id=request_id,
            population=population,
            unseen_seconds=unseen_seconds,
            dry_run=dry_run,
        )

    def _delete_population(self, population: str, *, request_id: str | None = None) -> Call[None]:
        """Erase a population with all its clients, jobs and rounds."""
        return call("DeletePopulation", lambda _: None, request_id=request_id, population=population)
