"""A log of past rounds from a file, under the headings and words that other programs write."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cohortd import Candidates
from cohortd.columns import CANDIDATE_COLUMNS, RESULT_COLUMNS, Array, Outcome, label_text, unknown_name
from cohortd.errors import InvalidRequest
from cohortd.tables.headings import heading
from cohortd_server.cli.remote import cells, output
from cohortd_server.cli.remote.files import ClientFile
from cohortd_server.selection.columns import ClientColumns
from cohortd_server.selection.rounds.round import DROPPED, PENDING
from cohortd_server.selection.shadow.history import History
from cohortd_server.simulation.replay.log import Log

_MOST_GROUPS = 50
_DURATION = "duration_seconds"
_UNITS = {"s|secs?|seconds": 1, "ms|millis|milliseconds": 1e-3, "mins?|minutes": 60, "h|hours": 3600}
_UNIT = "|".join(_UNITS)
_HEADINGS = {  # the surest first
    "round": ["round", "(server|job|fl|global|training|comm)round|round(id|number|num|no|nr|idx|index)|rnd"],
    _DURATION: [
        f"duration({_UNIT})?",
        f"seconds|secs|(elapsed(time)?|(client|total|fit|train|training)(time|duration|(?=sec)))({_UNIT})?",
        f"(time|latency)({_UNIT})",
    ],
    "outcome": ["outcome", "status|state|result|ok|success(ful)?|succeeded|completed"],
}
_OUTCOMES = {
    word: int(outcome)
    for outcome, words in {
        Outcome.COMPLETED: "completed complete ok success succeeded successful done finished true yes 1",
        Outcome.FAILED: "failed failure fail error crashed crash false no 0",
        Outcome.TIMED_OUT: "timedout timeout late straggler",
        Outcome.CANCELLED: "cancelled canceled aborted cutoff",
        Outcome.CONFLICT: "conflict busy",
        DROPPED: "dropped dropout droppedout disconnected",
        PENDING: "pending",
    }.items()
    for word in words.split()
}


def read_log(data: bytes, by: Collection[str] = (), **options: Any) -> Log:
    """Groups are the columns in `by`, or else those with a few values that stay with their clients."""
    return _LogFile(data, **options).log([heading(name) for name in by])


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def _outcome(cell: Any) -> int:
    if (word := _letters(cells.word(cell) or "completed")) not in _OUTCOMES:
        raise InvalidRequest("write completed, failed, dropped, timed_out or cancelled")
    return _OUTCOMES[word]


def _round(cell: Any) -> str:
    if not (text := cells.word(cell)):
        raise InvalidRequest("give every row its round")
    return text


def _numbered(values: list[str]) -> tuple[list[str], Array]:
    """The distinct values as they first come, and where each value stands among them."""
    numbers = {value: at for at, value in enumerate(dict.fromkeys(values))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, values), np.intp, len(values))


class _LogFile(ClientFile):
    def __init__(self, data: bytes, **options: Any) -> None:
        self._chosen = {name: options.pop(f"{name.partition('_')[0]}_column", "") for name in _HEADINGS}
        self._seconds_each = 1.0
        known = {name: it for name, it in CANDIDATE_COLUMNS.items() if name != "available"}
        super().__init__(data, known | {_DURATION: RESULT_COLUMNS[_DURATION]}, **options)

    def _named(self, columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
        for name, option in zip(_HEADINGS, ("round", "duration", "outcome"), strict=True):
            found = self._headings_for(name, columns)
            if len(found) > 1 or not (found or (name == "outcome" and not self._chosen[name])):
                problem = "two columns could be" if found else "no column is"
                among = found or list(columns)
                raise InvalidRequest(
                    f"{problem} the {option}: name one of {among!s:.300} with --{option}-column"
                )
            if found and name == _DURATION:
                units = (
                    it
                    for unit, it in _UNITS.items()
                    if re.search(rf"(_|\W|duration|time)({unit})\W?$", found[0])
                )
                self._seconds_each = next(units, 1)
            if found:
                columns[name] = columns.pop(found[0])
        if "outcome" not in columns and (
            found := [it for it in columns if it in ("failed", "error", "dropped")]
        ):
            raise InvalidRequest(f"{found[0]!r} may hold failures: give them in a column named outcome")
        return super()._named(columns)

    def _headings_for(self, name: str, headings: Collection[str]) -> list[str]:
        patterns = (
            [re.escape(_letters(heading(self._chosen[name])))] if self._chosen[name] else _HEADINGS[name]
        )
        matches = ([it for it in headings if re.fullmatch(each, _letters(it))] for each in patterns)
        return next(filter(None, matches), [])

    def _likeness(self, headings: Iterable[str]) -> tuple[bool, int]:
        names = list(headings)
        has_id, built_in = super()._likeness(names)
        return has_id, built_in + sum(bool(self._headings_for(name, names)) for name in _HEADINGS)

    def log(self, by: list[str]) -> Log:
        ids, client = _numbered(self.ids())
        if not ids:
            raise InvalidRequest("the log has no rows")
        history = History(self._rounds(), client, self._outcomes(), self._seconds())
        order = self._each_once(history)
        kept, first, client = np.unique(client[order], return_index=True, return_inverse=True)
        first, losses = order[first], self._optional("loss")
        wanted = by or [name for name in sorted(self._cells) if self._is_grouping(name, order, first[client])]
        for name in set(wanted) - self._cells.keys():
            raise unknown_name("column", name, self._cells)

        rows = first.tolist()
        self._cells = {name: [column[at] for at in rows] for name, column in self._cells.items()}
        self._lines = [self._lines[at] for at in rows]
        groups = {name: np.array([label_text(it).strip() for it in self._cells[name]]) for name in wanted}
        return Log(
            replace(history.take(order), client=client),
            self._clients(len(kept)),
            groups,
            None if losses is None else np.array(losses, float)[order],
        )

    def _rounds(self) -> Array:
        """In the order of their numbers, or if they have other names as they come."""
        names, rounds = _numbered(self._parse("round", _round))
        try:
            numbers = [cells.number(name, self._mark or ".") for name in names]
        except InvalidRequest:
            return rounds
        ranked: Array = np.unique(numbers, return_inverse=True)[1][rounds]
        return ranked

    def _outcomes(self) -> Array:
        if "outcome" not in self._cells:
            output.warn(["the log has no column outcome, so every row counts as completed"])
            return np.full(len(self._lines), Outcome.COMPLETED.value)
        return np.array(self._parse("outcome", _outcome))

    def _seconds(self) -> Array:
        seconds: Array = np.array(self._numbers(_DURATION, seconds=True), float) * self._seconds_each
        if len(wrong := np.flatnonzero((seconds < 0) | (seconds > RESULT_COLUMNS[_DURATION].high))):
            cell = self._cells[_DURATION][wrong[0]]
            raise InvalidRequest(
                f"{self._place(wrong[0])}: the duration is {cell!r:.80}: give the seconds taken"
            )
        return seconds

    def _each_once(self, history: History) -> Array:
        """The rows with an outcome, by round and client. Of a client's rows in one round, the last stands."""
        told = np.flatnonzero(history.outcome != PENDING)[::-1]
        if not len(told):
            raise InvalidRequest("every row of the log is pending")
        order: Array = told[np.unique((history.round << 32 | history.client)[told], return_index=True)[1]]
        if len(repeats := np.sort(told[~np.isin(told, order, kind="table")])):
            message = f"{len(repeats)} row(s), such as {self._place(repeats[0])}, share a round and an id"
            if len(repeats) > max(len(told) / 10, 1):
                raise InvalidRequest(f"{message}: give the log of one run of one job")
            output.warn([f"{message}; the later row stands"])
        return order

    def _is_grouping(self, name: str, rows: Array, first_rows: Array) -> bool:
        built_in = self._known.get(name)
        if name in (self._id, *_HEADINGS, *self._classes) or (
            built_in and built_in.kind in ("number", "matrix")
        ):
            return False
        try:
            if not 1 < len(set(self._cells[name])) <= _MOST_GROUPS:
                return False
        except TypeError:  # JSON's lists and objects
            return False
        codes, again = _numbered(self._cells[name])[1], rows != first_rows
        return bool((codes[rows] == codes[first_rows])[again].sum() >= 0.9 * again.sum())

    def _optional(self, name: str) -> Any:
        """A column that cannot be read is left out: the log was not written for cohortd."""
        try:
            return self._values(name) if name in self._cells else None
        except InvalidRequest as error:
            output.warn([f"column not used: {error}"])
            return None

    def _clients(self, size: int) -> ClientColumns:
        clients = ClientColumns.checked(np.arange(size, dtype=np.uint64), {}, {})
        given = {name: self._optional(name) for name in self._known if name not in (_DURATION, "loss")}
        if self._classes:
            given["label_counts"] = np.column_stack(list(map(self._numbers, self._classes)))
        for name, values in given.items():
            try:
                packed = Candidates(clients.ids.keys, **{} if values is None else {name: values})
                one = ClientColumns.checked(packed.packed_ids, packed.columns, CANDIDATE_COLUMNS)
            except InvalidRequest as error:
                output.warn([f"column not used: {error}"])
            else:
                clients.columns, clients.labels = clients.columns | one.columns, clients.labels | one.labels
        return clients
