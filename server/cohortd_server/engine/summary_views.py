"""A job's summary as callers see it: what is stored, with its backlog and open rounds added on the spot."""

import re
from functools import partial

import numpy as np

from cohortd.columns import Array, unknown_name
from cohortd.constraints import Where
from cohortd.errors import NotFound
from cohortd.reports import Group, Period, ShadowSummary, Summary
from cohortd_server.engine import transaction
from cohortd_server.engine.client_pages import search
from cohortd_server.engine.folding import Unfolded
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection import limits
from cohortd_server.selection.rounds.round import Round
from cohortd_server.selection.signals.search import ClientSearch
from cohortd_server.selection.state.arrays import sorted_distinct
from cohortd_server.selection.state.erase import stored_ids
from cohortd_server.selection.state.layout import OFFERS
from cohortd_server.selection.summary import groups
from cohortd_server.selection.summary.offers import Offers
from cohortd_server.selection.summary.record import EXCLUDED, MOST_GROUPS, TIERS, JobSummary, Sums
from cohortd_server.store.base import Mirror

_CLIENT = "client"
_NO_ROUNDS = Period(0, 0, 0, 0.0, 0, 0, 0, None, None, None, None, None, None)


def summarize(mirror: Mirror, call: CallContext, job: str, by: str) -> Summary:
    def look(mirror: Mirror) -> tuple[Unfolded, list[Round], list[str]]:
        population = mirror.population
        if job not in population.catalog.jobs:
            raise NotFound(f"population {mirror.name!r} has no job {job!r}")
        open_rounds = (it for rounds in population.open.by_server(job).values() for it in rounds.values())
        registered = list(population.named_attributes())
        return Unfolded(mirror, job), list(open_rounds), registered

    unfolded, open_rounds, registered = transaction.read(mirror, call, look)
    folded, batch = unfolded.fold([round_.copy() for round_ in open_rounds if round_.profile])
    summary = folded or JobSummary()
    attributes = sorted({*summary.groupings, *registered} - {TIERS})
    tiers = groups.tiers_name(attributes)
    groupings = list(dict.fromkeys((tiers, *attributes, _CLIENT)))
    if by in attributes:
        found = sorted(_groups(*groups.of(summary, by)), key=_natural_order) if summary.totals else []
    elif by in ("", tiers, groups.SPEED_TIER):
        by, found = tiers, _groups(*groups.of(summary, TIERS)) if summary.totals else []
    elif by in (_CLIENT, "site"):
        by, found = _CLIENT, _clients(mirror, call, job, summary, unfolded, unfolded.offers(batch))
    else:
        raise unknown_name("by", by, groupings)
    return Summary(job, by, groupings, summary.sampled, *_periods(summary), found, _shadow(summary))


def _shadow(summary: JobSummary) -> ShadowSummary | None:
    if not (found := summary.shadow):
        return None
    mean, low, high = found.would_take or (None, None, None)
    return ShadowSummary(
        found.strategy,
        len(found.serials),
        found.round_seconds,
        found.failure_rate,
        mean,
        low,
        high,
        found.would_fail,
        found.note,
    )


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None


def _periods(summary: JobSummary) -> tuple[Period, list[Period]]:
    if not summary.periods:
        return _NO_ROUNDS, []
    columns, width = dict(summary.periods), summary.period_rounds
    # A period's estimate counts for as many rounds as its measured time does, so that the two compare.
    weight = np.where(columns["estimated"] > 0, columns["timed" if columns["timed"].any() else "rounds"], 0)
    estimates = columns["random_seconds"] / np.maximum(columns["estimated"], 1)
    weight = np.maximum(weight, (columns["estimated"] > 0) * 1e-9)
    columns |= {"estimated": weight, "random_seconds": weight * estimates}
    periods = [
        _period(
            first, min(first + width - 1, summary.latest_round), start, dict(zip(columns, sums, strict=True))
        )
        for first, start, sums in zip(
            range(summary.first_round, summary.latest_round + 1, width),
            summary.period_starts,
            np.column_stack(list(columns.values())).tolist(),
            strict=True,
        )
        if start < np.inf
    ]
    totals = {name: float(values.sum()) for name, values in columns.items()}
    return _period(summary.first_round, summary.latest_round, min(summary.period_starts), totals), periods


