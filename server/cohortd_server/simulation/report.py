"""What a simulation reports, as plain data. `report_files` writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Numbers = Sequence[float] | NDArray[Any]


@dataclass(frozen=True)
class Series:
    """A line, or a set of bars. `low` and `high` draw a band, or error bars."""

    label: str
    x: Numbers | Sequence[str]
    y: Numbers
    low: Numbers | None = None
    high: Numbers | None = None


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    kind: Literal["line", "bar"] = "line"
    """Bars are grouped by `x`, which all series share."""
    log_y: bool = False
    y_range: tuple[float | None, float | None] = (None, None)
    levels: Mapping[str, float] = field(default_factory=dict)
    """Labelled horizontal lines."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | float]]

    def text_rows(self) -> list[tuple[str, ...]]:
        return list(zip(*map(_texts, zip(*self.rows, strict=True)), strict=True))


def _texts(column: Sequence[str | float]) -> list[str]:
    """Numbers share their decimal places, so that they line up."""
    largest = max((abs(cell) for cell in column if not isinstance(cell, str)), default=0)
    places = 3 if largest < 1 else 2
    return [cell if isinstance(cell, str) else f"{cell:,.{places}f}" for cell in column]


@dataclass(frozen=True)
class Section:
    """Its plots are the panels of one figure, in which a label keeps its colour."""

    name: str
    """Names the figure's PNG file."""
    title: str
    text: str = ""
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    conclusions: Sequence[str] = ()
    """What the results come to, in plain words. The report opens with these paragraphs."""


@dataclass(frozen=True)
class Report:
    title: str
    settings: Mapping[str, Any]
    sections: Sequence[Section]
    data: Any = None
    """Raw results, for the JSON only: anything that msgspec encodes, arrays and paths."""

    @property
    def conclusions(self) -> list[str]:
        return [text for section in self.sections for text in section.conclusions]


def mean_series(label: str, x: Numbers | Sequence[str], runs: Sequence[Numbers] | Numbers) -> Series:
    """The mean of several runs, banded by the least and the greatest."""
    values = np.asarray(runs, np.float64)
    return Series(label, x, values.mean(0), values.min(0), values.max(0))
