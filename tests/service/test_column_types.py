"""Columns as other libraries hold them reach the service with the values that they stand for."""

import datetime
import subprocess
import sys
import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from cohortd import Candidates, InvalidRequest, Results

IDS = ["a", "b", "c"]
SPANS = [datetime.timedelta(seconds=12), None, datetime.timedelta(days=1, milliseconds=500)]
UNITS = ["ms", "us", "ns"]
NOW = datetime.datetime(2026, 3, 1, tzinfo=datetime.UTC)


def packed(name, values):
    if name == "site":
        return Candidates(IDS, attributes={name: values}).attributes[name]
    return (Results if name == "duration_seconds" else Candidates)(IDS, **{name: values}).columns[name]


def tensor(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, requires_grad=True) * 1


@pytest.mark.parametrize("name", ["duration_seconds", "latency_seconds"])
@pytest.mark.parametrize(
    "values",
    [
        SPANS,
        np.array(SPANS, object),
        *(np.array(SPANS, f"m8[{unit}]") for unit in UNITS),
        *(list(np.array(SPANS, f"m8[{unit}]")) for unit in UNITS),
        *(pd.Series(SPANS, dtype=f"timedelta64[{unit}]") for unit in UNITS),
        *(pl.Series(SPANS, dtype=pl.Duration(unit)) for unit in UNITS),
        *(pa.array(SPANS, pa.duration(unit)) for unit in UNITS),
        pd.Series(SPANS, dtype="duration[ms][pyarrow]"),
        pd.Series(SPANS).astype("category"),
        pd.to_timedelta(SPANS),
        list(pd.Series(SPANS)),
        pa.chunked_array([SPANS[:1], SPANS[1:]]),
        list(pa.array(SPANS)),
        np.ma.array([12_000, 1, 86_400_500], "m8[ms]", mask=[0, 1, 0]),
        [12, None, np.timedelta64(86_400_500, "ms")],
        [12.0, np.nan, np.timedelta64(86_400_500_000_000, "ns")],
        [np.float32(12), pd.NA, SPANS[2]],
    ],
)
def test_time_spans_become_seconds(name, values):
    np.testing.assert_equal(packed(name, values), [12, np.nan, 86_400.5])


@pytest.mark.parametrize(
    "span",
    [
        datetime.timedelta(minutes=2),
        np.timedelta64(2, "m"),
        np.array(120 * 10**9, "m8[ns]"),
        pd.Timedelta("2min"),
        pa.scalar(120, pa.duration("s")),
    ],
)
def test_one_time_span_stands_for_every_client(span):
    assert packed("duration_seconds", span).tolist() == [120] * 3


@pytest.mark.parametrize(
    "values",
    [
        NOW,
        [NOW.date()] * 3,
        [1.0, None, np.datetime64("2026")],
        np.array(["2026-03-01"] * 3, "M8[ns]"),
        pd.Series([NOW] * 3),
        pl.Series([NOW] * 3),
        pl.Series([datetime.time(0, 10)] * 3),
        pa.array([NOW.date()] * 3),
    ],
)
def test_a_date_is_not_a_duration(values):
    with pytest.raises(InvalidRequest, match=r"duration_seconds.*not a duration"):
        packed("duration_seconds", values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("loss", SPANS),
        ("loss", pd.Series(SPANS)),
        ("num_samples", list(np.array(SPANS, "m8[ns]"))),
        ("latency_seconds", np.array([1, 2, 3], "m8[M]")),
    ],
)
def test_a_time_span_that_gives_no_number_is_refused(name, values):
    with pytest.raises(InvalidRequest, match=name):
        packed(name, values)


