"""The calls of a job. Each builds a request and says how to read its answer; `client` sends them."""

from cohortd.inputs import AnyCandidates, as_candidates
from cohortd.job_handle import nothing
from cohortd.job_queries import JobQueries
from cohortd.round_calls import RoundCalls
from cohortd.selection_calls import SelectionCalls
from cohortd.transport.channels import Call
from cohortd.transport.messages import call


class JobCalls(SelectionCalls, RoundCalls, JobQueries):
    def _register(self, clients: AnyCandidates, *, request_id: str | None = None) -> Call[list[str]]:
        """Store slow-changing columns for every job of the population. Returns any warnings.

        `clients` are `Candidates`, or a data frame, which is read as by `Candidates.from_frame`.
        """
        sent = as_candidates(clients)
        return call(
            "RegisterClients",
            lambda answer: [*answer.warnings, *sent.warnings],
            request_id=request_id,
            population=self.population,
            clients=sent,
        )

    def _delete(self, *, request_id: str | None = None) -> Call[None]:
        """Erase the job's records, rounds and learned policies, and free its clients."""
        return call("DeleteJob", nothing, request_id=request_id, population=self.population, job=self.name)
