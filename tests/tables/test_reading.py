"""A frame or a column gives what the same values give as plain lists, or an error that names the cause."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohortd import Candidates, InvalidRequest, Results, Unsupported
from cohortd.arrays import is_computed_nan
from tests.tables.frames import FORMS, FRAMES

TEXT = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), min_size=1, max_size=20)
WHOLE = st.integers(0, 2**32 - 1)
EIGHTHS = st.integers(0, 800).map(lambda it: it / 8)  # exact in every type
COLUMNS = [
    ("charging", "flag", st.booleans()),
    ("num_samples", "integer", WHOLE),
    ("loss", "number", EIGHTHS),
    ("latency_seconds", "seconds", EIGHTHS),
    ("network", "text", st.sampled_from(["wifi", "4G", "Ethernet", "pigeon"])),
    ("network", "integer", st.integers(0, 4)),
    ("region", "text", TEXT),
    ("region", "integer", WHOLE),
    ("region", "number", st.integers(0, 40).map(lambda it: it / 2)),
    ("region", "flag", st.booleans()),
    ("label_counts", "counts", st.lists(st.integers(0, 999), min_size=3, max_size=3)),
]
examples = settings(max_examples=10, deadline=None, derandomize=True, database=None)
every_library = pytest.mark.parametrize("library", FRAMES)


def meaning(packed):
    """The number 7 and the text "7" are one name."""
    if isinstance(packed, bytes):
        return packed.decode().split("\0")[:-1]
    return list(map(str, packed)) if packed.dtype == np.uint64 else packed


def contents(sent):
    return list(sent.ids), {name: meaning(it) for name, it in (sent.columns | sent.attributes).items()}


@every_library
@pytest.mark.parametrize(("name", "kind", "value"), COLUMNS)
@examples
@given(data=st.data())
def test_every_form_of_a_column_equals_its_list(library, name, kind, value, data):
    values = data.draw(st.lists(st.none() | value, min_size=1, max_size=9))
    ids = list(range(len(values)))
    expected = contents(Candidates(ids, **{name: values}))
    for column in FORMS[library](kind, values):
        note = str(column.type if library == "arrow" else column.dtype)
        np.testing.assert_equal(contents(Candidates(ids, **{name: column})), expected, note)
        frame = FRAMES[library]({"id": ids, name: column})
        np.testing.assert_equal(contents(Candidates.from_frame(frame)), expected, note)


@every_library
@pytest.mark.parametrize(("kind", "value"), [("text", TEXT), ("integer", WHOLE)])
@examples
@given(data=st.data())
def test_every_form_of_ids_equals_their_list_and_a_null_is_named(library, kind, value, data):
    ids = data.draw(st.lists(value, min_size=1, max_size=9))
    for column in FORMS[library](kind, ids):
        sent = Candidates.from_frame(FRAMES[library]({"id": column}))
        assert repr(sent.ids_at(range(len(ids)))) == repr(ids), column
    for column in FORMS[library](kind, [*ids, None]):
        with pytest.raises(InvalidRequest, match=rf"ids\[{len(ids)}\] is (null|None|nan|<NA>)"):
            Candidates(column)


@every_library
def test_outcomes_in_every_form(library):
    for column in FORMS[library]("text", ["failed", "Timed out", "failed"]):
        assert Results([1, 2, 3], outcome=column).columns["outcome"].tolist() == [2, 3, 2]
    for column in FORMS[library]("text", ["failed", None]):
        with pytest.raises(InvalidRequest, match="give one for each client"):
            Results([1, 2], outcome=column)


@pytest.mark.parametrize("library", ["polars", "arrow"])
@pytest.mark.parametrize(("name", "kind"), [("loss", "number"), ("duration_seconds", "seconds")])
def test_a_null_result_is_not_a_computed_nan(library, name, kind):
    for column in FORMS[library](kind, [1.5, None]):
        assert not is_computed_nan(Results([1, 2], **{name: column}).columns[name]).any(), column


@every_library
def test_large_integers_stay_exact_and_rounded_ones_are_refused(library):
    large = [2**64 - 1, 2**53 + 1]
    column = {"pandas": pd.array, "polars": pl.Series, "arrow": pa.array}[library]
    kind = {"pandas": {"dtype": "UInt64"}, "polars": {"dtype": pl.UInt64}, "arrow": {"type": pa.uint64()}}
    frame = FRAMES[library](
        {"id": column(large, **kind[library]), "x": column([large[1], None], **kind[library])}
    )
    assert contents(Candidates.from_frame(frame)) == (large, {"x": [str(large[1]), ""]})
    for rounded in (np.array([1, 2**53], float), np.array([1, 2**24], np.float32), np.array([1, 1.5])):
        with pytest.raises(InvalidRequest, match=r"ids\[1\] is the float"):
            Candidates.from_frame(FRAMES[library]({"id": rounded}))


@every_library
@pytest.mark.parametrize(
    ("kind", "columns", "cause"),
    [
        (Candidates, {"client_id": [1, 2]}, "no column named id.*rename 'client_id'"),
        (Candidates, {}, "no column named id"),
        (Candidates, {"id": [True, False]}, "booleans"),
        (Candidates, {"id": [1, -2]}, r"ids\[1\] is -2"),
        (Candidates, {"id": ["a", "b\0"]}, r"ids\[1\].*NUL"),
        (Candidates, {"id": [1], "ID": [2]}, "two columns are both 'id'"),
        (Candidates, {"id": [1], "loss": [1], "Loss": [2]}, "two columns are both 'loss'"),
        (Candidates, {"id": [1], "batery_level": [0.5]}, "looks like 'battery_level'"),
        (Candidates, {"id": [1], "Latency (ms)": [0.5]}, "looks like 'latency_seconds'"),
        (Candidates, {"id": [1], "charging": ["yes"]}, "charging.*'yes'"),
        (Candidates, {"id": [1], "loss": [[1.0, 2.0]]}, "loss must hold one number"),
        (Candidates, {"id": [1], "loss": [datetime.timedelta(1)]}, "loss.*not a number"),
        (Candidates, {"id": [1, 2], "label_counts": [[1, 2], [3]]}, "label_counts"),
        (Candidates, {"id": [1], "label_counts": ["12"]}, "label_counts"),
        (Candidates, {"id": [1], "label_counts": [{"0": 5, "1": 6}]}, "label_counts"),
        (Results, {"id": [1], "status": ["failed"]}, "looks like 'outcome'"),
        (Results, {"id": [1], "outcome": [False]}, "unknown outcome"),
        (Results, {"id": [1], "duration": [5.0]}, "looks like 'duration_seconds'"),
        (Results, {"id": [1], "duration_seconds": [datetime.datetime(2026, 1, 1)]}, "not a duration"),
    ],
)
def test_a_refusal_names_the_cause(library, kind, columns, cause):
    with pytest.raises(InvalidRequest, match=cause):
        kind.from_frame(FRAMES[library](columns))


def test_repeated_headings_are_refused():
    names = ["id", "loss", "loss"]
    for frame in (pd.DataFrame([[1, 2, 3]], columns=names), pa.table([[1], [2], [3]], names)):
        with pytest.raises(InvalidRequest, match="loss"):
            Candidates.from_frame(frame)


@every_library
def test_headings_in_any_case_and_columns_of_ones_own(library):
    columns = {"ID": ["a"], "Battery Level": [0.5], "numSamples": [7], "OS": ["ios"], "ram": [3.5]}
    columns |= {"label_10": [3], "Label 2": [1], "seen": [datetime.datetime(2026, 1, 1)], "tags": [["x"]]}
    frame = FRAMES[library](columns)
    sent, own = Candidates.from_frame(frame), {"OS": "ios", "ram": 3.5}
    expected = Candidates(["a"], battery_level=0.5, num_samples=7, label_counts=[[1, 3]], attributes=own)
    np.testing.assert_equal(contents(sent), contents(expected))
    assert sent.warnings == ["columns not used: ['seen', 'tags']"]
    assert list(Candidates.from_frame(frame, ["ram"]).attributes) == ["ram"]
    assert Candidates.from_frame(frame, ["os"]).attributes == {"os": b"ios\0"}


def test_what_pandas_leaves_in_a_frame_is_not_taken_for_data():
    frame = pd.DataFrame({"id": ["a", "b", "c"], "loss": [3.0, 1.0, 2.0]}).sort_values("loss")
    for numbered in (frame.reset_index(), pa.Table.from_pandas(frame)):
        sent = Candidates.from_frame(numbered)
        assert (sent.attributes, "index" in sent.warnings[0]) == ({}, True)
    with pytest.raises(InvalidRequest, match="several levels"):
        Candidates.from_frame(frame.groupby("id").agg({"loss": ["mean"]}))
    with pytest.raises(InvalidRequest, match="one row of a frame"):
        Results(frame.astype({"loss": int}).iloc[0])
    with pytest.raises(InvalidRequest, match="attributes is a data frame"):
        Candidates(frame.id, attributes=frame)


def test_other_kinds_of_frame():
    columns = {"id": ["a", "b", "c"], "loss": [3.0, 1.0, 2.0], "site": ["x", "y", "x"]}
    expected, frame = contents(Candidates.from_frame(pl.DataFrame(columns))), pd.DataFrame(columns)
    for other in (
        frame.set_index("id"),
        frame.set_index("id", drop=False),
        frame.set_index(["site", "id"]),
        frame.set_axis([7, 7, 0]),
        pd.concat([frame[::-1], frame]).iloc[3:],
        pl.LazyFrame(columns),
        pa.record_batch(columns),
        pa.table(columns).to_reader(2),
        pa.concat_tables([pa.table(columns)[:1], pa.table(columns)[1:]]),
    ):
        np.testing.assert_equal(contents(Candidates.from_frame(other)), expected)
    with pytest.raises(InvalidRequest, match="rename_axis"):
        Candidates.from_frame(frame.set_index("id").rename_axis(None))
    with pytest.raises(InvalidRequest, match="no column named id"):
        Candidates.from_frame(pd.DataFrame([[1, 2]]))
    with pytest.raises(InvalidRequest, match="from_frame"):
        Candidates(frame)


def test_an_index_that_disagrees_with_the_positions_is_refused():
    frame = pd.DataFrame({"id": ["a", "b", "c"], "loss": [3.0, 1.0, 2.0]})
    ordered, by_id = frame.sort_values("loss"), frame.set_index("id")
    for ids, loss in [
        (frame.id, ordered.loss),
        (ordered.id, by_id.loss),
        (["b", "c", "a"], by_id.loss),
        (["b", "c", "a"], by_id.loss.rename_axis(None)),
    ]:
        with pytest.raises(InvalidRequest, match="loss is a Series whose index"):
            Results(ids, loss=loss)
    for ids, loss in [
        (ordered.id, ordered.loss),
        (list(ordered.id), ordered.loss),
        (ordered.id, by_id.loss.loc[ordered.id]),
        (["b", "c", "a"], by_id.loss.loc[["b", "c", "a"]]),
        (ordered.set_index("id").index, ordered.set_index("id").loss),
        (pl.Series(["b", "c", "a"]), ordered.set_index("id").loss),
        (ordered.id.set_axis([4, 5, 9]), pd.Series([1.0, 2.0, 3.0])),
    ]:
        assert Results(ids, loss=loss).columns["loss"].tolist() == [1, 2, 3]
    with pytest.raises(InvalidRequest, match="its values are not ids"):
        Results(by_id.loss)


@every_library
def test_no_python_object_is_made_for_each_row(library):
    size = 50_000
    ids, some = [f"phone-{at}" for at in range(size)], [1, None] * (size // 2)
    words = ["wifi", None] * (size // 2)
    columns = {"id": ids, "network": words, "region": words, "loss": some, "charging": some, "os": some}
    frame, most = FRAMES[library](columns), 0

    def note(*_):
        nonlocal most
        most = max(most, sys.getallocatedblocks())

    Candidates.from_frame(frame)
    before = sys.getallocatedblocks()
    sys.setprofile(note)
    try:
        Candidates.from_frame(frame)
    finally:
        sys.setprofile(None)
    assert most - before < size / 20


def test_without_narwhals_a_frame_says_what_to_install_and_columns_still_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "narwhals.stable.v2", None)
    frame = pl.DataFrame({"id": ["a"], "loss": [1.0]})
    with pytest.raises(Unsupported, match=r"pip install.*narwhals"):
        Candidates.from_frame(frame)
    assert Candidates(frame["id"], loss=frame["loss"]).ids == ["a"]


@pytest.mark.parametrize(("library", "absent"), [("polars", "pandas pyarrow"), ("pandas", "polars pyarrow")])
def test_one_library_is_enough(library, absent):
    program = f"""
import sys
sys.modules.update(dict.fromkeys({absent.split()}))
import cohortd
assert not [name for name in sys.modules if name.startswith(("narwhals", "cohortd.tables"))]
import {library}
frame = {library}.DataFrame({{"id": ["a", "b"], "network": ["wifi", None], "os": ["x", None]}})
sent = cohortd.Candidates.from_frame(frame)
assert (sent.ids, list(sent.columns["network"])) == (["a", "b"], [1, 0])
assert sent.attributes == {{"os": b"x\\0\\0"}}
assert list(cohortd.Cohort(round_id="", round_number=0, primary=["a"]).to_{library}()["id"]) == ["a"]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
