"""What a coordinator sends: candidates, results, and the options that narrow a selection."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from cohortd.columns import (
    CANDIDATE_COLUMNS,
    RESULT_COLUMNS,
    Array,
    ClientId,
    Column,
    Network,
    as_sequence,
    pack_columns,
    pack_names,
)
from cohortd.errors import InvalidRequest


class _Columns:
    _known: ClassVar[Mapping[str, Column]]

    def __init__(self, ids: Iterable[ClientId], **columns: Any) -> None:
        self.ids = as_sequence("ids", ids)
        self.packed_ids = pack_names("ids", self.ids)
        self.columns = pack_columns(columns, self._known, len(self.ids))

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]]) -> Self:
        """Build from one mapping a client, each with an `id`. A missing key is an unknown value."""
        rows = list(records)
        for at, row in enumerate(rows):
            if "id" not in row:
                raise InvalidRequest(f"record {at} has the keys {list(row)}: add 'id'")
        names = {name for row in rows for name in row} - {"id"}
        blanks = {"outcome": "completed"}
        columns = {name: [row.get(name, blanks.get(name)) for row in rows] for name in sorted(names)}
        return cls([row["id"] for row in rows], **columns)

    def ids_at(self, positions: Sequence[int] | Array) -> list[ClientId]:
        """The ids at these positions, in the type that each was given in."""
        if isinstance(self.ids, np.ndarray) and len(positions):
            return list(self.ids.take(positions).tolist())
        return [self.ids[at] for at in positions]

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} clients, columns={list(self.columns)})"


class Candidates(_Columns):
    """The clients that a round may use, with optional columns of one value a client.

    Columns are lists or arrays, with None or NaN for unknown: `available`, `battery_level` (0 to 1),
    `charging`, `network` ("wifi", "ethernet", "cellular"), `cpu_usage` (0 to 1), `num_samples`,
    `latency_seconds` (expected for this round), `loss`, `label_counts` (clients x classes), `latitude`,
    `longitude`, `region`, `channel_quality` (signal-to-noise ratio, not in dB) and `bandwidth_demand` (Hz).
    """

    _known = CANDIDATE_COLUMNS


class Results(_Columns):
    """What became of a cohort's clients.

    Columns, all optional: `outcome` ("completed", the default, "failed", "timed_out", "conflict" or
    "cancelled"), `duration_seconds`, `loss`, `num_samples` and `reward` (higher is better).
    """

    _known = RESULT_COLUMNS


def as_candidates(candidates: Candidates | Iterable[ClientId] | Array) -> Candidates:
    return candidates if isinstance(candidates, Candidates) else Candidates(candidates)


def as_results(results: Results | Iterable[ClientId] | Array) -> Results:
    return results if isinstance(results, Results) else Results(results)


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Hard limits on who is eligible. A client whose value is unknown passes, unless `exclude_unknown`."""

    min_battery: float | None = None
    require_charging: bool = False
    networks: Collection[str | Network] = ()
    max_cpu_usage: float | None = None
    min_samples: float | None = None
    max_latency_seconds: float | None = None
    max_conflict_risk: float | None = None
    exclude_unknown: bool = False


@dataclass(frozen=True)
class Bandwidth:
    """A radio budget, given to the chosen clients best channel first.

    A client needs its `bandwidth_demand`, or else what uploads `model_bits` within `deadline_seconds` at
    the Shannon rate of its `channel_quality`.
    """

    total_hz: float
    model_bits: float | None = None
    deadline_seconds: float | None = None
