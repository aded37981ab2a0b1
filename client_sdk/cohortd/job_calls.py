"""The calls of a job. Each builds a request and says how to read its answer; `client` sends them."""

from cohortd.inputs import Candidates, as_candidates
from cohortd.job_handle import nothing
from cohortd.job_queries import JobQueries
from cohortd.round_calls import RoundCalls
from cohortd.selection_calls import SelectionCalls
from cohortd.transport.channels import Call
from cohortd.transport.messages import call


class JobCalls(SelectionCalls, RoundCalls, JobQueries):
    def _register(self, clients: Candidates, *, request_id: str | None = None) -> Call[list[str]]:
        """Store slow-changing columns for every job of the population. Returns any warnings."""
        return call(
            "RegisterClients",
            lambda answer: answer.warnings[:],
            request_id=request_id,
            population=self.population,
            clients=as_candidates(clients),
        )

    def _delete(self, *, request_id: str | None = None) -> Call[None]:
        """Erase the job's records, rounds and learned policies, and free its clients."""
        return call("DeleteJob", nothing, request_id=request_id, population=self.population, job=self.name)
