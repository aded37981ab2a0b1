"""From a framework's connected nodes to cohortd's candidates, and back."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

from cohortd.adapters import log
from cohortd.columns import CANDIDATE_COLUMNS, ClientId, pack_columns
from cohortd.errors import InvalidRequest
from cohortd.inputs import Candidates, as_candidates

Node = Any
"""What the framework calls a client by. It may change when the client reconnects."""
Record = Mapping[str, Any]
Describe = Callable[[list[Node]], Candidates | Iterable[ClientId]]
"""Gives each node's stable id, in the nodes' order, with or without resource columns."""
Ask = Callable[[list[Node], float], Mapping[Node, Record | str | None]]
"""Puts the question to these nodes, and returns what comes within so many seconds: a node's answer, the error
that it raised, or None if its app has no code for the question."""

_MAX_TEXT_BYTES = 256


@dataclass(frozen=True)
class NodeLink:
    """How a round reaches a framework's nodes."""

    connected: Callable[[], list[Node]]
    ask: Ask | None = None
    pause: Callable[[float], None] = time.sleep
    among: Collection[Node] | None = None
    """The only nodes that will do, if not all will."""


@dataclass(frozen=True, kw_only=True)
class AskNodes:
    """Have each node describe itself, with an `id`, any columns of `Candidates` and your own `attributes`.

    A node is asked when it is first seen, and again once its answer is `max_age_seconds` old. One that does
    not answer in `timeout_seconds` counts as unavailable, and is asked again after `retry_seconds`. One
    whose app has no code for the question goes by its node id.
    """

    attributes: Collection[str] = ()
    max_age_seconds: float = math.inf
    timeout_seconds: float = 60.0
    retry_seconds: float = 60.0


class Roster:
    """Who is behind each node. Without `describe`, a node's own id is its client id."""

    def __init__(self, describe: Describe | AskNodes | None) -> None:
        self._describe = describe
        self._answers = _Answers(describe) if isinstance(describe, AskNodes) else None
        self._seen: list[Node] = []
        self._seen_ids: list[ClientId] = []
        self._node_of: dict[ClientId, Node] = {}
        self._last_packed: tuple[list[ClientId], Candidates] = [], Candidates([])

    def look(
        self, link: NodeLink, nodes: list[Node], busy: Collection[Node]
    ) -> tuple[Candidates, Mapping[ClientId, Node] | None, int]:
        """The candidates, each one's node unless the two are the same, and how many clients are connected.

        The candidates are those that are not `busy`, and are `among` those that will do.
        """
        ask, only = link.ask, link.among

        def usable(nodes: list[Node]) -> list[Node]:
            nodes = nodes if only is None else list(filter(only.__contains__, nodes))
            return list(filterfalse(busy.__contains__, nodes)) if busy else nodes

        if self._describe is None:
            return self._packed(usable(nodes)), None, len(nodes)
        if self._answers and ask:
            self._answers.refresh(nodes, ask, busy)
        candidates, ids = self._described(nodes)
        if nodes != self._seen or ids != self._seen_ids:
            self._node_of = dict(zip(ids, nodes, strict=True))
            if len(self._node_of) < len(nodes):
                self._node_of = self._newest(nodes, ids)
            self._seen, self._seen_ids = nodes, ids
        standing = usable(list(self._node_of.values()) if len(self._node_of) < len(nodes) else nodes)
        if len(standing) < len(nodes):
            candidates = self._described(standing)[0] if standing else Candidates([])
        return candidates, self._node_of, len(self._node_of)

    def expire_soon(self) -> None:
        """A round that waits may be waiting for a battery to charge, so it must not rely on old answers."""
        if self._answers:
            self._answers.expire_soon()

    def _packed(self, nodes: list[Node]) -> Candidates:
        """Comparing a list with the last round's is several times quicker than packing it."""
        if nodes != self._last_packed[0]:
            self._last_packed = nodes, Candidates(nodes)
        return self._last_packed[1]

    def _described(self, nodes: list[Node]) -> tuple[Candidates, list[ClientId]]:
        describe: Any = self._answers.describe if self._answers else self._describe
        described = describe(nodes)
        candidates = self._packed(nodes) if described is nodes else as_candidates(described)
        if len(candidates) != len(nodes):
            raise InvalidRequest(
                f"describe gave {len(candidates)} ids for {len(nodes)} nodes: give one for each, in order"
            )
        ids: Any = candidates.ids
        return candidates, ids.tolist() if hasattr(ids, "tolist") else ids

    def _newest(self, nodes: list[Node], ids: list[ClientId]) -> dict[ClientId, Node]:
        """A client that reconnects is listed twice until its old node is missed. The newer node stands."""
        seen, standing = set(self._seen), set(self._node_of.values())
        pairs = zip(ids, nodes, strict=True)
        return dict(sorted(pairs, key=lambda pair: (pair[1] not in seen, pair[1] in standing)))


