"""cohortd for any strategy of Flower's Message API."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from cohortd.adapters.flower_grid import Exchange, Tap
from cohortd.adapters.metrics import Reply
from cohortd.adapters.open_round import WORK_KEY
from cohortd.adapters.roster import AskNodes, NodeLink, Record
from cohortd.adapters.rounds import Rounds
from cohortd.adapters.shadow import ShadowRounds
from cohortd.adapters.sizing import WantedSize
from cohortd.adapters.wrapper import StrategyWrapper, overridden
from cohortd.columns import Outcome
from cohortd.errors import InvalidRequest

__all__ = ["AskNodes", "CohortdStrategy", "self_report"]

_HOOKS = ("configure_train", "aggregate_train", "configure_evaluate", "aggregate_evaluate")
_NAME = "cohortd"
_MINIMUMS = ("min_train_nodes", "min_evaluate_nodes", "min_available_nodes")
# What Flower raises for a query that a ClientApp has no function for, and for one to a legacy client.
_NO_HANDLER = ("No query function registered", "Invalid message type")


def self_report(query: Message, **values: Any) -> Message:
    """A ClientApp's answer to `AskNodes`, from its `@app.query("cohortd")`. None means unknown."""
    known = {name: value for name, value in values.items() if value is not None}
    return Message(RecordDict({_NAME: ConfigRecord(known)}), reply_to=query)


