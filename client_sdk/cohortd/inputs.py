"""What a coordinator sends: candidates and results."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeVar, cast

import numpy as np

from cohortd.arrays import PLAIN_TYPES, Joined, is_frame, series_library
from cohortd.columns import (
    ATTRIBUTE,
    CANDIDATE_COLUMNS,
    RESULT_COLUMNS,
    Array,
    ClientId,
    Column,
    Names,
    as_sequence,
    pack_columns,
    pack_names,
    pack_texts,
)
from cohortd.errors import InvalidRequest

C = TypeVar("C", "Candidates", "Results")


class DataFrame(Protocol):
    """A pandas or polars DataFrame, a polars LazyFrame or an Arrow table, with a column `id`."""

    @property
    def columns(self) -> Any: ...


class _Columns:
    _known: ClassVar[Mapping[str, Column]]
    packed_ids: Names
    warnings: Sequence[str] = ()
    """Of the columns of a data frame that were left out. The call's answer repeats them."""

    def __init__(self, ids: Iterable[ClientId], **columns: Any) -> None:
        listed = as_sequence("ids", ids) if type(ids) in PLAIN_TYPES else self._read_ids(ids)
        if isinstance(listed, Joined):
            self.all_texts, self._size, self.packed_ids = True, len(listed), listed.data
        else:
            self._keep_ids(listed)
        self.columns = self._packed(ids, columns, self._known)
        self.attributes: dict[str, Names] = {}

    def _read_ids(self, ids: Any) -> Sequence[Any] | Array | Joined:
        if is_frame(ids):
            raise InvalidRequest(f"ids is a data frame: use {type(self).__name__}.from_frame, or its ids")
        if not series_library(ids):
            return as_sequence("ids", ids)
        from cohortd.tables.series import read_ids

        return read_ids(ids)

    def _packed(self, ids: Any, columns: Mapping[str, Any], known: Mapping[str, Column]) -> dict[str, Names]:
        given = ids, *columns.values()
        if not PLAIN_TYPES.issuperset(map(type, given)) and "pandas" in map(series_library, given):
            from cohortd.tables import alignment

            alignment.check(ids if series_library(ids) else self.ids, columns)
        return pack_columns(columns, known, self._size) if columns else {}

    def _keep_ids(self, listed: Sequence[Any] | Array) -> None:
        texts = pack_texts("ids", listed)
        self.all_texts, self._size = texts is not None, len(listed)
        self.packed_ids = pack_names("ids", listed) if texts is None else texts
        # Answers are positions among the ids, so these must not change if the caller's list or array does.
        if isinstance(self.packed_ids, np.ndarray):
            shared = isinstance(listed, np.ndarray)
            self.ids = self.packed_ids = self.packed_ids.copy() if shared else self.packed_ids
        elif texts is None:
            self.ids = listed.tolist() if isinstance(listed, np.ndarray) else list(listed)

    @cached_property
    def ids(self) -> Sequence[ClientId] | Array:
        """Texts are read back when asked for: a copy of their list costs half as much as packing it."""
        return bytes(self.packed_ids).decode().split("\0")[:-1]

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]]) -> Self:
        """Build from one mapping a client, each with an `id`. A missing key is an unknown value."""
        rows = list(records)
        for at, row in enumerate(rows):
            if "id" not in row:
                raise InvalidRequest(f"record {at} has the keys {list(row)}: add 'id'")
        names = {name for row in rows for name in row} - {"id"}
        blanks = {"outcome": "completed"}
        columns: dict[str, Any] = {
            name: [row.get(name, blanks.get(name)) for row in rows] for name in sorted(names)
        }
        if own := [row or {} for row in columns.get("attributes", ())]:
            columns["attributes"] = {
                name: [row.get(name) for row in own] for name in sorted(set().union(*own))
            }
        return cls([row["id"] for row in rows], **columns)

    @classmethod
    def _from_frame(cls, native: DataFrame, attributes: Collection[str] | None, advice: str = "") -> Self:
        from cohortd.tables.frames import Frame

        frame = Frame(native, cls._known)
        (own, unused), built = frame.attributes(attributes), cls(frame.ids())
        built.columns = pack_columns(frame.built_in(), cls._known, len(built))
        built.attributes = pack_columns(own, dict.fromkeys(own, ATTRIBUTE), len(built))
        if unused:
            built.warnings = [f"columns not used: {unused!s:.300}{advice}"]
        return built

    def ids_at(self, positions: Sequence[int] | Array) -> list[ClientId]:
        """The ids at these positions, in the type that each was given in."""
        if isinstance(self.ids, np.ndarray) and len(positions):
            return list(self.ids.take(positions).tolist())
        return [self.ids[at] for at in positions]

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} clients, columns={list(self.columns)})"


