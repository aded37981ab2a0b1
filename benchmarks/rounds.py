"""Whole rounds: against the peers, under every strategy, and for every shape of input."""

import asyncio

import numpy as np

from benchmarks import peers
from benchmarks.bench import Bench
from benchmarks.timing import ms, plain, print_table, side_by_side
from cohortd import AsyncClient, Candidates, Constraints, Groups, Network, Where
from cohortd.fallback import SELF_SIZING
from cohortd_server.selection.strategies import registry

_NEEDS = {"data_weighted": "num_samples", "diversity": "label_counts", "geographic": "region"}
_HEADLINE = ["ucb", "fair", "hybrid", "oort"]


def headline(bench: Bench) -> None:
    """Rounds beside Flower's sampler, an empty gRPC call, and gRPC carrying the same bytes."""
    rows = []
    with peers.bare_grpc() as take:
        for size in bench.sizes(1_000, 100_000, 1_000_000):
            flower = peers.flower_sampler(size, 100)
            for id_kind in ("uint64", "string"):
                fleet = bench.fleet(size, id_kind)
                trials = {name: fleet.rounds(fleet.job(name)) for name in _HEADLINE}
                payloads = fleet.payloads()
                trials |= {
                    "flower": flower,
                    "empty": plain(lambda: take(b"")),
                    "floor": plain(lambda payloads=payloads: list(map(take, payloads))),
                }
                timings = side_by_side(trials, 2 * bench.seconds)
                yardstick, unit = ("empty", "calls") if size == 1_000 else ("flower", "x")
                cells = [
                    f"{ms(timings[name].mean)} ({timings[name].mean / timings[yardstick].mean:.2f} {unit})"
                    for name in _HEADLINE
                ]
                rows.append(
                    [
                        size,
                        id_kind,
                        *cells,
                        *(ms(timings[name].mean) for name in ("flower", "empty", "floor")),
                    ]
                )
    header = ["Candidates", "Ids", *_HEADLINE, "Flower", "Empty call", "Same bytes"]
    print_table("Mean ms a round, and in yardsticks", header, rows)


def strategies(bench: Bench) -> None:
    """Every strategy for training at every size, count 100. `benchmarks.evaluation` times the others."""
    sizes, columns = bench.sizes(100, 10_000, 100_000, 1_000_000), []
    for size in sizes:
        fleet, trials = bench.fleet(size), {}
        count = min(100, size // 2)
        for name in sorted(name for name, kind in registry.strategy_classes().items() if not kind.evaluates):
            extra = {_NEEDS[name]: fleet.column(_NEEDS[name])} if name in _NEEDS else {}
            job = fleet.job(name, params={"rate": count / size} if name == "poisson" else None)
            trials[name] = fleet.rounds(job, None if name in SELF_SIZING else count, fleet.reports | extra)
        labelled = fleet.reports | {"label_counts": fleet.column("label_counts")}
        trials["adaptive, with labels"] = fleet.rounds(fleet.job("adaptive"), count, labelled)
        trials["Flower's sampler"] = peers.flower_sampler(size, count)
        columns.append(side_by_side(trials, bench.seconds / 2))
    rows = [
        [
            name,
            *(
                f"{ms(timings[name].median)} ({timings[name].median / timings['ucb'].median:.1f}x)"
                for timings in columns
            ),
        ]
        for name in columns[0]
    ]
    print_table("Median ms a round, and against ucb", ["Strategy", *(f"{size:,}" for size in sizes)], rows)


def inputs(bench: Bench) -> None:
    """`ucb` by count, by kind of id, from arrays and from lists, and through asyncio."""
    sizes, columns = bench.sizes(100, 10_000, 100_000, 1_000_000), []
    with asyncio.Runner() as loop, peers.bare_grpc() as take:

        async def connect():
            return AsyncClient(bench.service.address)

        client = loop.run(connect())
        for size in sizes:
            fleet = bench.fleet(size)
            count, job = min(100, size // 2), fleet.job("ucb")
            lists = {name: values.tolist() for name, values in fleet.reports.items()}
            lists["network"] = [Network(code).name.lower() for code in lists["network"]]
            trials = {f"count {n:,}": fleet.rounds(job, min(n, size // 2)) for n in (10, 100)}
            trials["asyncio"] = fleet.rounds(
                fleet.job("ucb", on=client), count, wait=loop.get_loop().run_until_complete
            )
            trials["plain lists"] = fleet.listed().rounds(job, count, lists)
            for id_kind in ("string", "uuid"):
                other = bench.fleet(size, id_kind)
                trials[f"{id_kind} ids"] = other.rounds(other.job("ucb"), count)
            payloads = other.payloads(count)
            trials["bare gRPC, the bytes of uuid ids"] = plain(lambda sent=payloads: list(map(take, sent)))
            trials["Flower's sampler"] = peers.flower_sampler(size, count)
            # Apart, as the next commit writes a large cohort's pages and another trial would pay for that.
            large = {"count 10,000": fleet.rounds(job, min(10_000, size // 2))}
            columns.append(side_by_side(trials, bench.seconds / 2) | side_by_side(large, bench.seconds))
        loop.run(client.close())
    rows = [[name, *(ms(timings[name].median) for timings in columns)] for name in columns[0]]
    print_table("Median ms a ucb round", ["Variation", *(f"{size:,}" for size in sizes)], rows)


def constraints(bench: Bench) -> None:
    """What constraints add to a `ucb` round."""
    fleet = bench.fleet(100_000)
    rng, job = fleet.rng, fleet.job("ucb")
    attributes = {
        "os": rng.choice(["android", "ios"], fleet.total, p=[0.8, 0.2]).tolist(),
        "app": rng.choice(["4.9", "5.2", "5.10"], fleet.total).tolist(),
        "site": rng.choice(
            [f"site-{site}" for site in range(20)], fleet.total, p=np.arange(1, 21) / 210
        ).tolist(),
    }
    job.register(Candidates(fleet.ids, attributes=attributes))
    middle = slice(fleet.total - fleet.size, fleet.size)  # in every round's candidates
    sure = fleet.ids[middle][(fleet.reports["available"] & (fleet.reports["battery_level"] > 0.3))[middle]]
    named = {"required": sure[:2], "preferred": sure[2:12], "blocked": sure[12:112]}
    where, groups = [Where("os", one_of=["android"]), Where("app", at_least="5.2")], Groups("site", 2, 8)
    cases = {
        "required, preferred and blocked": named,
        "gap and cap": {"min_gap_rounds": 3, "max_selections": 10_000},
        "two conditions on attributes": {"where": where},
        "2 to 8 from each of 20 sites": {"groups": groups},
        "all but required": named
        | {"required": (), "where": where, "groups": groups, "min_gap_rounds": 3, "max_selections": 10_000},
    }
    trials = {"none": fleet.rounds(job)}
    trials |= {name: fleet.rounds(job, constraints=Constraints(**case)) for name, case in cases.items()}
    sent = fleet.reports | {"attributes": {"site": attributes["site"]}}
    trials["none, but sites sent as strings each round"] = fleet.rounds(job, 100, sent)
    trials["2 to 8 from each of those"] = fleet.rounds(job, 100, sent, constraints=Constraints(groups=groups))
    timings = side_by_side(trials, bench.seconds)
    rows = [
        [name, ms(t.median), f"{t.median / timings['none'].median - 1:+.0%}"] for name, t in timings.items()
    ]
    print_table(f"Constraints at {fleet.size:,} candidates", ["Constraints", "Median ms", "Added"], rows)