class _Answers:
    """What nodes have said of themselves. While nothing changes, a round does no work for each node."""

    def __init__(self, settings: AskNodes) -> None:
        self._settings = settings
        self._records: dict[Node, Record] = {}
        self._expiry: dict[Node, float] = {}
        self._first_expiry = math.inf
        self._listed: list[Node] = []
        self._ever_answered = False
        self._built: tuple[list[Node], Candidates] | None = None

    def expire_soon(self) -> None:
        latest = time.monotonic() + self._settings.retry_seconds
        self._expiry = {node: min(expiry, latest) for node, expiry in self._expiry.items()}
        self._first_expiry = min(self._first_expiry, latest)

    def refresh(self, nodes: list[Node], ask: Ask, busy: Collection[Node]) -> None:
        now, settings = time.monotonic(), self._settings
        if nodes == self._listed and now < self._first_expiry:
            return
        due = [node for node in nodes if self._expiry.get(node, now) <= now]
        due = [node for node in due if node not in busy or node not in self._records]
        answers = self._descriptions(due, ask(due, settings.timeout_seconds) if due else {}, len(nodes))
        now = time.monotonic()
        for node in due:
            self._records[node] = _usable(node, answers.get(node, {"available": False}), settings.attributes)
            self._expiry[node] = now + (
                settings.max_age_seconds if node in answers else settings.retry_seconds
            )
        for node in self._records.keys() - nodes:
            del self._records[node], self._expiry[node]
        self._first_expiry = min(self._expiry.values(), default=math.inf)
        self._listed, self._built = nodes, None

    def _descriptions(
        self, asked: list[Node], answers: Mapping[Node, Record | str | None], connected: int
    ) -> dict[Node, Record]:
        errors = [answer for answer in answers.values() if isinstance(answer, str)]
        if len(errors) == connected and not self._ever_answered:
            raise InvalidRequest(
                f"every node raised an error when asked to describe itself, such as {errors[0]:.300}: "
                "mend the app's handler, or leave out describe=AskNodes()"
            )
        described = {node: answer or {} for node, answer in answers.items() if not isinstance(answer, str)}
        if not self._ever_answered and None in answers.values():
            log.warning(
                "some nodes have no code to describe themselves, and go by their node ids. For stable ids "
                'add @app.query("cohortd"), or get_properties in the legacy API; else leave out AskNodes'
            )
        self._ever_answered |= bool(described)
        if silent := [node for node in asked if node not in described]:
            log.warning(
                "%d node(s), such as %s, did not describe themselves and sit out", len(silent), silent[0]
            )
        return described

    def describe(self, nodes: list[Node]) -> Candidates:
        if self._built is None or self._built[0] != nodes:
            records = _of_one_width([self._records[node] for node in nodes])
            self._built = nodes, Candidates.from_records(records)
        return self._built[1]


def _usable(node: Node, answer: Record, attributes: Collection[str]) -> Record:
    """One node's nonsense must not stop the round, so a value that the service would refuse is left out."""
    record, own = {"id": node}, dict.fromkeys(attributes)
    for name, value in answer.items():
        try:
            _check(name, value, is_attribute=name in own)
        except InvalidRequest as error:
            log.warning("ignoring the %.50r that node %s reported: %.300s", name, node, error)
        else:
            (own if name in own else record)[name] = value
    return record | {"id": str(record["id"])} | ({"attributes": own} if own else {})


def _check(name: str, value: Any, is_attribute: bool) -> None:
    if isinstance(value, str) and not 0 < len(value.encode()) <= _MAX_TEXT_BYTES:
        raise InvalidRequest(f"give a text of 1 to {_MAX_TEXT_BYTES} bytes")
    if is_attribute:
        Candidates([0], attributes={name: [value]})
    elif name == "id":
        Candidates([value])
    else:
        packed: Any = pack_columns({name: [value]}, CANDIDATE_COLUMNS, 1)[name]
        column = CANDIDATE_COLUMNS[name]
        if column.kind == "number" and not column.low <= packed[0] <= column.high:
            raise InvalidRequest(f"give a number from {column.low:g} to {column.high:g}")


def _of_one_width(records: list[Record]) -> list[Record]:
    """Drops the label counts of nodes that disagree with most others on the number of classes."""
    widths = Counter(len(record["label_counts"]) for record in records if "label_counts" in record)
    if len(widths) < 2:
        return records
    [(width, _)] = widths.most_common(1)
    log.warning("ignoring label_counts that do not have %d classes, as most do", width)
    return [
        record if len(record.get("label_counts", ())) == width else {**record, "label_counts": None}
        for record in records
    ]
