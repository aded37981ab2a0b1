"""Data frames through every call that takes them, and answers as frames and in print."""

import asyncio
import dataclasses
import datetime
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cohortd import AsyncClient, Candidates, Constraints, Filters, Groups, InvalidRequest, Results, Where
from tests.tables.frames import FRAMES

IDS = [f"phone-{at}" for at in range(60)]
COLUMNS = {"battery_level": [0.1, 0.9, None] * 20, "region": ["eu", "us", "us", None] * 15}
OWN = {"os": ["ios", "android"] * 30, "site": [1, 2, 3, 4, None] * 12}
RECORDS = {
    "to_pandas": lambda frame: pa.table(frame).to_pylist(),
    "to_polars": pl.DataFrame.to_dicts,
    "to_arrow": pa.Table.to_pylist,
}


@pytest.fixture(params=FRAMES)
def frame(request):
    return FRAMES[request.param]


def test_a_round_from_frames_equals_one_from_lists(new_job, population, frame):
    constraints = Constraints(where=[Where("os", one_of=["ios"])], groups=Groups("site", at_most=3))
    framed, listed = (
        new_job(population=population + it, filters=Filters(min_battery=0.2), constraints=constraints)
        for it in "ab"
    )
    options = {"count": 8, "seed": 5, "dry_run": True}
    cohort = framed.select(frame({"id": IDS, **COLUMNS, **OWN}), **options)
    assert cohort == framed.select(Candidates(IDS, attributes=OWN, **COLUMNS), **options)
    assert cohort.excluded.keys() >= {"low_battery", "attribute:os"}

    chosen, seconds = IDS[:3], [12, None, 90]
    spans = [it and datetime.timedelta(seconds=it) for it in seconds]
    results = {"outcome": ["completed", "failed", "completed"]}
    cohort = framed.observe(
        frame({"id": IDS, **COLUMNS, **OWN}), frame({"id": chosen, "status": [1, 2, 3]}), seed=5
    )
    receipt = framed.report(cohort, frame({"id": chosen, "duration_seconds": spans, **results}))
    cohort = listed.observe(Candidates(IDS, attributes=OWN, **COLUMNS), chosen, seed=5)
    assert receipt == listed.report(cohort, Results(chosen, duration_seconds=seconds, **results))
    assert [it.mean_duration_seconds for it in framed.stats(frame({"id": chosen}))] == seconds
    assert framed.summary("site").groups == listed.summary("site").groups


def test_every_call_names_the_columns_that_it_left_out(new_job, client, population, frame):
    job, fleet = new_job(), client.population(population)
    devices = frame({"id": IDS, **OWN, "seen": [datetime.datetime(2026, 1, 1)] * 60})
    results = frame({"id": IDS, "note": ["x"] * 60})
    for cohort in (job.observe(devices, IDS), job.select(devices, 60)):
        assert "['os', 'site', 'seen']" in cohort.warnings[-1]
    assert "os" not in job.summary().groupings
    assert job.report_arrivals(results).warnings == ["columns not used: ['note']"]
    assert job.report(cohort, results).warnings == ["columns not used: ['note']"]
    on_ios = {"count": 60, "constraints": Constraints(where=[Where("os", one_of=["ios"])])}
    assert fleet.check_in(devices).warnings == ["columns not used: ['seen']"]
    assert sorted(job.select(**on_ios).primary) == sorted(IDS[::2])
    assert fleet.check_out(devices) == 60
    assert job.register(devices) == ["columns not used: ['seen']"]
    assert sorted(job.select(IDS, **on_ios).primary) == sorted(IDS[::2])


def test_a_refused_frame_blames_nobody(new_job, frame):
    job = new_job()
    cohort = job.select(frame({"id": [1, 2]}), 2)
    for results, cause in [
        (frame({"id": [1, 1]}), "duplicate id 1"),
        (frame({"id": [1, None]}), "null"),
        (frame({"id": [1, 2], "success": [True, False]}), "outcome"),
        (pd.Series([1.0, 2.0], name="loss"), "in place of ids"),
    ]:
        with pytest.raises(InvalidRequest, match=cause):
            job.report(cohort, results)
    assert job.report(cohort, frame({"id": [2.0, 1.0]})).completed == 2


