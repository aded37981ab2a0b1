"""The calls that start a round."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from cohortd import combining, fallback
from cohortd.answers import Cohort
from cohortd.columns import ClientId
from cohortd.constraints import Bandwidth, Constraints, Filters, strata_names
from cohortd.errors import InvalidRequest, Unavailable
from cohortd.fallback import WithFallback
from cohortd.inputs import AnyCandidates, AnyResults, as_candidates, as_ids
from cohortd.job_handle import JobHandle, RoundRef
from cohortd.sharing import OnWait
from cohortd.transport import messages
from cohortd.transport.arrivals import SentArrivals
from cohortd.transport.channels import Call
from cohortd.transport.messages import call
from cohortd.transport.steps import Steps
from cohortd.transport.succession import Succession
from cohortd.transport.waiting import in_queue


def _attributes(params: Mapping[str, Any], constraints: Constraints | None) -> Iterator[str]:
    """Those that the strategy's strata or the constraints refer to."""
    yield from strata_names(str(_plain(params.get("strata") or "")))
    if constraints:
        constraints = messages.listed_constraints(constraints)
        yield from (messages.where_fields(where)["attribute"] for where in constraints.where)
        yield from [constraints.groups.by] if constraints.groups else ()


def _plain(value: Any) -> Any:
    """With Python's own lists and numbers for numpy's, whose text the service could not read."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


class SelectionCalls(JobHandle):
    def _select(
        self,
        candidates: AnyCandidates | None = None,
        count: int | None = None,
        *,
        fraction: float | None = None,
        concurrency: int | None = None,
        across_servers: bool = False,
        results: AnyResults | None = None,
        rounds: Iterable[RoundRef] | None = None,
        min_count: int = 1,
        quorum: int | None = None,
        backups: int | Literal["auto"] | None = None,
        filters: Filters | None = None,
        constraints: Constraints | None = None,
        bandwidth: Bandwidth | None = None,
        work: tuple[float, float] | None = None,
        wait_seconds: float | None = None,
        on_wait: OnWait | None = None,
        exclusive: bool = True,
        lease_seconds: float = 300,
        keep_alive: bool = True,
        overlap: bool = False,
        model_version: int | None = None,
        seed: int | None = None,
        request_id: str | None = None,
        dry_run: bool = False,
        explain: Iterable[ClientId] | None = None,
    ) -> Call[Cohort] | Steps[Cohort] | WithFallback[Cohort]:
        """Choose and lease `count` clients, a `fraction` of those available, or a top-up to a `concurrency`.

        `candidates` are ids, `Candidates`, or a data frame with a column `id`, whose columns of your own are
        sent if a constraint names them. Without them, it chooses among the devices that are checked in.
        Too few eligible clients give a short cohort.

        - `min_count`: with fewer eligible clients than this, raise `NotEnoughClients`.
        - `quorum`: how many successes the round needs. By default, every primary's.
        - `backups`: a number, or "auto" for enough to reach the quorum with 95% confidence. By default, as
          many as the strategy says, which for most is none.
        - `filters`, `constraints`: these hold together with the job's own.
        - `bandwidth`: a radio budget that the primaries must fit in.
        - `work`: `(least, most)`, to plan each primary's local training in multiples of the usual.
        - `wait_seconds`: wait up to this long in the population's queue for a full cohort.
        - `on_wait`: told the `Place` at least twice a second meanwhile. It ends the wait by returning True.
        - `across_servers`: a top-up counts the whole job's clients in flight, not only this server's.
        - `results`, `rounds`: a top-up first takes these, as `report_arrivals` would, in the same step. It
          then has a `receipt`, and is empty where it would have raised `NotEnoughClients`.
        - `model_version`: the version that the cohort trains, to measure its results' staleness.
        - `exclusive`: if false, the round neither takes nor sees leases.
        - `lease_seconds`: how long the leases last unless they are renewed.
        - `keep_alive`: renew them in the background.
        - `overlap`: leave this handle's previous round open. Otherwise the one in this thread or task ends
          here, blaming nobody, unless this is a top-up.
        - `seed`: the same seed and history give the same cohort.
        - `request_id`: a repeat with the same id returns the first answer, or raises `RoundClosed` once that
          round has ended.
        - `dry_run`: give a cohort, and change nothing.
        - `explain`: the cohort's `explanations` say why each of these clients was or was not picked.
        """
        sizes = {"count": count, "fraction": fraction, "concurrency": concurrency}
        if len(given := [f"{name} is {size}" for name, size in sizes.items() if size is not None]) > 1:
            raise InvalidRequest(f"{' and '.join(given)}: give only one")
        filters = combining.filters(self.filters, filters)
        constraints = combining.constraints(self.constraints, constraints)
        sent = (
            None if candidates is None else as_candidates(candidates, _attributes(self.params, constraints))
        )
        messages.check_type("bandwidth", bandwidth, Bandwidth)
        if isinstance(backups, str) and backups != "auto":
            raise InvalidRequest(f"backups is {backups!r}: give a number or 'auto'")

        if results is None and rounds is not None:
            raise InvalidRequest("rounds are given without results: give both")
        arrivals = None if results is None else SentArrivals(self, results, rounds)
        succession = Succession(self, keep_alive=keep_alive, overlap=overlap, lasting=bool(concurrency))

        def finish(answer: Any) -> Cohort:
            if self.fallback and sent is not None:
                self._known_rules.note(self.population, sent, answer)
            answer.warnings.extend(() if sent is None else sent.warnings)
            cohort = messages.read_cohort(answer, sent)
            if arrivals:
                cohort = replace(cohort, receipt=arrivals.finish(answer.receipt))
            return succession.begin(cohort, lease_seconds, answer.superseded_round_ids, bool(request_id))

        selection_id = request_id or messages.new_request_id()
        asking = call(
            "SelectClients",
            finish,
            request_id=selection_id,
            **self._choosing(filters, constraints),
            candidates=sent,
            count=count,
            fraction=fraction,
            concurrency=concurrency,
            across_servers=across_servers,
            arrivals=arrivals and arrivals.message,
            min_count=min_count,
            quorum=quorum,
            backup_count=None if backups == "auto" else backups,
            auto_backups=backups == "auto" or None,
            exclusive=exclusive,
            lease_seconds=lease_seconds,
            model_version=model_version,
            seed=seed,
            dry_run=dry_run,
            priority=self.priority,
            weight=None if self.weight == 1 else self.weight,
            wait_seconds=wait_seconds or None,
            fallback=self.fallback and sent is not None,
            bandwidth=bandwidth and vars(bandwidth),
            work=None if work is None else messages.work_fields(work),
            explain=None if explain is None else messages.ids("explain", explain),
            **succession.request_fields(),
        )
        selection = (
            in_queue(asking, self, succession, selection_id, wait_seconds, on_wait)
            if wait_seconds
            else asking
        )
        if not self.fallback or dry_run or sent is None:
            return selection
        filters, constraints = filters or Filters(), constraints or Constraints()
        fallback.check_allowed(
            self.strategy, sent, filters, constraints, concurrency=concurrency, bandwidth=bandwidth
        )
        exempt = partial(self._known_rules.exempt, self.population)
        return WithFallback(
            selection,
            partial(fallback.draw, sent, count, fraction, min_count, quorum, filters, constraints, exempt),
        )

    def _observe(
        self,
        candidates: AnyCandidates,
        chosen: AnyCandidates,
        *,
        quorum: int | None = None,
        filters: Filters | None = None,
        constraints: Constraints | None = None,
        lease_seconds: float = 300,
        keep_alive: bool = True,
        overlap: bool = False,
        model_version: int | None = None,
        seed: int | None = None,
        request_id: str | None = None,
    ) -> Call[Cohort] | WithFallback[Cohort]:
        """Shadow mode: start a round of the candidates that you have `chosen` yourself, and lease nobody.

        Report against the cohort as usual, and the job learns from it. Its `would_pick` is whom the strategy
        would have picked, under `filters` and `constraints`. The other options are as in `select`.
        """
        constraints = combining.constraints(self.constraints, constraints)
        sent, own = as_candidates(candidates, _attributes(self.params, constraints)), as_ids(chosen)
        succession = Succession(self, keep_alive=keep_alive, overlap=overlap)

        def finish(answer: Any) -> Cohort:
            answer.warnings.extend(sent.warnings)
            cohort = messages.read_cohort(answer, sent)
            return succession.begin(cohort, lease_seconds, answer.superseded_round_ids, bool(request_id))

        def unrecorded(outage: Unavailable | None) -> Cohort:
            primary, warning = own.ids_at(list(range(len(own)))), f"the round was not recorded: {outage}"
            return Cohort(round_id="", round_number=0, primary=primary, warnings=[warning], fallback=True)

        asking = call(
            "SelectClients",
            finish,
            **self._choosing(combining.filters(self.filters, filters), constraints),
            request_id=request_id,
            candidates=sent,
            chosen=messages.packed_ids(own.packed_ids),
            quorum=quorum,
            lease_seconds=lease_seconds,
            model_version=model_version,
            seed=seed,
            **succession.request_fields(),
        )
        return WithFallback(asking, unrecorded) if self.fallback else asking

    def _choosing(self, filters: Filters | None, constraints: Constraints | None) -> dict[str, Any]:
        """The fields that say who chooses, and how."""
        return {
            "population": self.population,
            "job": self.name,
            "server": self.server,
            "strategy": self.strategy,
            "params": {name: str(_plain(value)) for name, value in self.params.items() if value is not None},
            "filters": filters and messages.filters_fields(filters),
            "constraints": constraints and messages.constraints_fields(constraints),
        }
