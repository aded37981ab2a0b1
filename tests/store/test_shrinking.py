"""Rows that nothing needs are given back, and never while something does."""

import random

import numpy as np
import pytest

from cohortd import LimitExceeded
from cohortd_server.engine import sweep
from cohortd_server.selection.columns import ClientColumns
from cohortd_server.selection.state.ids import Ids
from cohortd_server.store.redis import log, writes
from cohortd_server.store.redis.store import RedisStore
from tests.support import contents


def named(numbers):
    return [f"phone-{number}" for number in numbers]


def stored(site):
    return set(filter(None, site.state()["ids"]))


def swept(site):
    return sweep.sweep(site.mirror, site.call())


def explain(site, client, round_):
    return site.queries.explain(site.call(), Ids.of("id", [client]), round_.id, "")


def test_an_id_that_was_only_seen_leaves_with_its_last_round(new_site, store, population, monkeypatch):
    monkeypatch.setattr(writes, "ROUND_BYTES", 6_000)
    site, picked, rounds = new_site(), set(), []
    still_open = site.select(named(range(-20, 0)), 1)
    for start in range(0, 3_000, 100):
        rounds.append(site.select(named(range(start, start + 100)), 2))
        site.report(rounds[-1])
        picked.update(rounds[-1].primary)
        swept(site)
    retained = len(site.mirror.retained_serials())
    assert 1 < retained < 10
    assert stored(site) == picked | {*named(range(3_000 - 100 * retained, 3_000)), *named(range(-20, 0))}
    assert site.mirror.population.directory.size < 100 * (retained + 3)
    assert explain(site, "phone-2999", rounds[-1]).verdict in ("not_chosen", "primary")
    assert explain(site, "phone-2999", still_open).verdict == "not_a_candidate"
    gone = next(client for client in named(range(100)) if client not in picked)
    assert f"{gone}\0".encode() not in b"".join(
        contents(store, population)[site.mirror.keys.ids.encode()].values()
    )
    assert new_site().state() == site.state()


def test_past_the_most_seen_ids_the_oldest_rounds_lose_their_reasons_and_say_so(new_site, monkeypatch):
    monkeypatch.setattr(sweep, "MOST_SEEN_IDS", 250)
    site, rounds = new_site(), []
    for start in range(0, 1_000, 100):
        rounds.append(site.select(named(range(start, start + 100)), 1))
        site.report(rounds[-1])
        swept(site)
    assert len(stored(site)) == 200 + 8
    assert {explain(site, client, rounds[0]).verdict for client in named(range(1_000))} == {
        "not_recorded",
        "primary",
    }
    assert explain(site, rounds[0].primary[0], rounds[0]).verdict == "primary"


def test_a_forgotten_clients_row_goes_to_nobody_while_a_round_names_it(new_site):
    site = new_site()
    old = site.select(["ann"], 1, job="old")
    site.forget("ann")
    swept(site)
    site.play(1, ["bob"], 1)
    assert site.report(old, ["bob"], final=False).accepted == 0
    site.engine.erasure.delete_job(site.call(), "old")
    site.play(1, ["cy"], 1)
    assert site.state()["ids"] == ["", "cy", "bob"]
    assert (site.total("selected"), site.total("completed")) == (2, 2)


def test_a_sweep_spares_what_is_named_while_it_reads(new_site):
    site, other, ids = new_site(), new_site(), named(range(50))
    site.cancel(site.select(ids, 1, job="gone"))
    site.mirror.connection.redis.hset(site.mirror.keys.rounds, "1", b"")
    read = site.mirror.retained_serials
    site.mirror.retained_serials = lambda: (read(), other.play(1, ids[:20], 1))[0]
    swept(site)
    assert set(ids[:20]) <= stored(site)
    assert len(stored(site)) <= 21


@pytest.mark.parametrize("seed", range(3))
def test_mirrors_agree_and_lose_no_history_while_rows_are_reused(new_site, monkeypatch, seed):
    monkeypatch.setattr(log, "_CHECKPOINT_COMMITS", 5)
    monkeypatch.setattr(writes, "ROUND_BYTES", 3_000)
    rng, sites, counts = random.Random(seed), [new_site(), new_site()], {}
    for step in range(60):
        site = rng.choice(sites)
        ids = [
            number if number % 3 else f"id-{number}"
            for number in rng.sample(range(step * 10, step * 10 + 90), 30)
        ]
        round_ = site.select(ids, 3)
        rng.choice(sites).report(round_)
        for client in map(str, round_.primary):
            counts[client] = counts.get(client, 0) + 1
        if rng.random() < 0.3:
            rng.choice(sites).forget(gone := rng.choice(sorted(counts)))
            del counts[gone]
        if rng.random() < 0.3:
            swept(rng.choice(sites))
        if rng.random() < 0.2:
            assert sites[0].state() == sites[1].state() == new_site().state()
    copy = new_site(population=f"{site.population}-copy")
    copy.restore(site.exported())
    assert copy.state() == site.state()
    stats = copy.queries.stats(copy.call(), "job", "server", Ids.of("ids", list(counts)))
    assert stats["completed"].tolist() == list(counts.values())
    assert copy.total("completed") == sum(counts.values())
    assert copy.mirror.population.directory.size < 500


def test_a_job_costs_what_it_picks_and_not_what_the_population_holds(new_site):
    site, ids = new_site(), np.arange(200_000)
    site.register(ids)
    site.play(1, ids, 10, job="first")
    before = site.mirror.nbytes
    site.play(10, ids, 30, job="second")
    site.state()
    assert site.mirror.nbytes - before < 1 << 20


def test_check_ins_count_against_the_budget_of_a_commit(new_site):
    site = new_site(budget=4 << 20)
    site.mirror.check_ins.append(ClientColumns(Ids(np.arange(40_000, dtype=np.uint64))), 60_000)
    assert site.mirror.check_ins.follow().nbytes > 3 << 20
    with pytest.raises(LimitExceeded, match="MiB in the population"):
        site.register(range(20_000))
    site.mirror.check_ins.delete()
    site.register(range(20_000))


def test_a_full_population_stays_within_the_budget_and_pruning_makes_room(new_site, monkeypatch):
    site = new_site(budget=8 << 20)

    def fill(start):
        with pytest.raises(LimitExceeded, match="prune"):  # noqa: PT012
            for start in range(start, start + 10**6, 1_000):  # noqa: B020
                site.play(1, named(range(start, start + 1_000)), 1_000, strategy="oort")
        return site.mirror.population.directory.clients

    full = fill(0)
    site.engine.store.get("small")
    site.engine.store.trim()
    assert 4 << 20 < site.mirror.nbytes < 8 << 20
    assert site.mirror in site.engine.store.held()
    monkeypatch.setattr(writes, "ROUND_BYTES", 0)
    site.play(1, named([0]), 1)
    assert site.engine.erasure.prune(site.call(), -5).pruned == full
    assert site.mirror.nbytes < 2 << 20
    assert fill(10**6) > 0.8 * full


def test_asking_about_a_population_that_does_not_exist_evicts_nobody(new_site):
    site = new_site()
    site.play(1)
    store = RedisStore(site.connection, most=1)
    held = store.find(site.population)
    assert store.find("misspelt") is not held
    assert store.held() == [held]