def test_an_empty_frame_is_an_empty_list(client, population, new_job, frame):
    empty = frame({"id": IDS, **COLUMNS, **OWN, "label_counts": [[1, 2]] * 60})[:0]
    assert client.population(population).check_in(empty).warnings == []
    assert new_job().register(empty) == []
    assert [len(getattr(new_job().stats(empty), convert)()) for convert in RECORDS] == [0] * 3


def test_asyncio(targets, population, frame):
    async def coordinate():
        async with AsyncClient(targets[0]) as client:
            job, devices = client.job("job", population=population), frame({"id": IDS, **COLUMNS})
            await job.register(devices)
            await client.population(population).check_in(devices)
            cohort = await job.select(devices, count=5)
            await job.report(cohort, frame({"id": cohort.primary, "loss": [0.5] * 5}))
            return await job.stats(cohort.primary)

    assert asyncio.run(coordinate()).to_polars()["loss"].to_list() == [0.5] * 5


def plain(record):
    """A record as a row of a frame has it."""
    row = {}
    for name, value in dataclasses.asdict(record).items():
        if name.endswith("_at") and value is not None:
            value = datetime.datetime.fromtimestamp(value, datetime.UTC)
        row[name] = value
    return row


@pytest.mark.parametrize("convert", RECORDS)
@pytest.mark.parametrize("ids", [IDS, list(range(60)), [2**64 - 1 - at for at in range(60)]])
def test_answers_as_frames_equal_their_records(new_job, convert, ids):
    def rows(answer):
        return RECORDS[convert](getattr(answer, convert)())

    job = new_job(filters=Filters(min_battery=0.2))
    cohort = job.select(Candidates(ids, **COLUMNS), 5, backups=2)
    job.report(cohort, Results(cohort.primary, duration_seconds=[1, 2, 3, None, 5]))

    assert [(it["id"], it["role"], it["weight"]) for it in rows(cohort)] == [
        *zip(cohort.primary, ["primary"] * 5, cohort.weights, strict=True),
        *((client, "backup", None) for client in cohort.backup),
    ]
    stats, summary = job.stats(ids), job.summary("region")
    assert repr(rows(stats)[0]["id"]) == repr(ids[0])
    assert rows(stats) == list(map(plain, stats))
    assert rows(summary.over_time()) == list(map(plain, summary.periods))
    for row, group in zip(rows(summary), summary.groups, strict=True):
        assert (row.pop("group"), row.pop("excluded_low_battery")) == (
            group.name,
            group.excluded["low_battery"],
        )
        assert row.items() <= plain(group).items()

    schema = pa.table(getattr(job.stats(["never seen", 5]), convert)()).schema
    assert [str(schema.field(it).type) for it in ("selected", "leased", "last_round", "loss")] == [
        *("int64", "bool", "int64", "double")
    ]
    assert schema.field("last_selected_at").type == pa.timestamp("us", "UTC")


class Page(HTMLParser):
    def __init__(self, answer):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(answer._repr_html_())

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_printing_keeps_users_text_as_text(new_job):
    markup, escape = "<b>bold</b>", "\x1b[31mred"
    job = new_job(name=markup)
    cohort = job.select(Candidates([markup, escape], region=[markup, escape]), 2)
    for answer in (cohort, job.stats(cohort.primary), job.summary("region")):
        page = Page(answer)
        assert page.tags <= {"div", "table", "thead", "tbody", "tr", "th", "td", "p"}
        assert {markup, ascii(escape)} <= set(page.texts)
        assert markup in str(answer)
        assert "\x1b" not in str(answer)
    assert pickle.loads(pickle.dumps(cohort)) == cohort


def test_printing_is_bounded(new_job):
    job, ids = new_job(), np.arange(3_000)
    cohort = job.observe(ids, ids[:1_500])
    job.report(cohort, cohort.primary)
    for answer, rest in ((cohort, "1,480"), (job.stats(ids), "2,980"), (job.summary("client"), "980")):
        assert f"and {rest} more" in Page(answer).texts
        assert f"and {rest} more" in str(answer).splitlines()
        assert len(str(answer)) < 6_000
