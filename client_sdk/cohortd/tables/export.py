"""Columns as a pandas, polars or Arrow table, with nulls and proper types."""

from typing import Any

import numpy as np

from cohortd.columns import label_text
from cohortd.tables import libraries

Table = dict[str, tuple[Any, Any]]
"""Each column's type, as a dataclass's field has it, and its values. None and NaN are null."""


def to_frame(table: Table, library: str) -> Any:
    libraries.needed(library, f"{library} is not installed: `pip install {library}`")
    nw, columns = libraries.narwhals(), {}
    for name, (kind, values) in table.items():
        if kind == dict[str, int]:
            for key in sorted(set().union(*values)):
                columns[f"{name}_{key}"] = _series(name, int, [it.get(key, 0) for it in values], library)
        else:
            columns[name] = _series(name, kind, values, library)
    natives = {name: series.to_native() for name, series in columns.items()}
    return nw.from_dict(natives, backend=library).to_native()


def _series(name: str, kind: Any, values: Any, library: str) -> Any:
    nw = libraries.narwhals()
    if kind == int | str:
        return _ids(name, values, library)
    if kind is str:
        return nw.new_series(name, values, nw.String, backend=library)
    if kind in (bool, int):
        return nw.new_series(name, np.asarray(values, kind), backend=library)
    floats = np.asarray(values, float)
    if name.endswith("_at"):
        times = np.where(np.isnan(floats), np.iinfo(np.int64).min, (floats * 1e6).round())  # the least is NaT
        naive = nw.new_series(name, times.astype(np.int64).view("M8[us]"), backend=library)
        return naive.dt.replace_time_zone("UTC")
    series = nw.new_series(name, floats, backend=library)
    if library == "pandas":  # where NaN is a float's null, and only `Int64` has one for integers
        native = series.to_native()
        return nw.from_native(native.astype("Int64") if kind == int | None else native, series_only=True)
    return series.fill_nan(None).cast(nw.Int64 if kind == int | None else nw.Float64)


def _ids(name: str, ids: Any, library: str) -> Any:
    """Integers if all are, and signed if they fit, so that they join with the caller's own column."""
    kinds = {int} if isinstance(ids, np.ndarray) else set(map(type, ids))
    if not kinds or any(issubclass(kind, str) for kind in kinds):
        return _series(name, str, ids if kinds == {str} else list(map(label_text, ids)), library)
    numbers = np.asarray(ids, np.uint64)
    numbers = numbers.astype(np.int64 if numbers.max(initial=0) < 2**63 else np.uint64)
    return libraries.narwhals().new_series(name, numbers, backend=library)
