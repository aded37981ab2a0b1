"""Following a round's messages through a Flower grid.

Flower's loops hand a strategy all replies at once, after the last has come or the timeout has passed. Only
the grid sees when each came and which are still due, and only it can stop waiting at a quorum or a deadline.
"""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any
from weakref import WeakValueDictionary

from flwr.app import Message, Metadata, RecordDict
from flwr.common.constant import ErrorCode

from cohortd.adapters.metrics import Reply
from cohortd.adapters.open_round import OpenRound, pause_after
from cohortd.adapters.roster import Node
from cohortd.columns import Outcome

Read = Callable[[RecordDict], Reply | None]
"""What a reply's content says, or None if it is no result."""

_EXPIRED = (ErrorCode.MESSAGE_UNAVAILABLE, ErrorCode.REPLY_MESSAGE_UNAVAILABLE)


class Exchange:
    """The messages that this thread sends to a round's members, from now until the round ends.

    `member` gives what the round calls a node by.
    """

    def __init__(self, grid: Any, round_: OpenRound, read: Read, member: Callable[[int], Node] = int) -> None:
        self.round, self._read, self._member, self._tap = round_, read, member, Tap.of(grid)
        self.abandons = False
        """Whether the sender will not pull a late reply itself."""
        self._unseen = set(round_.members)
        self._due: dict[str, tuple[Node, float]] = {}
        self._opened_at = self._looked_at = time.time()
        self._tap.local.exchange, round_.poll = self, self._poll

    def pushed(self, sent: Iterable[Metadata], accepted: Collection[str], at: float) -> None:
        for message in sent:
            id_, node = message.message_id, self._member(message.dst_node_id)
            self._unseen.discard(node)
            # Flower drops a message without an error, as when it is too large.
            if node in self.round.members and id_ in accepted:
                self._due[id_], self._tap.followed[id_] = (node, at), self
                self.round.started([node])

    def pulled(self, replies: list[Message], began: float) -> None:
        """`began` is when the pull that brought these began."""
        for message in replies:
            # The SuperLink itself answers for a node that has gone, so the sender does not name the node.
            if not (due := self._due.pop(message.metadata.reply_to_message_id, None)):
                continue
            del self._tap.followed[message.metadata.reply_to_message_id]
            if message.has_error() and message.error.code == ErrorCode.MESSAGE_UNAVAILABLE:
                continue  # the task has expired, but its node has not been told and may train on
            # It came between two pulls. The node's clock says when, unless it is wrong.
            node, sent_at = due
            earliest, came_at, now = max(self._looked_at, sent_at), message.metadata.created_at, time.time()
            self._note(
                node, message, (came_at if earliest <= came_at <= now else (earliest + now) / 2) - sent_at
            )
        self._looked_at = began

    def catch_up(self, sent: Collection[Metadata], replies: list[Message]) -> None:
        """For a loop that carried its messages past the tap. Only the nodes' clocks can time those."""
        if not self._unseen:
            return
        unseen, waited = set(self._unseen), time.time() - self._opened_at
        addressed = {message.message_id: message.dst_node_id for message in sent if message.message_id}
        self.round.started(unseen)
        for reply in replies:
            node = addressed.pop(reply.metadata.reply_to_message_id, reply.metadata.src_node_id)
            if node in unseen:
                seconds = reply.metadata.created_at - self._opened_at
                self._note(node, reply, seconds if 0 <= seconds <= waited else None)
        self.pushed(
            (message for message in sent if message.dst_node_id in unseen), addressed, self._opened_at
        )

    def _note(self, node: Node, message: Message, seconds: float | None) -> None:
        if message.has_content():
            reply = self._read(message.content)
        else:
            reply = Reply(Outcome.TIMED_OUT if message.error.code in _EXPIRED else Outcome.FAILED)
        self.round.answered(node, reply and reply.timed(seconds))

    def _poll(self) -> None:
        if self._due:
            late = self._tap.pull(list(self._due))
            if not self.abandons:
                self._tap.kept |= {reply.metadata.reply_to_message_id: reply for reply in late}


class Tap:
    """Stands in for three methods of one grid, for good. Messages of no `Exchange` pass untouched."""

    _installing = threading.Lock()

    def __init__(self, grid: Any) -> None:
        self.local = threading.local()
        self.followed: WeakValueDictionary[str, Exchange] = WeakValueDictionary()
        self.kept: dict[str, Message] = {}
        """Late replies that were pulled here, for a loop of the user's own that may yet ask for them."""
        self._grid, self._own = grid, {}
        for name in ("push_messages", "pull_messages", "send_and_receive"):
            if hasattr(grid, name):
                self._own[name] = getattr(grid, name)
                setattr(grid, name, getattr(self, name))

    @classmethod
    def of(cls, grid: Any) -> "Tap":
        with cls._installing:
            if not hasattr(grid, "_cohortd_tap"):
                grid._cohortd_tap = cls(grid)
        tap: Tap = grid._cohortd_tap
        return tap

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        messages, at = list(messages), time.time()
        ids = list(self._own["push_messages"](messages))
        if exchange := self._exchange():
            exchange.pushed((message.metadata for message in messages), set(ids), at)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        ids = set(message_ids)
        kept = {id_: self.kept.pop(id_) for id_ in ids if id_ in self.kept}
        return [*kept.values(), *self.pull(ids - kept.keys())]

    def pull(self, ids: Iterable[str]) -> list[Message]:
        began, exchanges = time.time(), set(filter(None, map(self.followed.get, ids)))
        replies = list(self._own["pull_messages"](ids))
        for exchange in exchanges:
            exchange.pulled(replies, began)
        return replies

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Any:
        messages, exchange = list(messages), self._exchange()
        if exchange:
            exchange.abandons = True
        training = all(message.metadata.message_type.startswith("train") for message in messages)
        if not (exchange and exchange.round.can_end_early and training):
            return self._own["send_and_receive"](messages, timeout=timeout)
        due, replies = set(filter(None, self._grid.push_messages(messages))), []
        started, limit = time.monotonic(), math.inf if timeout is None else timeout
        while True:
            replies += (new := list(self._grid.pull_messages(due)))
            due -= {reply.metadata.reply_to_message_id for reply in new}
            waited = time.monotonic() - started
            if not due or exchange.round.may_end or waited >= limit:
                return replies
            time.sleep(min(pause_after(waited), limit - waited))

    def _exchange(self) -> Exchange | None:
        exchange: Exchange | None = getattr(self.local, "exchange", None)
        return None if exchange is None or exchange.round.ended else exchange
