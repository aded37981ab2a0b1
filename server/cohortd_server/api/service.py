"""`SelectionService`: each method decodes its request, asks the engine and encodes the answer."""

import math
import time

from msgspec import to_builtins

from cohortd import __version__
from cohortd.errors import InvalidRequest
from cohortd.transport.rule_messages import rules_fields
from cohortd.v1 import check_ins_pb2 as check_ins
from cohortd.v1 import in_flight_pb2, reports_pb2, rules_pb2, sharing_pb2
from cohortd.v1 import inspection_pb2 as inspection
from cohortd.v1 import selection_pb2 as pb
from cohortd_server.api import decoding, encoding
from cohortd_server.api.decoding import Request
from cohortd_server.engine import rules, sharing
from cohortd_server.engine.engine import Engine
from cohortd_server.engine.queries import Queries
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.request import check_range
from cohortd_server.selection.state.ids import Ids
from cohortd_server.selection.strategies import registry


class SelectionService:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._queries = engine, Queries(engine.store)
        self._started = time.monotonic()

    def SelectClients(self, call: CallContext, request: Request) -> bytes:
        asked = decoding.select_request(request)
        return encoding.cohort(self._engine.select(call, asked), asked.candidates)

    def KeepPlace(self, call: CallContext, request: Request) -> sharing_pb2.KeepPlaceResponse:
        head, mirror = request.head, self._engine.store.find(call.population)
        job, server = decoding.name("job", head.job), decoding.name("server", head.server)
        place = sharing.keep_place(
            mirror, call, job, server, decoding.request_key(head.selection_id), head.leave
        )
        return sharing_pb2.KeepPlaceResponse(place=vars(place))

    def GetQueue(self, call: CallContext, request: Request) -> sharing_pb2.GetQueueResponse:
        return sharing_pb2.GetQueueResponse(**sharing.queue(self._engine.store.find(call.population), call))

    def ReportResults(self, call: CallContext, request: Request) -> bytes:
        asked = decoding.report_request(request)
        tally = self._engine.report(call, asked)
        missing = self._engine.stored_ids(call, asked.round_id, tally.missing_required)
        return encoding.receipt(tally, asked.results, missing)

    def ReportArrivals(self, call: CallContext, request: Request) -> in_flight_pb2.ReportArrivalsResponse:
        head = request.head
        job, sent = decoding.name("job", head.job), decoding.arrivals(head.arrivals)
        tally = self._engine.report_arrivals(call, job, sent, decoding.given(head).get("model_version"))
        return in_flight_pb2.ReportArrivalsResponse(receipt=encoding.arrivals_receipt(tally))

    def RenewRounds(self, call: CallContext, request: Request) -> in_flight_pb2.RenewRoundsResponse:
        ended = self._engine.renew_many(call, request.head.job, request.head.round_ids)
        return in_flight_pb2.RenewRoundsResponse(ended_round_ids=ended)

    def RenewRound(self, call: CallContext, request: Request) -> pb.RenewRoundResponse:
        head = request.head
        self._engine.renew(call, head.round_id, head.job)
        return pb.RenewRoundResponse(
            round=to_builtins(self._queries.round(call, head.round_id)) if head.with_round else None
        )

    def CancelRound(self, call: CallContext, request: Request) -> pb.CancelRoundResponse:
        self._engine.cancel(call, request.head.round_id, request.head.job)
        return pb.CancelRoundResponse()

    def RegisterClients(self, call: CallContext, request: Request) -> pb.RegisterClientsResponse:
        clients = decoding.candidates(request)
        self._engine.register(call, clients)
        return pb.RegisterClientsResponse(warnings=clients.warnings)

    def CheckIn(self, call: CallContext, request: Request) -> check_ins.CheckInResponse:
        return self._engine.gateways.check_in(call, decoding.check_in_request(request))

    def CheckOut(self, call: CallContext, request: Request) -> check_ins.CheckOutResponse:
        ids, head = Ids.parse("ids", decoding.names("ids", request.large)), request.head
        gateway = decoding.name("gateway", head.gateway) if head.HasField("gateway") else None
        return check_ins.CheckOutResponse(checked_out=self._engine.gateways.check_out(call, ids, gateway))

    def GetPresence(self, call: CallContext, request: Request) -> check_ins.GetPresenceResponse:
        return self._engine.gateways.presence(call)

    def PromoteBackups(self, call: CallContext, request: Request) -> pb.PromoteBackupsResponse:
        positions, ids = self._engine.promote(
            call, request.head.round_id, decoding.given(request.head).get("count", 1), request.head.job
        )
        return pb.PromoteBackupsResponse(ids=ids, positions=positions)

    def SetRules(self, call: CallContext, request: Request) -> rules_pb2.SetRulesResponse:
        warnings = rules.set_rules(self._engine.store, call, decoding.rules_request(request))
        return rules_pb2.SetRulesResponse(warnings=warnings)

    def GetRules(self, call: CallContext, request: Request) -> rules_pb2.GetRulesResponse:
        ids, size = decoding.given_ids(request), decoding.page_size(request.head.page_size)
        everyone, own, token = rules.get_rules(self._engine.store, call, ids, size, request.head.page_token)
        clients = [{"id": client, "rules": rules_fields(each)} for client, each in own.items()]
        return rules_pb2.GetRulesResponse(
            everyone=rules_fields(everyone), clients=clients, next_page_token=token
        )

    def ForgetClient(self, call: CallContext, request: Request) -> pb.ForgetClientResponse:
        forgotten = self._engine.erasure.forget(call, decoding.client_id(request.head.id))
        return pb.ForgetClientResponse(**vars(forgotten))

    def DeleteJob(self, call: CallContext, request: Request) -> pb.DeleteJobResponse:
        self._engine.erasure.delete_job(call, decoding.name("job", request.head.job))
        return pb.DeleteJobResponse()

    def PruneClients(self, call: CallContext, request: Request) -> pb.PruneClientsResponse:
        check_range("unseen_seconds", request.head.unseen_seconds, 0.001)
        pruned = self._engine.erasure.prune(call, request.head.unseen_seconds, request.head.dry_run)
        return pb.PruneClientsResponse(**vars(pruned))

    def DeletePopulation(self, call: CallContext, request: Request) -> pb.DeletePopulationResponse:
        if not request.head.population:
            raise InvalidRequest("population is empty: name the one to delete, even if it is 'default'")
        self._engine.erasure.delete_population(call)
        return pb.DeletePopulationResponse()

    def GetClientStats(self, call: CallContext, request: Request) -> bytes:
        job, server = decoding.name("job", request.head.job), decoding.name("server", request.head.server)
        ids = Ids.parse("ids", decoding.names("ids", request.large))
        return encoding.with_stats(pb.GetClientStatsResponse(), self._queries.stats(call, job, server, ids))

    def GetRound(self, call: CallContext, request: Request) -> inspection.GetRoundResponse:
        return inspection.GetRoundResponse(
            round=to_builtins(self._queries.round(call, request.head.round_id))
        )

    def ExplainClient(self, call: CallContext, request: Request) -> inspection.ExplainClientResponse:
        head = request.head
        found = self._queries.explain(
            call, decoding.client_id(head.id), head.round_id, decoding.name("job", head.job)
        )
        return inspection.ExplainClientResponse(explanation=vars(found))

    def ListRounds(self, call: CallContext, request: Request) -> inspection.ListRoundsResponse:
        head = request.head
        job = decoding.name("job", head.job) if head.HasField("job") else None
        size = decoding.page_size(head.page_size)
        page = self._queries.rounds(call, job, head.with_members, size, head.page_token)
        return inspection.ListRoundsResponse(
            rounds=to_builtins(page.items), next_page_token=page.next_page_token
        )

    def GetSummary(self, call: CallContext, request: Request) -> reports_pb2.GetSummaryResponse:
        head = request.head
        by = head.by and decoding.name("by", head.by)
        summary = self._queries.summary(call, decoding.name("job", head.job), by)
        return reports_pb2.GetSummaryResponse(summary=to_builtins(summary))

    def GetAudit(self, call: CallContext, request: Request) -> reports_pb2.GetAuditResponse:
        head, given = request.head, decoding.given(request.head)
        job = decoding.name("job", head.job) if "job" in given else None
        since, until = given.get("since", -math.inf), given.get("until", math.inf)
        page = self._queries.audit(
            call, job, since, until, decoding.page_size(head.page_size), head.page_token
        )
        return reports_pb2.GetAuditResponse(
            rounds=to_builtins(page.items),
            next_page_token=page.next_page_token,
            missing_before=page.missing_before,
        )

    def ListOpenRounds(self, call: CallContext, request: Request) -> inspection.ListOpenRoundsResponse:
        job, server = decoding.name("job", request.head.job), decoding.name("server", request.head.server)
        return inspection.ListOpenRoundsResponse(
            rounds=to_builtins(self._queries.open_rounds(call, job, server))
        )

    def ListClients(self, call: CallContext, request: Request) -> bytes:
        head = request.head
        size = decoding.page_size(head.page_size, most=10_000)
        page = self._queries.clients(call, decoding.client_search(request), size, head.page_token)
        response = inspection.ListClientsResponse(ids=page.ids, next_page_token=page.next_page_token)
        return encoding.with_stats(response, page.stats)

    def ListJobs(self, call: CallContext, request: Request) -> inspection.ListJobsResponse:
        page = self._queries.jobs(call, decoding.page_size(request.head.page_size), request.head.page_token)
        return inspection.ListJobsResponse(jobs=to_builtins(page.items), next_page_token=page.next_page_token)

    def ListPopulations(self, call: CallContext, request: Request) -> inspection.ListPopulationsResponse:
        page = self._queries.populations(decoding.page_size(request.head.page_size), request.head.page_token)
        return inspection.ListPopulationsResponse(names=page.items, next_page_token=page.next_page_token)

    def ListStrategies(self, call: CallContext, request: Request) -> inspection.ListStrategiesResponse:
        return inspection.ListStrategiesResponse(
            strategies=map(encoding.strategy, registry.strategy_classes().values())
        )

    def GetStatus(self, call: CallContext, request: Request) -> inspection.GetStatusResponse:
        return inspection.GetStatusResponse(
            version=__version__,
            default_strategy=registry.DEFAULT,
            uptime_seconds=time.monotonic() - self._started,
            redis_seconds=self._queries.redis_seconds(),
        )
