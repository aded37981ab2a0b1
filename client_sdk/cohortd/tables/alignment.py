"""Columns are matched to ids by position. A pandas index that says otherwise is refused, not ignored."""

from collections.abc import Mapping
from typing import Any

from cohortd.arrays import series_library
from cohortd.errors import InvalidRequest


def _index(column: Any) -> Any:
    return getattr(column, "index", None) if series_library(column) == "pandas" else None


def _holds_ids(index: Any) -> bool:
    return index is not None and str(index.name).lower() == "id"


def check(ids: Any, columns: Mapping[str, Any]) -> None:
    if _holds_ids(_index(ids)) and str(ids.name).lower() != "id" and not _equal(ids.index, ids):
        raise InvalidRequest(
            f"the Series {ids.name!r} is indexed by id, so its values are not ids: "
            "give its .index, or .reset_index() to send the values too"
        )
    own = _index(ids)
    if own is not None and own.dtype.kind in "OU" and "id" in own[:100].tolist():
        raise InvalidRequest("the Series is one row of a frame: give a frame, such as frame.iloc[[0]]")
    for name, column in columns.items():
        if (index := _index(column)) is None or len(index) != len(ids) or index is ids or not len(ids):
            continue
        if own is not None and index.equals(own):
            continue
        by_id = _holds_ids(index) or (isinstance(index[0], str) and next(iter(_listed(ids))) in index)
        if by_id and not _equal(index, ids):
            fix = f"{name}.loc[ids]"
        elif not by_id and own is not None and index.isin(own).all():
            fix = f"{name}.loc[ids.index]"
        else:
            continue
        raise InvalidRequest(
            f"{name} is a Series whose index is not in the order of the ids: "
            f"give {fix} to match them by the index, or {name}.to_numpy() by position"
        )


def _listed(ids: Any) -> list[Any]:
    return list(ids.to_pylist() if hasattr(type(ids), "to_pylist") else ids)


def _equal(index: Any, ids: Any) -> bool:
    import pandas as pd

    other = pd.Index(ids if series_library(ids) == "pandas" else _listed(ids))
    return bool(index.equals(other) or index.astype(str).equals(other.astype(str)))
