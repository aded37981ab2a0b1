"""Rounds from data frames beside rounds from arrays, and stats back to frames."""

import numpy as np

from benchmarks.bench import Bench
from benchmarks.fleet import Fleet
from benchmarks.timing import Trial, ms, plain, print_table, side_by_side
from cohortd import Candidates, Results

_COUNT = 100


def _forms(fleet: Fleet, texts: bool) -> dict[str, object]:
    """The same candidates in each library. With `texts`: string ids, networks and regions, and nulls."""
    import polars as pl
    import pyarrow as pa

    ids, columns = fleet.window(fleet.reports)
    if texts:
        columns["network"] = np.where(columns["network"] == 1, "wifi", "cellular").tolist()
        columns["region"] = [f"region-{number}" for number in fleet.column("region")[: fleet.size]]
        columns["battery_level"] = np.where(
            fleet.rng.random(fleet.size) < 0.1, np.nan, columns["battery_level"]
        )
    table = pa.table({name: pa.array(it, from_pandas=True) for name, it in {"id": ids, **columns}.items()})
    return {
        "arrays": (ids, columns),
        "pandas": table.to_pandas(),
        "polars": pl.from_arrow(table),
        "Arrow": table,
    }


def _packing(form) -> Trial:
    return plain(
        lambda: Candidates(form[0], **form[1]) if type(form) is tuple else Candidates.from_frame(form)
    )


def _round(fleet: Fleet, form) -> Trial:
    job, results = fleet.job("ucb"), fleet.results(_COUNT)

    def from_arrays():
        cohort = job.select(Candidates(form[0], **form[1]), _COUNT)
        job.report(cohort, Results(cohort.primary, **results))

    def from_frames():
        cohort = job.select(form, _COUNT)
        job.report(cohort, getattr(form, "from_pydict", type(form))({"id": cohort.primary, **results}))

    return plain(from_arrays if type(form) is tuple else from_frames)


def _stats(fleet: Fleet) -> dict[str, Trial]:
    def converting(convert):
        def prepare():
            stats = fleet.job("ucb").stats(fleet.ids[: fleet.size])
            return lambda: convert(stats)

        return prepare

    return {
        "arrays": converting(lambda stats: [stats.column(name) for name in stats[0].__slots__[1:]]),
        "pandas": converting(lambda stats: stats.to_pandas()),
        "polars": converting(lambda stats: stats.to_polars()),
        "Arrow": converting(lambda stats: stats.to_arrow()),
    }


def frames(bench: Bench) -> None:
    """Under `arrays`, texts are Python lists. A round from frames includes making the frame of results."""
    rows = []
    for size in bench.sizes(1_000, 1_000_000):
        for id_kind, holds in (("uint64", "numbers"), ("string", "texts and nulls")):
            fleet = bench.fleet(size, id_kind)
            forms = _forms(fleet, id_kind == "string")
            for step, trials in {
                "reading the candidates": {name: _packing(form) for name, form in forms.items()},
                "a whole round": {name: _round(fleet, form) for name, form in forms.items()},
                "converting stats": _stats(fleet),
            }.items():
                timings = side_by_side(trials, bench.seconds / (200 if "stats" in step else 4))
                rows.append([size, holds, step, *(ms(it.median) for it in timings.values())])
    print_table("Median ms", ["Rows", "Holding", "Step", *forms], rows)
