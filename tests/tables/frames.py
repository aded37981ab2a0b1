"""The same values in each form that pandas, polars and Arrow can hold them in."""

import datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa


def _arrow_types(kind):
    codes = pa.dictionary(pa.int8(), pa.string())
    return {
        "text": [pa.string(), pa.large_string(), pa.string_view(), codes],
        "integer": [pa.int64(), pa.uint32(), pa.float64(), pa.decimal128(24, 2), pa.decimal128(38, 0)],
        "number": [pa.float64(), pa.float32(), pa.float16(), pa.decimal128(24, 4)],
        "flag": [pa.bool_(), pa.int8(), pa.float32()],
        "seconds": [pa.float64(), *map(pa.duration, ("ms", "us", "ns"))],
        "counts": [pa.list_(pa.int64()), pa.large_list(pa.float64()), pa.list_(pa.int32(), 3)],
    }[kind]


def _arrow(values, arrow_type):
    if pa.types.is_duration(arrow_type):
        return pa.array([None if it is None else datetime.timedelta(seconds=it) for it in values], arrow_type)
    if pa.types.is_decimal(arrow_type):
        return pa.array([None if it is None else Decimal(it) for it in values], arrow_type)
    if pa.types.is_floating(arrow_type) or pa.types.is_integer(arrow_type):
        return pa.array([None if it is None else it + 0 for it in values]).cast(arrow_type)
    return pa.array(values, arrow_type)


def arrow_forms(kind, values):
    """Whole, cut from a longer array, and in chunks."""
    for arrow_type in _arrow_types(kind):
        half = len(values) // 2
        yield _arrow(values, arrow_type)
        yield _arrow(values[::-1] + values, arrow_type)[len(values) :]
        yield pa.chunked_array([_arrow(part, arrow_type) for part in (values[:half], [], values[half:])])
    if kind in ("integer", "flag"):
        yield _arrow(values, _arrow_types(kind)[0]).dictionary_encode()


def polars_forms(kind, values):
    for arrow_type in _arrow_types(kind):
        series = pl.Series(_arrow(values, arrow_type))
        yield series
        yield pl.concat([series, series], rechunk=False)[len(values) :]
        yield pl.concat([series[:1], series[1:]], rechunk=False)
    if kind == "text":
        yield pl.Series(values, dtype=pl.Enum(["unused", *sorted(set(values) - {None, "unused"})]))
    if kind == "integer":
        yield pl.Series(values, dtype=pl.Int128)


def pandas_forms(kind, values):
    for arrow_type in _arrow_types(kind):
        array = _arrow(values, arrow_type)
        if arrow_type != pa.string_view():  # which pandas cannot hold
            yield pd.Series(pd.arrays.ArrowExtensionArray(array))
        yield array.to_pandas()
    for null in (None, pd.NA, float("nan")):
        yield pd.Series([null if it is None else it for it in values], dtype=object)
    if kind != "counts":
        yield pd.Series(pd.array(values))
        yield pd.Series(values, dtype="category")
    if kind == "text":
        yield pd.Series(values, dtype="string[python]")
        yield pd.Series(pd.Categorical(values, pd.Index(["unused", *set(values) - {None, "unused"}], object)))


FORMS = {"pandas": pandas_forms, "polars": polars_forms, "arrow": arrow_forms}
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
