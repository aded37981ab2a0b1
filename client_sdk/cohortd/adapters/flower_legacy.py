"""cohortd for any strategy of Flower's legacy API, which samples from a `ClientManager`.

A client manager alone cannot tell training from evaluation or from the request for initial parameters, and
never sees a result. So the strategy is wrapped, and while it configures, cohortd answers `sample`.
"""

import inspect
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any

from flwr.common import Code, EvaluateIns, FitIns, FitRes, GetPropertiesIns, Parameters, Scalar
from flwr.server import ClientManager
from flwr.server.client_proxy import ClientProxy
from flwr.server.strategy import Strategy

from cohortd.adapters.flower_legacy_tasks import Instructions, end_round, follow
from cohortd.adapters.open_round import WORK_KEY
from cohortd.adapters.roster import AskNodes, NodeLink, Record
from cohortd.adapters.rounds import Rounds
from cohortd.adapters.shadow import ShadowRounds
from cohortd.adapters.sizing import WantedSize
from cohortd.adapters.wrapper import StrategyWrapper, overridden

__all__ = ["AskNodes", "CohortdStrategy"]

_MOST_QUESTIONS_AT_ONCE = 256
_signature = cache(inspect.signature)


class CohortdStrategy(StrategyWrapper, Strategy):
    """Answers a strategy's `client_manager.sample` from cohortd, and reports what becomes of the clients."""

    _configure_hook = "configure_fit"
    _trained: tuple[ClientProxy, ...] = ()
    _displaced: frozenset[str] = frozenset()
    """Whom the client manager would have had train, unless that was everyone."""
    _evaluates_trained = True
    """Until it shows otherwise, a strategy that evaluates the displaced is taken to mean the trained."""

    def initialize_parameters(self, client_manager: ClientManager) -> Parameters | None:
        parameters: Parameters | None = self.strategy.initialize_parameters(client_manager)
        return parameters

    def configure_fit(
        self, server_round: int, parameters: Parameters, client_manager: ClientManager
    ) -> list[tuple[ClientProxy, FitIns]]:
        clients, rounds, displaced = _Clients(client_manager), self._training, set[str]()
        configure = partial(self.strategy.configure_fit, server_round, parameters, client_manager)

        def sample(*args: Any, **kwargs: Any) -> list[ClientProxy]:
            drawn = clients.own_draw(args, kwargs)  # first, so that the next listing finds a warm cache
            cohort = self._sample("fit", rounds, clients, args, kwargs)
            displaced.update(client.cid for client in drawn or clients.own_draw(args, kwargs))
            return cohort

        with self._new_round(training=True):
            if isinstance(rounds, ShadowRounds):
                instructions = list(configure())
                rounds.observe(clients.link, [client.cid for client, _ in instructions])
            elif rounds.assumed.takes_turns and not rounds.is_steered:
                instructions = clients.leased(list(configure()), rounds, wait=True)
            else:
                with overridden(client_manager, {"sample": sample}):
                    instructions = list(configure())
            self._trained = tuple(client for client, _ in instructions)
            self._displaced = frozenset(displaced if len(displaced) < client_manager.num_available() else ())
            if work := rounds.current.work():
                instructions = [
                    (client, replace(ins, config={**ins.config, WORK_KEY: work.get(client.cid, 1.0)}))
                    for client, ins in instructions
                ]
            return follow(instructions, rounds)

    def aggregate_fit(
        self,
        server_round: int,
        results: list[tuple[ClientProxy, FitRes]],
        failures: list[tuple[ClientProxy, FitRes] | BaseException],
    ) -> tuple[Parameters | None, dict[str, Scalar]]:
        results, failures = end_round(self._training, results, failures)
        if not self._training.may_aggregate(len(results)):
            return None, {}
        parameters, metrics = self.strategy.aggregate_fit(server_round, results, failures)
        return parameters, metrics

    def configure_evaluate(
        self, server_round: int, parameters: Parameters, client_manager: ClientManager
    ) -> list[tuple[ClientProxy, EvaluateIns]]:
        if isinstance(self._training, ShadowRounds):
            return list(self.strategy.configure_evaluate(server_round, parameters, client_manager))
        clients, rounds, sampled = _Clients(client_manager), self._evaluation, False

        def sample(*args: Any, **kwargs: Any) -> list[ClientProxy]:
            nonlocal sampled
            sampled = True
            if self._training.assumed.takes_turns:
                return list(self._trained)
            if rounds is None:
                drawn: list[ClientProxy] = clients.own_sample(*args, **kwargs)
                return self._meant_trained(drawn) or drawn
            trained = self._meant_trained(clients.own_draw(args, kwargs))
            return trained or self._sample("evaluate", rounds, clients, args, kwargs)

        if self._training.assumed.takes_turns and not self._trained:
            return []
        with self._new_round(training=False):
            with overridden(client_manager, {"sample": sample}):
                instructions = list(
                    self.strategy.configure_evaluate(server_round, parameters, client_manager)
                )
            chosen = [client for client, _ in instructions]
            if (
                not sampled
                and not set(chosen) <= set(self._trained)
                and (meant := self._meant_trained(chosen))
            ):
                instructions = [(client, ins) for client, (_, ins) in zip(meant, instructions, strict=False)]
            busy = self._stragglers()
            instructions = [(client, ins) for client, ins in instructions if client.cid not in busy]
            return follow(clients.leased(instructions, rounds), rounds) if rounds else instructions

    def aggregate_evaluate(
        self, server_round: int, results: list[Any], failures: list[Any]
    ) -> tuple[float | None, dict[str, Scalar]]:
        if self._evaluation:
            results, failures = end_round(self._evaluation, results, failures)
        loss, metrics = self.strategy.aggregate_evaluate(server_round, results, failures)
        return loss, metrics

    def evaluate(self, server_round: int, parameters: Parameters) -> tuple[float, dict[str, Scalar]] | None:
        score: tuple[float, dict[str, Scalar]] | None = self.strategy.evaluate(server_round, parameters)
        return score

    def _sample(
        self, stage: str, rounds: Rounds, clients: "_Clients", args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[ClientProxy]:
        count, needed, criterion = clients.arguments(args, kwargs)
        if count < 1:
            return []
        is_part = bool(criterion or rounds.current.members)
        minimum = min(self._setting(f"min_{stage}_clients", count), count)
        if rounds.assumed.takes_turns:
            count = minimum = 1
        elif is_part and rounds.assumed.min_results:  # no part may fall short, as only their sum is known
            minimum = count
        elif stage == "evaluate":  # which must not wait for those that training did not wait for
            minimum = max(1, minimum - len(self._stragglers()))
        needed, link = minimum if needed is None else needed, clients.link
        if criterion:
            if clients.manager.num_available() < needed:
                clients.manager.wait_for(needed, 24 * 3600)
            passed = {cid for cid in clients.connected() if criterion.select(clients.listed[cid])}
            if len(passed) < max(1, minimum):
                return []  # Flower's own manager does not wait for a criterion either
            needed, link = minimum, replace(link, among=passed)
        wanted = WantedSize(count=count, minimum=minimum, connected=needed, partial=is_part)
        return clients.take(rounds.select(link, wanted))

    def _meant_trained(self, drawn: list[ClientProxy]) -> list[ClientProxy]:
        """The trained in place of `drawn`, if a manager's memory or a seed has repeated the training draw."""
        if not (drawn and self._displaced):
            return []
        self._evaluates_trained &= all(client.cid in self._displaced for client in drawn)
        size = None if len(drawn) == len(self._displaced) else len(drawn)
        return list(self._trained[:size]) if self._evaluates_trained else []


class _Clients:
    """The server's own client manager, as it was before cohortd took over its `sample`."""

    def __init__(self, manager: ClientManager) -> None:
        self.manager, self.own_sample = manager, manager.sample
        self.listed: dict[str, ClientProxy] = {}

    @property
    def link(self) -> NodeLink:
        return NodeLink(self.connected, self._ask)

    def connected(self) -> list[str]:
        self.listed = self.manager.all().copy()  # another thread registers and removes clients
        return list(self.listed)

    def take(self, cids: list[str]) -> list[ClientProxy]:
        """These of the listed. The listing is dropped, or the garbage collector would walk it all round."""
        listed, self.listed = self.listed, {}
        return [listed[cid] for cid in cids]

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, int | None, Any]:
        """How many a call of `sample` asks for, how many must be connected, and its criterion."""
        call = _signature(type(self.manager).sample).bind(self.manager, *args, **kwargs)
        call.apply_defaults()
        given = dict(zip(("num_clients", "min_num_clients", "criterion"), args, strict=False))
        if "num_clients" in call.arguments:  # a subclass may have put arguments of its own between them
            given = call.arguments
        given = given | kwargs
        return given["num_clients"], given.get("min_num_clients"), given.get("criterion")

    def own_draw(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[ClientProxy]:
        """What the manager would have answered, unless it would wait. So it keeps any state of its own."""
        count, needed, _ = self.arguments(args, kwargs)
        ready = self.manager.num_available() >= (count if needed is None else needed)
        return list(self.own_sample(*args, **kwargs)) if ready else []

    def leased(self, instructions: Instructions, rounds: Rounds, wait: bool = False) -> Instructions:
        """Leases the clients that the strategy chose by itself, and drops those that it cannot have."""
        rounds.lease(self.link, {client.cid for client, _ in instructions}, wait)
        return [(client, ins) for client, ins in instructions if client.cid in rounds.current.members]

    def _ask(self, cids: list[str], timeout: float) -> dict[str, Record | str | None]:
        question = GetPropertiesIns({"cohortd": True})
        with ThreadPoolExecutor(_MOST_QUESTIONS_AT_ONCE) as pool:
            started = time.monotonic()
            asked = {
                cid: pool.submit(self.listed[cid].get_properties, question, timeout, None) for cid in cids
            }
        answers: dict[str, Record | str | None] = {}
        for cid, future in asked.items():
            if not future.exception():
                answers[cid] = future.result().properties if future.result().status.code == Code.OK else None
            elif time.monotonic() - started < timeout:  # Flower raises the same for silence as for a crash
                answers[cid] = str(future.exception())
        return answers