def _period(first: int, last: int, started_at: float, sums: dict[str, float]) -> Period:
    return Period(
        first_round=first,
        last_round=last,
        started_at=started_at,
        **{name: round(sums[name]) for name in ("rounds", "eligible", "selected", "contributed")},
        completion_rate=_ratio(sums["contributed"], sums["contributed"] + sums["failed"]),
        quorum_rate=_ratio(sums["quorum_met"], sums["ended"]),
        round_seconds=_ratio(sums["round_seconds"], sums["timed"]),
        random_round_seconds=_ratio(sums["random_seconds"], sums["estimated"]),
        wall_seconds=_ratio(sums["wall_seconds"], sums["ended"]),
        loss=_ratio(sums["loss"], sums["losses"]),
    )


def _groups(names: list[str], sums: Sums) -> list[Group]:
    """Those that anyone was in. A sample may miss a rare group, which was still eligible when selected."""
    eligible = np.maximum(sums["eligible"], sums["selected"])
    sums = sums | {"eligible": eligible, "candidates": np.maximum(sums["candidates"], eligible)}
    sums["would_leave_out"] = groups.would_leave_out(sums)
    rows = np.column_stack(list(sums.values())).tolist()
    return [
        _group(name, dict(zip(sums, row, strict=True)), left_out)
        for name, row, left_out, seen in zip(
            names,
            rows,
            groups.left_out(sums).tolist(),
            np.fmax(sums["candidates"], sums["selected"]),
            strict=True,
        )
        if seen >= 0.5
    ]


def _group(name: str, sums: dict[str, float], left_out: bool) -> Group:
    counted, picks = not np.isnan(sums["candidates"]), sums.get("would_select", np.nan)
    return Group(
        name=name,
        candidates=round(sums["candidates"]) if counted else None,
        eligible=round(sums["eligible"]) if counted else None,
        selected=round(sums["selected"]),
        contributed=round(sums["contributed"]),
        failed=round(sums["failed"]),
        expected=round(sums["expected"], 6) if counted else None,
        use=_ratio(sums["selected"], round(sums["expected"], 6)),
        mean_duration_seconds=_ratio(sums["seconds"], sums["timed"]),
        left_out=left_out,
        would_select=None if np.isnan(picks) else round(picks),
        would_leave_out=bool(sums["would_leave_out"]),
        excluded={
            name.removeprefix(EXCLUDED): round(count)
            for name, count in sums.items()
            if name.startswith(EXCLUDED) and round(count)
        },
    )


def _natural_order(group: Group) -> tuple[bool, list[tuple[int, str]]]:
    """Site 7 comes before site 10, and the groups in brackets come last."""
    parts = re.split("([0-9]+)", group.name)
    return group.name.startswith("("), [(len(part) * (at % 2), part) for at, part in enumerate(parts)]


def _clients(
    mirror: Mirror,
    call: CallContext,
    job: str,
    summary: JobSummary,
    unfolded: Unfolded,
    offers: Offers | None,
) -> list[Group]:
    """The most selected, and in a small job all the candidates."""
    used, _ = search(
        mirror, call, ClientSearch(job, "", "selected", True, [Where("selected", at_least=1)]), 0, MOST_GROUPS
    )
    ids, sums = transaction.read(mirror, call, partial(_client_sums, job, used, unfolded, offers))
    if not summary.shadow:
        del sums["would_select"]
    if summary.totals:
        due = sums["recent_due"]  # a client's record does not fade
        sums = groups.scaled(summary, sums) | {"recent_due": due}
    return sorted(_groups(ids, sums), key=_natural_order)


def _client_sums(
    job: str, used: Array, unfolded: Unfolded, offers: Offers | None, mirror: Mirror
) -> tuple[list[str], Sums]:
    population = mirror.population
    table, record = population.table((OFFERS, job)), population.job(job)
    fresh = offers.added_to(population, job) if offers and unfolded.is_current(mirror) else None
    rows = sorted_distinct(np.concatenate((used, table.held_rows(), fresh.rows if fresh else used)))
    offered, history = table.read(rows), population.table(("job", job)).read(rows)
    if fresh:
        offered[rows.searchsorted(fresh.rows)] = fresh.records
    counted = table.is_held(offered) & (record.most_candidates <= limits.EXPLAINED)
    sums = {
        name: np.where(counted, offered[name], np.nan)
        for name in ("candidates", "eligible", "expected", "would_select")
    }
    sums |= {
        "recent_due": np.where(counted, offered["due"], np.nan),
        "recent_selected": history["selected"],
        "selected": history["selected"],
        "contributed": history["completed"],
        "failed": history["failed"],
        "timed": history["timed"] > 0,
        "seconds": history["mean_duration"],
    }
    return stored_ids(population, rows), {name: values.astype(np.float64) for name, values in sums.items()}