class CohortdStrategy(StrategyWrapper, Strategy):
    """Runs a strategy on the nodes that cohortd selects, and reports what becomes of them.

    The cohort's size follows the strategy's `fraction_train` and `min_train_nodes`, unless one is given.
    """

    _configure_hook = "configure_train"
    _own_hooks: Mapping[str, Any] = {}
    _sent: tuple[Metadata, ...] = ()
    _exchange: Exchange | None = None
    _trained: tuple[int, ...] = ()

    def start(self, *args: Any, **kwargs: Any) -> Result:
        """The strategy's own `start`, which may be a custom loop, with this wrapper's hooks in place."""
        for argument in (*args, *kwargs.values()):
            if hasattr(argument, "send_and_receive"):  # which Flower's loop looks up before the first hook
                Tap.of(argument)
        self._own_hooks = {name: getattr(self.strategy, name) for name in _HOOKS}
        try:
            with overridden(self.strategy, {name: getattr(self, name) for name in _HOOKS}):
                result: Result = self.strategy.start(*args, **kwargs)
                return result
        finally:
            self._own_hooks = {}
            self.close()

    def summary(self) -> None:
        self.strategy.summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        configure, rounds = (
            partial(self._hook("configure_train"), server_round, arrays, config),
            self._training,
        )
        with self._new_round(training=True):
            if isinstance(rounds, ShadowRounds):
                messages = list(configure(grid))
                rounds.observe(_link(grid), [message.metadata.dst_node_id for message in messages])
            elif rounds.assumed.takes_turns and not rounds.is_steered:
                messages = _leased(list(configure(grid)), rounds, grid, wait=True)
            else:
                messages = self._on_cohort(configure, "train", grid, self._select("train", rounds, grid))
            work = rounds.current.work()
            for message in messages:
                if message.metadata.dst_node_id in work:
                    message.content = self._with_work(message.content, work[message.metadata.dst_node_id])
            self._trained = tuple(message.metadata.dst_node_id for message in messages)
            return self._follow(messages, rounds, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        replies = self._end(self._training, list(replies))
        if not self._training.may_aggregate(sum(reply.has_content() for reply in replies)):
            return None, None
        arrays, metrics = self._hook("aggregate_train")(server_round, replies)
        return arrays, metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        configure = partial(self._hook("configure_evaluate"), server_round, arrays, config)
        rounds = self._evaluation
        with self._new_round(training=False):
            if isinstance(self._training, ShadowRounds):
                return list(configure(grid))
            if self._training.assumed.takes_turns:
                messages = self._on_cohort(configure, "evaluate", grid, list(self._trained))
            elif rounds:
                messages = self._on_cohort(
                    configure, "evaluate", grid, self._select("evaluate", rounds, grid)
                )
            else:
                messages = list(configure(grid))
            busy = self._stragglers()
            messages = [message for message in messages if message.metadata.dst_node_id not in busy]
            return self._follow(_leased(messages, rounds, grid), rounds, grid) if rounds else messages

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        if self._evaluation:
            replies = self._end(self._evaluation, list(replies))
        metrics: MetricRecord | None = self._hook("aggregate_evaluate")(server_round, replies)
        return metrics

    def _hook(self, name: str) -> Callable[..., Any]:
        hook: Callable[..., Any] = self._own_hooks.get(name) or getattr(self.strategy, name)
        return hook

    def _select(self, stage: str, rounds: Rounds, grid: Grid) -> list[int]:
        wanted = WantedSize(
            fraction=self._setting(f"fraction_{stage}", 1.0),
            minimum=self._setting(f"min_{stage}_nodes", 1),
            connected=self._setting("min_available_nodes", 1),
        )
        if not wanted.fraction:  # Flower's way to turn a stage off
            return []
        if self._training.assumed.takes_turns:
            wanted = replace(wanted, fraction=0.0, minimum=1)
        elif stage == "evaluate":  # which must not wait for those that training did not wait for
            wanted = replace(wanted, minimum=max(1, wanted.minimum - len(self._stragglers())))
        return rounds.select(_link(grid), wanted)

    def _on_cohort(
        self, configure: Callable[[Any], Iterable[Message]], stage: str, grid: Grid, nodes: list[int]
    ) -> list[Message]:
        """The strategy's messages when it sees only these nodes, and takes them all."""
        if not nodes or not self._setting(f"fraction_{stage}", 1.0):
            return []
        take_all = {f"fraction_{stage}": 1.0} | dict.fromkeys(_MINIMUMS, len(nodes))
        with ExitStack() as stack:
            for layer in self._layers():
                stack.enter_context(overridden(layer, take_all))
            return list(configure(_CohortGrid(grid, nodes)))

    def _follow(self, messages: list[Message], rounds: Rounds, grid: Grid) -> list[Message]:
        self._sent = tuple(message.metadata for message in messages)
        rounds.keep_only({sent.dst_node_id for sent in self._sent})
        self._exchange = Exchange(grid, rounds.current, _read) if messages else None
        return messages

    def _end(self, rounds: Rounds, replies: list[Message]) -> list[Message]:
        """Ends the round, and gives its replies as the strategy should weigh them."""
        resize = rounds.resizer()
        if self._exchange and self._exchange.round is rounds.current:
            self._exchange.catch_up(self._sent, replies)
        rounds.end()
        for reply in replies:
            if resize and reply.has_content():
                reply.content = self._resized(reply.content, partial(resize, reply.metadata.src_node_id))
        return replies

    def _with_work(self, content: RecordDict, work: float) -> RecordDict:
        """A copy, since a strategy's messages share their content."""
        name = self._setting("configrecord_key", None) or next(iter(content.config_records), "config")
        config = ConfigRecord({**content.config_records.get(name, {}), WORK_KEY: work})
        return RecordDict({**content, name: config})

    def _resized(self, content: RecordDict, resize: Callable[[float], float]) -> RecordDict:
        resized = RecordDict(dict(content))
        for name, record in content.metric_records.items():
            key = self._setting("weighted_by_key", None) or self._metrics.key("num_samples", record)
            if key and isinstance(size := record.get(key), int | float):
                resized[name] = MetricRecord({**record, key: resize(size)})
        return resized


def _read(content: RecordDict) -> Reply:
    metrics: dict[str, Any] = {}
    for record in content.values():  # `metric_records` would copy and check them all
        if isinstance(record, MetricRecord):
            metrics.update(record.items())
    return Reply(Outcome.COMPLETED, metrics=metrics)


def _leased(messages: list[Message], rounds: Rounds, grid: Grid, wait: bool = False) -> list[Message]:
    """Leases the nodes that the strategy chose by itself, and drops the messages to those it cannot have."""
    chosen = {message.metadata.dst_node_id for message in messages}
    rounds.lease(_link(grid), chosen, wait)
    return [message for message in messages if message.metadata.dst_node_id in rounds.current.members]


def _link(grid: Grid) -> NodeLink:
    def ask(nodes: list[int], timeout: float) -> dict[int, Record | str | None]:
        queries = [Message(RecordDict(), node, f"query.{_NAME}", ttl=timeout) for node in nodes]
        replies, asked = grid.send_and_receive(queries, timeout=timeout), set(nodes)
        return {
            reply.metadata.src_node_id: _answer(reply)
            for reply in replies
            if reply.metadata.src_node_id in asked
        }

    return NodeLink(lambda: list(grid.get_node_ids()), ask)


def _answer(reply: Message) -> Record | str | None:
    if reply.has_content():
        return reply.content.config_records.get(_NAME, "an answer that self_report did not make")
    reason = reply.error.reason or "an error"
    return None if any(text in reason for text in _NO_HANDLER) else reason


@Grid.register
class _CohortGrid:
    """The grid as the wrapped strategy sees it: only the cohort is connected."""

    _MOST_POLLS = 10

    def __init__(self, grid: Grid, nodes: list[int]) -> None:
        self._grid, self._nodes = grid, nodes
        self._polls, self._listed_at = 0, time.monotonic()

    def get_node_ids(self) -> list[int]:
        # A strategy with a minimum of its own would sleep and look again for ever, holding its leases.
        now = time.monotonic()
        self._polls = self._polls + 1 if now - self._listed_at > 0.05 else self._polls
        self._listed_at = now
        if self._polls > self._MOST_POLLS:
            raise InvalidRequest(
                f"the strategy is waiting for more nodes than the cohort's {len(self._nodes)}: "
                "set count and min_count to as many as it needs"
            )
        return list(self._nodes)

    def get_nodes(self) -> list[Any]:
        cohort = set(self.get_node_ids())
        return [node for node in self._grid.get_nodes() if node.node_id in cohort]

    def __getattr__(self, name: str) -> Any:
        self._polls = 0
        return getattr(self._grid, name)
