"""Results from many rounds, to and from protobuf messages."""

from collections.abc import Iterable
from typing import Any

from cohortd.answers import ArrivalsReceipt
from cohortd.errors import InvalidRequest
from cohortd.inputs import AnyResults, as_results
from cohortd.transport import messages
from cohortd.transport.succession import Handle, round_key
from cohortd.v1 import clients_pb2, in_flight_pb2


class SentArrivals:
    def __init__(self, handle: Handle, results: AnyResults, rounds: Any) -> None:
        if isinstance(rounds, str) or not isinstance(rounds, Iterable | None):
            raise InvalidRequest(f"rounds is {rounds!r:.200}: give a list, with a round for each result")
        self._handle, self._sent = handle, as_results(results)
        self.message = in_flight_pb2.Arrivals(
            results=clients_pb2.Results.FromString(b"".join(messages.encode_clients(self._sent))),
            round_ids=None if rounds is None else map(messages.round_id, rounds),
        )

    def finish(self, receipt: in_flight_pb2.ArrivalsReceipt) -> ArrivalsReceipt:
        for round_id in receipt.closed_round_ids:
            self._handle._renewer.drop(round_key(self._handle, round_id))
        return ArrivalsReceipt(
            accepted=receipt.accepted,
            duplicates=receipt.duplicates,
            late=receipt.late,
            refused=self._sent.ids_at(receipt.refused[:]),
            round_ids=receipt.round_ids[:],
            staleness=receipt.staleness[:],
            warnings=[*receipt.warnings, *self._sent.warnings],
        )
