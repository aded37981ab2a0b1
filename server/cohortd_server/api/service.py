"""`SelectionService`: each method decodes its request, asks the engine and encodes the answer."""

from cohortd.v1 import selection_pb2 as pb
from cohortd_server.api import decoding, encoding
from cohortd_server.api.decoding import Request
from cohortd_server.engine.engine import Engine
from cohortd_server.engine.transaction import Call
from cohortd_server.selection.ids import Ids


class SelectionService:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def SelectClients(self, call: Call, request: Request) -> pb.SelectClientsResponse:
        asked = decoding.select_request(request)
        return encoding.cohort(self._engine.select(call, asked), asked.candidates)

    def ReportResults(self, call: Call, request: Request) -> pb.ReportResultsResponse:
        head, results = request.head, decoding.results(request)
        final = head.final or not head.HasField("final")
        return encoding.receipt(self._engine.report(call, head.round_id, results, final), results)

    def RenewRound(self, call: Call, request: Request) -> pb.RenewRoundResponse:
        self._engine.renew(call, request.head.round_id)
        return pb.RenewRoundResponse()

    def CancelRound(self, call: Call, request: Request) -> pb.CancelRoundResponse:
        self._engine.cancel(call, request.head.round_id)
        return pb.CancelRoundResponse()

    def RegisterClients(self, call: Call, request: Request) -> pb.RegisterClientsResponse:
        clients = decoding.candidates(request)
        self._engine.register(call, clients)
        return pb.RegisterClientsResponse(warnings=clients.warnings)

    def GetClientStats(self, call: Call, request: Request) -> pb.GetClientStatsResponse:
        job, server = decoding.name("job", request.head.job), decoding.name("server", request.head.server)
        ids = Ids.parse("ids", decoding.names("ids", request.large))
        return pb.GetClientStatsResponse(stats=encoding.stats(self._engine.stats(call, job, server, ids)))