class Candidates(_Columns):
    """The clients that a round may use, with optional columns of one value a client.

    A column is a list, an array, a tensor, or a pandas, polars or Arrow column, in the order of the ids.
    None, NA, NaN and null mean unknown, and a single value stands for every id. Numbers travel as 32-bit
    floats. Seconds can be time spans in any unit; dates and epoch times are refused.

    - `available`, `charging`: true or false. An unavailable client is never selected.
    - `battery_level`, `cpu_usage`: 0 to 1.
    - `network`: "wifi", "ethernet", "cellular" (also "4g", "5g", "lte") or a `Network`. Else it is "other".
    - `num_samples`: the size of its data.
    - `label_counts`: a row with its number of samples in each class.
    - `latency_seconds`: how long it is expected to take in this round, at the usual work.
    - `transfer_seconds`: the part of that time that does not grow with work.
    - `loss`: of the current model on its data.
    - `region`: a name or a number.
    - `latitude`, `longitude`: degrees.
    - `channel_quality`: signal-to-noise ratio, not in dB.
    - `bandwidth_demand`: Hz.
    - `attributes`: columns of your own, such as {"os": [...]}, for constraints and summaries to refer to.
    """

    _known = CANDIDATE_COLUMNS

    def __init__(
        self, ids: Iterable[ClientId], *, attributes: Mapping[str, Any] | None = None, **columns: Any
    ) -> None:
        super().__init__(ids, **columns)
        if is_frame(attributes):
            raise InvalidRequest("attributes is a data frame: give a dict of columns, or use from_frame")
        if attributes:
            self.attributes = self._packed(ids, attributes, dict.fromkeys(attributes, ATTRIBUTE))

    @classmethod
    def from_frame(cls, frame: DataFrame, attributes: Collection[str] | None = None) -> Self:
        """Build from a data frame with a column `id`, or a pandas index of that name.

        The columns named in `attributes` are sent as your own: by default all that hold texts, numbers or
        booleans. A warning names the rest, and one that looks like a misspelt built-in column is refused.
        """
        return cls._from_frame(frame, [attributes] if isinstance(attributes, str) else attributes)


class Results(_Columns):
    """What became of a cohort's clients.

    The columns are all optional, and take the same forms as those of `Candidates`. NaN draws a warning, since
    it may mean that training diverged; None, NA and null do not.

    - `outcome`: "completed", the default, "failed", "timed_out", "conflict" or "cancelled".
    - `duration_seconds`: how long the client took.
    - `transfer_seconds`: the part of that time that does not grow with work.
    - `loss`: its training loss.
    - `num_samples`: how many samples it has.
    - `reward`: for bandit strategies. Higher is better, and about 0 to 1 suits their defaults.
    """

    _known = RESULT_COLUMNS

    @classmethod
    def from_frame(cls, frame: DataFrame) -> Self:
        """Build from a data frame with a column `id`, or a pandas index of that name.

        A warning names any other columns, and one that looks like a misspelt built-in column is refused.
        """
        return cls._from_frame(frame, ())


AnyCandidates = Candidates | DataFrame | Iterable[ClientId]
AnyResults = Results | DataFrame | Iterable[ClientId]


def as_candidates(candidates: AnyCandidates, attributes: Iterable[str] | None = None) -> Candidates:
    """Of a frame's own columns, only these `attributes` are sent, if they are given."""
    if attributes is None or not is_frame(candidates):
        return _as(Candidates, candidates)
    advice = ". No constraint names them; to send them anyway, give Candidates.from_frame(frame)"
    return Candidates._from_frame(cast(DataFrame, candidates), set(attributes), advice)


def as_results(results: AnyResults) -> Results:
    return _as(Results, results)


def as_ids(clients: AnyCandidates) -> Candidates:
    """For a call that reads only the ids."""
    if is_frame(clients):
        from cohortd.tables.frames import Frame

        clients = Frame(clients, {}).ids()
    return _as(Candidates, clients)


def _as(kind: type[C], given: Any) -> C:
    if isinstance(given, kind):
        return given
    if is_frame(given):
        return kind.from_frame(given)
    if isinstance(given, Mapping):  # its values would be dropped, and a failure would count as a success
        raise InvalidRequest(
            f"{kind.__name__.lower()} is a {type(given).__name__}: give a list of ids, "
            f"or {kind.__name__}(ids, column=values)"
        )
    if series_library(given) and getattr(given, "name", None) in kind._known:
        raise InvalidRequest(f"the column {given.name} is given in place of ids: give the whole frame")
    return kind(given)
