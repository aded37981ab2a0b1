"""What a cohort, a summary and stats show, and their columns. `limit` is the most rows: None for all."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from cohortd.answers import Cohort
from cohortd.reports import Group, Period, ShadowSummary, Summary
from cohortd.stats import Stats
from cohortd.tables import text
from cohortd.tables.display import Block, Rows
from cohortd.tables.export import Table

STATS_SHOWN = "id selected completed failed reliability mean_duration_seconds loss leased last_selected_at"
SAMPLED = "candidates, eligible and expected are estimated from a sample; the other counts are exact"

_BESIDE_PRIMARY = {
    "weight": "weights",
    **{name: name for name in ("inclusion_probability", "work", "bandwidth", "conflict_risk")},
}
_COHORT_SHOWN = "id", "role", "weight", "stratum", "work", "gateway"


def cohort_table(cohort: Cohort) -> Table:
    ids, blanks = [*cohort.primary, *cohort.backup], [None] * len(cohort.backup)
    table: Table = {
        "id": (int | str, ids),
        "role": (str, ["primary"] * len(cohort.primary) + ["backup"] * len(blanks)),
    }
    for name, field in _BESIDE_PRIMARY.items():
        if values := getattr(cohort, field):
            table[name] = float, values + blanks
    if cohort.strata:
        table["stratum"] = int, cohort.strata
    if cohort.gateways:
        table["gateway"] = str, [cohort.gateways.get(client, "") for client in ids]
    return table


def cohort_layout(cohort: Cohort, limit: int | None, **more_fields: object) -> list[Block]:
    fields = {"round": cohort.round_id or "none started", **more_fields}
    fields |= {name: getattr(cohort, name) for name in ("deadline_seconds", "shortfall", "excluded")}
    if cohort.margin_of_error is not None:
        fields["margin_of_error"] = cohort.margin_of_error
    for name in ("unfunded", "would_pick"):
        if ids := getattr(cohort, name):
            rest = len(ids) - len(ids[:limit])
            fields[name] = ids[:limit] + [f"and {rest:,} more"] * bool(rest)
    table = cohort_table(cohort)
    return [fields, _rows({name: table[name] for name in _COHORT_SHOWN if name in table}, limit)]


def summary_table(summary: Summary, over_time: bool) -> Table:
    kind, records = (Period, summary.periods) if over_time else (Group, summary.groups)
    return {
        "group" if field.name == "name" else field.name: (
            field.type,
            [vars(it)[field.name] for it in records],
        )
        for field in dataclasses.fields(kind)
        if summary.shadow or not field.name.startswith("would_")
    }


def summary_layout(summary: Summary, limit: int | None, over_time: bool = False) -> list[Block]:
    total = {name: value for name, value in vars(summary.total).items() if not name.endswith("_round")}
    others = [name for name in summary.groupings if name != summary.by]
    return [
        {"job": summary.job, **total, "by": summary.by, "or_by": others},
        *(_shadow_layout(summary.shadow) if summary.shadow else ()),
        _rows(summary_table(summary, over_time), limit),
    ]


def _shadow_layout(shadow: ShadowSummary) -> list[Block]:
    estimate = text.ranged(shadow.would_take_seconds, shadow.would_take_low, shadow.would_take_high)
    rows = [
        ["", "OBSERVED", "ESTIMATED (95% INTERVAL)"],
        ["round seconds:", text.cell("", shadow.round_seconds), estimate],
        ["failure rate:", text.cell("", shadow.failure_rate), text.cell("", shadow.would_fail_rate)],
    ]
    title = f"The latest {shadow.rounds} observed round(s), and with the picks of {shadow.strategy}:"
    return [title, Rows(rows), *filter(None, [shadow.note])]


def stats_layout(stats: Stats, limit: int | None) -> list[Block]:
    records = stats[:limit]
    return [
        Rows.of({name: [getattr(it, name) for it in records] for name in STATS_SHOWN.split()}, len(stats))
    ]


def _rows(table: Table, limit: int | None) -> Rows:
    columns: dict[str, Sequence[Any]] = {name: values[:limit] for name, (_, values) in table.items()}
    return Rows.of(columns, max(len(values) for _, values in table.values()))