@pytest.mark.parametrize("scale", [1, 1e3, 1e9])
def test_epoch_times_are_refused_and_the_round_stays_open(new_job, scale):
    job, epoch = new_job(), time.time() * scale
    with pytest.raises(InvalidRequest, match="epoch time"):
        job.select(Candidates(IDS, latency_seconds=epoch), 3)
    cohort = job.select(IDS, 3)
    with pytest.raises(InvalidRequest, match="epoch time"):
        job.report(cohort, Results(IDS, duration_seconds=epoch))
    receipt = job.report(cohort, Results(IDS, duration_seconds=[SPANS[0], 5, epoch]))
    assert receipt.accepted == 3
    assert "duration_seconds[2]" in receipt.warnings[0]  # one device's nonsense does not stop the others
    assert [found.mean_duration_seconds for found in job.stats(IDS)] == [12, 5, None]


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("charging", [True, None, False]),
        ("num_samples", [7, None, 9]),
        ("loss", [0.5, None, 2.0]),
        ("network", ["wifi", None, "4g"]),
        ("network", [1, None, 3]),
        ("region", ["eu", None, "us"]),
        ("site", [4, None, 5]),
        ("site", [True, None, False]),
    ],
)
@pytest.mark.parametrize(
    "column",
    [
        lambda plain: pd.Series(pd.array(plain)),
        lambda plain: list(pd.array(plain)),
        lambda plain: pd.Series(plain, dtype="category"),
        lambda plain: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(plain))),
        lambda plain: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(plain).dictionary_encode())),
        lambda plain: pl.Series(plain, dtype=pl.Categorical if isinstance(plain[0], str) else None),
        pa.array,
        lambda plain: list(pa.array(plain)),
        lambda plain: pa.chunked_array([pa.array(plain).dictionary_encode()]),
        lambda plain: np.ma.array([plain[0], plain[0], plain[2]], mask=[0, 1, 0]),
    ],
)
def test_nullable_and_categorical_columns_equal_plain_lists(name, plain, column):
    np.testing.assert_equal(packed(name, column(plain)), packed(name, plain))


@pytest.mark.filterwarnings("ignore:Converting a tensor")  # PyTorch's, for one that follows a float
@pytest.mark.parametrize("name", ["loss", "duration_seconds"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_tensors_are_read_alone_and_in_lists(name, dtype):
    losses = tensor([0.5, 2, 3], dtype)
    for values in (losses, losses.detach(), list(losses), [0.5, *losses[1:]], list(losses[:, None])):
        assert packed(name, values).tolist() == [0.5, 2, 3]
    assert packed(name, losses[0]).tolist() == [0.5] * 3
    np.testing.assert_equal(packed(name, [None, losses[1], Decimal(3)]), [np.nan, 2, 3])
    assert losses.requires_grad


def test_label_counts_from_other_libraries():
    rows = [[1, 2], None, [3, 4]]
    frame = pd.DataFrame([[1, 2], [None, None], [3, 4]], dtype="Int64")
    tensors = [tensor(rows[0]), pd.NA, tensor(rows[2], torch.bfloat16)]
    for values in (pd.Series(rows), pl.Series(rows), pa.array(rows), frame, tensors):
        np.testing.assert_equal(packed("label_counts", values), [[1, 2], [np.nan] * 2, [3, 4]])


def test_ids_and_labels_from_other_libraries():
    for ids in (pd.Series(IDS, dtype="category"), pl.Series(IDS), pa.chunked_array([IDS])):
        assert Candidates(ids).ids_at([0, 2]) == ["a", "c"]
    assert packed("site", list(tensor([1, 2, 2.5]))) == packed("site", [1, 2, 2.5])
    for ids in (pd.Series(["a", None], dtype="string"), np.array([1, 2], "M8[ns]")):
        with pytest.raises(InvalidRequest, match="ids"):
            Candidates(ids)


def test_the_sdk_imports_none_of_those_libraries():
    program = "import sys, cohortd; print(*{'pandas', 'polars', 'pyarrow', 'torch'} & sys.modules.keys())"
    assert not subprocess.check_output([sys.executable, "-c", program]).strip()


@pytest.mark.parametrize(
    "column", [list, pd.array, pl.Series, pa.array, lambda v: pd.Series(v, dtype="Float32")]
)
def test_a_result_that_is_left_out_is_not_taken_for_divergence(new_job, column):
    job = new_job()
    assert job.report(job.select(IDS, 3), Results(IDS, loss=column([1.5, None, 2.0]))).warnings == []
    assert (
        "loss[1] is NaN" in job.report(job.select(IDS, 3), Results(IDS, loss=[None, np.nan, 2])).warnings[0]
    )


def test_a_row_of_counts_with_a_gap_is_named_and_a_missing_row_is_not(new_job):
    job, ids = new_job(), ["a", "b", "c"]
    assert job.register(Candidates(ids, label_counts=[[1, 2], None, [3, 4]])) == []
    [warning] = job.register(Candidates(ids, label_counts=[[1, 2], None, [3, None]]))
    assert warning.startswith("label_counts[2] lacks a count for some classes; 1 such row(s)")
