"""One column of pandas, polars or Arrow, read from its buffers.

Each library is used directly: narwhals cannot join texts, and numbers distinct values 2 to 14 times slower.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from cohortd.arrays import Array, Coded, Joined, Values, series_library, to_floats
from cohortd.columns import label_text
from cohortd.errors import InvalidRequest


def read(column: Any, *, names: bool) -> Values:
    """Texts come `Joined` if they are `names`, which are ids or labels, and otherwise `Coded`."""
    readers = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}
    return readers[str(series_library(column))](column, names) if len(column) else []


def read_ids(column: Any) -> Sequence[Any] | Array | Joined:
    """A data frame's integers turn into floats beside a null, so there whole floats are integers again."""
    ids = read(column, names=True)
    ids = ids.decoded() if isinstance(ids, Coded) else ids
    if isinstance(ids, np.ndarray) and ids.dtype == object and isinstance(ids[0], float | Decimal):
        ids = [int(it) if _is_whole(it) else it for it in ids]
    null = ids.first_null if isinstance(ids, Joined) else None
    if isinstance(ids, np.ndarray) and ids.dtype.kind in "biuf":
        nulls = getattr(ids, "mask", False) | np.isnan(np.asarray(ids))
        null = int(nulls.argmax()) if nulls.any() else None
    if null is not None:
        raise InvalidRequest(f"ids[{null}] is null: give every row an id, or drop those that have none")
    if isinstance(ids, np.ndarray) and ids.dtype.kind == "b":
        raise InvalidRequest("ids are booleans: give strings or integers")
    if isinstance(ids, np.ndarray) and ids.dtype.kind == "f":
        odd = (ids != np.floor(ids)) | (ids < 0) | (ids >= 2.0 ** (np.finfo(ids.dtype).nmant + 1))
        if odd.any():
            raise InvalidRequest(
                f"ids[{odd.argmax()}] is the float {ids[odd.argmax()]}, and so no id or a rounded one: "
                "read the ids as integers or strings from the start"
            )
        return ids.astype(np.uint64)
    return ids


def _is_whole(value: object) -> bool:
    exact = isinstance(value, Decimal) or (isinstance(value, float) and value < 2**53)
    return exact and label_text(value).isdecimal()


def _from_pandas(column: Any, names: bool) -> Values:
    pd = sys.modules["pandas"]
    if isinstance(column, pd.MultiIndex):
        return list(column)
    array = getattr(column, "array", column)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _from_arrow(array.__arrow_array__(), names)
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return _masked(array.to_numpy(array.dtype.numpy_dtype, na_value=0), array.isna())
    if not isinstance(array, pd.Categorical):
        return np.asarray(array)
    categories, codes = array.categories.array, array.codes
    if names and isinstance(categories, pd.arrays.ArrowExtensionArray):
        return _from_pandas(categories.take(codes, allow_fill=True), names)
    if len(categories) and categories.dtype.kind in "biuf":
        return _masked(np.asarray(categories).take(codes), codes < 0)
    return Coded(list(categories), codes)


def _from_polars(column: Any, names: bool) -> Values:
    pl, dtype = sys.modules["polars"], column.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        if names:
            texts = column.cast(pl.String)
            joined = (texts.fill_null("") if texts.null_count() else texts).str.join("\0")
            null = column.is_null().arg_max() if column.null_count() else None
            return Joined.of(joined.cast(pl.Binary).item(), len(column), null) or column.to_list()
        if dtype != pl.Enum:
            column = column.cast(pl.Enum(column.unique().drop_nulls().cast(pl.String)))
        codes = column.to_physical()
        codes = (codes.cast(pl.Int32).fill_null(-1) if codes.null_count() else codes).to_numpy()
        return Coded(column.dtype.categories.to_list(), codes)
    if dtype in (pl.List, pl.Array) and not names:
        rows = (column.arr.to_list() if dtype == pl.Array else column).drop_nulls()
        lengths, nulls = rows.list.len().to_numpy(), column.is_null().to_numpy()
        return _matrix(read(rows.explode(), names=False), lengths, nulls)
    if dtype.is_decimal() or str(dtype).endswith("Int128"):
        column = column.cast(pl.String) if names else column  # by way of text, 3.70 is exactly 3.7
        whole = names and column.cast(pl.UInt64, strict=False).null_count() == column.null_count()
        column = column.cast(pl.UInt64 if whole else pl.Float64)
    if column.null_count() and (column.dtype.is_numeric() or dtype == pl.Boolean):
        return _masked(column.fill_null(strategy="zero").to_numpy(), column.is_null().to_numpy())
    values: Values = column.to_list() if dtype.is_nested() or dtype == pl.Null else column.to_numpy()
    return values


def _from_arrow(column: Any, names: bool) -> Values:
    import pyarrow as pa
    import pyarrow.compute as pc

    def numpy(array: Any) -> Array:
        return np.asarray(array.to_numpy(zero_copy_only=False))

    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    texts, encoded = (pa.string(), pa.large_string(), pa.string_view()), pa.types.is_dictionary(column.type)
    if (kind := column.type.value_type if encoded else column.type) in texts:
        kind = pa.large_string()
    if encoded and (names or kind not in texts or isinstance(column, pa.ChunkedArray)):
        column, encoded = column.cast(pa.dictionary(pa.int64(), kind)), False
    if not encoded and column.type != kind:
        column = column.cast(kind)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()

    if kind in texts and names:
        null = int(numpy(column.is_null()).argmax()) if column.null_count else None
        row = pa.LargeListArray.from_arrays(
            [0, len(column)], column if null is None else column.fill_null("")
        )
        joined = pc.binary_join(row, pa.scalar("\0", kind))[0].as_buffer()
        return Joined.of(joined, len(column), null) or column.to_pylist()
    if kind in texts:
        column = column.dictionary_encode()
        return Coded(column.dictionary.to_pylist(), numpy(column.indices.cast(pa.int32()).fill_null(-1)))
    if hasattr(column, "value_lengths") and not (names or pa.types.is_map(kind)):
        lengths = numpy(pc.list_value_length(column).drop_null())
        return _matrix(read(column.flatten(), names=False), lengths, numpy(column.is_null()))
    if pa.types.is_decimal(kind):
        column = column.cast(pa.string()) if names else column  # by way of text, 3.70 is exactly 3.7
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.uint64()) if names else column
        column = column if column.type == pa.uint64() else column.cast(pa.float64())
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        if not column.null_count:
            return numpy(column)
        return _masked(numpy(column.fill_null(pa.scalar(0).cast(kind))), numpy(column.is_null()))
    values: Values = numpy(column) if pa.types.is_temporal(kind) else column.to_pylist()
    return values


def _masked(values: Array, nulls: Array) -> Array:
    return np.ma.MaskedArray(values, nulls) if nulls.any() else values


def _matrix(flat: Values, lengths: Array, nulls: Array) -> Array:
    """From the values, end to end, and the lengths of the rows that are not null."""
    width = int(lengths[0]) if len(lengths) else 1
    if (lengths != width).any():
        first, odd = np.flatnonzero(~nulls)[[0, at := (lengths != width).argmax()]]
        raise ValueError(f"row {first} has {width} values and row {odd} has {lengths[at]}")
    if isinstance(flat, Coded | Joined):
        raise ValueError("its rows hold texts")
    rows = to_floats(flat if width else []).reshape(len(lengths), width)
    if not nulls.any():
        return rows
    matrix = np.full((len(nulls), width), np.nan, "<f4")
    matrix[~nulls] = rows
    return matrix
