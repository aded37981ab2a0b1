"""Following the tasks of a round of Flower's legacy API, from the instructions to the results."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from flwr.app import RecordDict
from flwr.common import Code, EvaluateIns, FitIns
from flwr.server.client_proxy import ClientProxy

from cohortd.adapters.flower_grid import Exchange
from cohortd.adapters.metrics import Reply
from cohortd.adapters.open_round import OpenRound
from cohortd.adapters.rounds import Rounds
from cohortd.columns import Outcome

Instructions = list[tuple[Any, Any]]


class _NotNeeded(Exception):
    """The round has stopped waiting for this client, at its quorum or its deadline."""


@ClientProxy.register
class _FollowedClient:
    """Runs a client's task in a thread of its own, which can wait for the reply past the round's end."""

    def __init__(self, client: ClientProxy, round_: OpenRound) -> None:
        self.client, self._round = client, round_

    def fit(self, ins: FitIns, timeout: float | None, group_id: int | None) -> Any:
        return self._run(self.client.fit, ins, timeout, group_id)

    def evaluate(self, ins: EvaluateIns, timeout: float | None, group_id: int | None) -> Any:
        if self._round.ended:
            return self.client.evaluate(ins, timeout, group_id)
        return self._run(self.client.evaluate, ins, timeout, group_id)

    def _run(self, task: Callable[..., Any], ins: Any, timeout: float | None, group_id: int | None) -> Any:
        round_, cid = self._round, self.client.cid
        answer: Future[Any] = Future()
        limit = timeout and timeout + round_.straggler_seconds  # Flower drops a reply that comes after it

        def run() -> None:
            started, reply = time.monotonic(), Reply(Outcome.FAILED)
            try:
                result = task(ins, limit, group_id)
                if result.status.code == Code.OK:
                    reply = _completed(result, time.monotonic() - started)
                answer.set_result(result)
            except Exception as error:
                answer.set_exception(error)
                if limit and (seconds := time.monotonic() - started) >= limit:
                    reply = Reply(Outcome.TIMED_OUT, seconds)
            round_.answered(cid, reply)

        with round_.changed:
            if not round_.at_quorum:  # Flower's pool of threads may only now have come to this client
                round_.started([cid])
                threading.Thread(target=run, name="cohortd-task", daemon=True).start()
            timed_out_at = time.monotonic() + (timeout if timeout and not round_.observed else math.inf)
            while round_.is_training(cid) and (left := round_.seconds_left(cid)) > 0:
                if (patience := timed_out_at - time.monotonic()) <= 0:
                    raise TimeoutError(f"client {cid} did not answer in {timeout} seconds")
                round_.changed.wait(min(left, patience, threading.TIMEOUT_MAX))
            if not answer.done():
                raise _NotNeeded
        return answer.result()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.client, name)


def follow(instructions: Instructions, rounds: Rounds) -> Instructions:
    """Flower's server calls each client, and its workflows send through the clients' grid."""
    rounds.keep_only({client.cid for client, _ in instructions})
    if instructions and (grid := getattr(instructions[0][0], "grid", None)):
        Exchange(grid, rounds.current, _read, member=str)
    return [(_FollowedClient(client, rounds.current), ins) for client, ins in instructions]


def end_round(rounds: Rounds, results: list[Any], failures: list[Any]) -> tuple[list[Any], list[Any]]:
    """Ends the round, and gives its results and failures as the strategy should see them."""
    resize, results = rounds.resizer(), list(map(_unwrapped, results))
    for client, result in results:
        rounds.current.answered(client.cid, _completed(result))
    # A loop that sends past both the clients and the grid tells only that some have failed, not which.
    unneeded = [failure for failure in failures if isinstance(failure, _NotNeeded)]
    rounds.end(Outcome.FAILED if failures and not unneeded else Outcome.CANCELLED)
    if resize:
        results = [
            (client, replace(result, num_examples=resize(client.cid, result.num_examples)))
            for client, result in results
        ]
    return results, [_unwrapped(failure) for failure in failures if not isinstance(failure, _NotNeeded)]


def _completed(result: Any, seconds: float | None = None) -> Reply:
    return Reply(Outcome.COMPLETED, seconds, {**result.metrics, "num-examples": result.num_examples})


def _read(content: RecordDict) -> Reply | None:
    """A `FitRes` as it travels, without a copy of its model."""
    if (status := content.config_records.get("fitres.status")) is None:
        return None
    if status["code"] != Code.OK.value:
        return Reply(Outcome.FAILED)
    metrics = {**content.config_records["fitres.metrics"], **content.metric_records["fitres.num_examples"]}
    return Reply(Outcome.COMPLETED, metrics=metrics)


def _unwrapped(entry: Any) -> Any:
    """A result or a failure, with the client that the strategy knows."""
    if isinstance(entry, tuple) and isinstance(entry[0], _FollowedClient):
        return entry[0].client, entry[1]
    return entry
