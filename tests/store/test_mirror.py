"""A mirror must equal Redis however it got there: by its own commits, by the log, or by loading."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from prometheus_client import REGISTRY

from cohortd import LimitExceeded, NotFound, Unavailable
from cohortd.errors import Unsupported
from cohortd_server.engine import transaction
from cohortd_server.engine.transaction import CallContext
from cohortd_server.selection.state.population import Changes
from cohortd_server.store import commit_lock
from cohortd_server.store.redis import loader, log, mirror, paging, table_pages, writes
from cohortd_server.store.redis.keys import Keys
from cohortd_server.store.redis.stored_format import FORMAT
from tests.support import contents, eventually


def loads():
    return REGISTRY.get_sample_value("cohortd_mirror_loads_total")


@pytest.fixture
def short_log(monkeypatch):
    monkeypatch.setattr(log, "_CHECKPOINT_COMMITS", 4)
    monkeypatch.setattr(log, "_LOG_COMMITS", 12)


@pytest.fixture
def between_batches(monkeypatch):
    """Runs a function of the test's after each small batch of pages that a load reads."""
    monkeypatch.setattr(loader, "_TABLE_PAGES_PER_READ", 20)
    read = loader.hash_batches

    def arrange(action):
        batches = itertools.count()

        def read_and_act(*arguments):
            for batch in read(*arguments):
                yield batch
                action(next(batches))

        monkeypatch.setattr(loader, "hash_batches", read_and_act)

    return arrange


@pytest.mark.usefixtures("short_log")
@pytest.mark.parametrize("ids", [range(150), [f"phone-{n}" if n % 70 > 60 else n for n in range(150)]])
def test_a_new_mirror_equals_the_old_after_every_commit(new_site, ids):
    sites = [new_site(), new_site()]
    for number in range(8):
        one, other = sites[number % 2], sites[1 - number % 2]
        round_ = one.select(ids, 20, job=f"job-{number % 3}")
        for site, reported, final in (
            (other, slice(3), False),
            (one, slice(9), True),
            (other, slice(12), True),
        ):
            newcomer = new_site()
            assert newcomer.state() == one.state() == other.state()
            site.report(round_, round_.primary[reported], final)
    assert sum(newcomer.total("completed", f"job-{number}") for number in range(3)) == 8 * 12


@pytest.mark.usefixtures("short_log")
def test_a_round_that_comes_from_a_checkpoint_takes_results_in_parts(new_site):
    site = new_site()
    round_ = site.select(range(500, 504), 4)
    site.play(5)
    newcomer = new_site()
    assert newcomer.report(round_, [500], final=False).accepted == 1
    assert newcomer.report(round_, [500, 501], final=False).accepted == 1
    assert new_site().state() == site.state() == newcomer.state()


@pytest.mark.usefixtures("short_log")
def test_a_mirror_reloads_only_once_it_has_fallen_off_the_log(new_site, store, population):
    busy, idle = new_site(), new_site()
    busy.play(10)
    idle.state()
    before = loads()
    busy.play(4)
    assert idle.state() == busy.state()
    assert loads() == before
    busy.play(20)
    assert store.xlen(Keys(population).log) <= 12 + 4
    assert idle.state() == busy.state()
    assert loads() == before + 1


@pytest.mark.usefixtures("short_log")
def test_a_load_is_right_while_others_commit_far_more_than_the_log_holds(new_site, between_batches):
    writer = new_site()
    writer.play(3, range(1_000), 1_000)
    arrivals = itertools.count(1_000, 10)
    between_batches(lambda _: writer.play(2, range(next(arrivals)), 200))
    before = loads()
    assert new_site().state() == writer.state()
    assert next(arrivals) > 1_100
    assert loads() == before + 1


@pytest.mark.usefixtures("short_log")
def test_a_load_misses_no_page_when_redis_restarts_in_the_middle(new_redis, new_site, between_batches):
    server = new_redis()
    writer = new_site(server.url)
    writer.play(1, range(3_000), 3_000)
    writer.play(4)
    between_batches(lambda batch: batch == 15 and (server.kill(), server.start()))
    reader = new_site(server.url)
    with suppress(Unavailable):
        reader.state()
    assert reader.state() == writer.state()


@pytest.mark.usefixtures("short_log")
def test_a_load_starts_again_when_redis_is_flushed_in_the_middle(new_redis, new_site, between_batches):
    server = new_redis()
    writer = new_site(server.url)
    writer.play(3, range(1_000), 1_000)
    between_batches(
        lambda batch: batch == 3 and (server.redis.flushall(), writer.play(1, range(5_000, 5_009)))
    )
    reader = new_site(server.url)
    assert reader.state() == writer.state()
    assert reader.total("selected") == 5


def test_a_flush_is_noticed_before_the_next_decision(new_redis, new_site):
    server = new_redis()
    site = new_site(server.url)
    old = site.select(range(4), 4)
    server.redis.flushall()
    server.redis.script_flush()
    assert len(site.select(range(4), 4).primary) == 4
    with pytest.raises(NotFound):  # though a new round has its number
        site.report(old)
    assert site.total("selected") == 4


@pytest.mark.parametrize("rounds_since", [0, 2, 3, 5])
def test_a_restore_is_noticed_however_far_the_new_history_has_gone(new_redis, new_site, rounds_since):
    server = new_redis("--enable-debug-command", "local")
    stale, busy = new_site(server.url), new_site(server.url)
    stale.play(2)
    server.redis.save()
    stale.play(3)
    server.redis.execute_command("DEBUG RELOAD NOSAVE")
    busy.play(rounds_since)
    stale.play(1)
    assert stale.total("completed") == 5 * (2 + rounds_since + 1)
    assert stale.state() == busy.state() == new_site(server.url).state()


@pytest.mark.usefixtures("short_log")
def test_a_full_redis_refuses_new_rounds_and_lets_the_open_ones_end(new_redis, new_site, population):
    server = new_redis()
    site = new_site(server.url)
    reported, cancelled = site.select(range(20), 5), site.select(range(20), 5, "repeated")
    site.select(range(20), 5, lease_seconds=0.001)
    server.redis.config_set("maxmemory", 1)
    server.redis.script_flush()
    time.sleep(0.01)

    newcomer = new_site(server.url)
    assert np.count_nonzero(newcomer.state()["leases"]) == 10
    before = contents(server.redis, population)
    with pytest.raises(LimitExceeded, match="Redis is full"):
        newcomer.select(range(20), 5)
    assert contents(server.redis, population) == before
    assert newcomer.select(range(20), 5, "repeated") == cancelled
    assert newcomer.report(reported).accepted == 5
    site.cancel(cancelled)
    server.redis.config_set("maxmemory", 0)
    assert len(site.select(range(20), 20).primary) == 20


def test_receipts_and_ended_rounds_stay_within_their_budgets(new_site, store, population, monkeypatch):
    monkeypatch.setattr(writes, "RECEIPT_BYTES", 4_000)
    monkeypatch.setattr(writes, "ROUND_BYTES", 4_000)
    site, keys = new_site(), Keys(population)
    first = site.select(range(5), 5)
    site.report(first)
    site.play(40)
    for archive, order in ((keys.receipts, keys.receipt_order), (keys.rounds, keys.round_order)):
        held = store.hgetall(archive)
        assert 1_000 < sum(map(len, held.values())) <= 4_000
        assert sorted(store.lrange(order, 0, -1)) == sorted(held)
    with pytest.raises(NotFound, match="no longer retains"):
        site.report(first)


def test_a_newer_format_is_refused_by_old_and_new_mirrors(new_site, store, population):
    site = new_site()
    site.play(1)
    store.hset(Keys(population).head, mapping={"format": FORMAT + 1, "token": "of a newer release"})
    before = contents(store, population)
    for replica in (site, new_site()):
        with pytest.raises(Unsupported, match="upgrade cohortd"):
            replica.play(1)
    assert contents(store, population) == before


def test_a_slow_replica_is_not_starved_by_quick_ones(new_site, population):
    slow, stop, decisions = new_site(), threading.Event(), []

    def hammer(site):
        rounds = 0
        while not stop.is_set():
            site.play(1)
            rounds += 1
        return rounds

    def decide(_):
        decisions.append(time.sleep(0.05))
        return None, Changes()

    with ThreadPoolExecutor() as pool:
        quick = [pool.submit(hammer, new_site()) for _ in range(2)]
        try:
            for _ in range(10):
                transaction.write(
                    slow.mirror, CallContext(population, deadline=time.monotonic() + 60), decide, None
                )
        finally:
            stop.set()
    assert len(decisions) <= 40
    assert all(rounds.result() for rounds in quick)


def test_a_replica_with_calls_queued_keeps_the_commit_lock_for_a_while(new_site, store, monkeypatch):
    busy, other = new_site(), new_site()
    keys, queued = busy.mirror.keys, busy.mirror.commit_lock.queued
    monkeypatch.setattr(transaction, "_MIN_LOCK_MS", 60_000)
    monkeypatch.setattr(commit_lock, "_CONTENDED_SECONDS", 600)
    monkeypatch.setattr(commit_lock, "_KEEP_SECONDS", 600)
    other.play(1)
    busy.mirror.commit_lock.note_contention()
    queued.add(0)
    first = busy.select(range(10), 5)
    holder = store.get(keys.commit_lock)
    busy.state()  # a read must not make it forget the lock
    second = busy.select(range(10), 5)
    assert holder
    assert store.get(keys.commit_lock) == holder
    assert sorted(first.primary + second.primary) == list(range(10))

    monkeypatch.setattr(commit_lock, "_KEEP_SECONDS", 0)
    store.set(keys.next_holder, "the other")
    busy.state()
    assert store.get(keys.commit_lock) != holder
    assert not store.exists(keys.next_holder)


def test_a_replica_that_was_stalled_does_not_take_the_commit_lock_for_long(new_site, store, population):
    stalled, rival, holds = new_site(), new_site(), []

    def decide(held):
        holds.append(store.pttl(held.keys.commit_lock))
        if len(holds) == 1:
            time.sleep(1)
            rival.play(1)
        return None, Changes()

    transaction.write(stalled.mirror, CallContext(population), decide, None)
    assert max(holds) <= 2_000
    assert not store.exists(stalled.mirror.keys.commit_lock)


@pytest.fixture
def early_pages(monkeypatch):
    monkeypatch.setattr(paging, "_MIN_CLIENTS", 0)
    monkeypatch.setattr(paging, "_WAIT_SECONDS", 30)
    monkeypatch.setattr(mirror, "_FRESH_SECONDS", 600)


def play_and_page(site, redis, ids):
    site.play(1, ids)
    eventually(lambda: len(set(redis.hmget(site.mirror.keys.head, "paged", "sequence"))) == 1)
    paging._background.submit(int).result()


@pytest.mark.usefixtures("early_pages")
def test_pages_written_between_rounds_spare_the_checkpoint(new_redis, new_site):
    server = new_redis()
    site = new_site(server.url)
    for _ in range(31):
        play_and_page(site, server.redis, range(2_000))
    site.select([0], 1)
    site.select([1], 1)
    assert not server.redis.exists(site.mirror.keys.checkpoint)
    server.redis.config_resetstat()
    site.select([2], 1)
    assert server.redis.exists(site.mirror.keys.checkpoint)
    assert server.redis.info("commandstats")["cmdstat_hset"]["calls"] <= 5  # head, receipt, three pages
    assert new_site(server.url).state() == site.state()


@pytest.mark.usefixtures("early_pages")
def test_a_large_cohort_is_checkpointed_before_the_next_round(new_site, store):
    site = new_site()
    site.play(1, range(10_000), 10_000)
    eventually(lambda: store.exists(site.mirror.keys.checkpoint))
    assert new_site().state() == site.state()


@pytest.mark.usefixtures("short_log")
@pytest.mark.parametrize("lost", [None, 0, 2])
def test_many_pages_go_in_short_scripts_of_which_a_failover_may_lose_one(new_site, monkeypatch, lost):
    monkeypatch.setattr(table_pages, "PAGES_PER_SCRIPT", 25)
    site, scripts = new_site(), itertools.count()
    send = site.connection.write_pages
    site.connection.write_pages = lambda *call: next(scripts) == lost or send(*call)
    site.play(3, range(300), 300)
    assert next(scripts) == (6 if lost is None else lost + 2)  # the rest go with the commit
    assert new_site().state() == site.state()


@pytest.mark.usefixtures("early_pages", "short_log")
def test_a_checkpoint_makes_up_for_pages_that_a_failover_lost(new_redis, new_site):
    server = new_redis()
    site = new_site(server.url)
    site.cancel(site.select(range(5), 5))
    paging._background.submit(int).result()
    assert server.redis.hget(site.mirror.keys.head, "paged") == b"2"
    site.select([100], 1)
    site.select([101], 1)
    server.redis.delete(*server.redis.keys("*:table:*"))
    server.redis.hdel(site.mirror.keys.head, "paged")
    site.select([200], 1)
    assert server.redis.exists(site.mirror.keys.checkpoint)
    assert new_site(server.url).state() == site.state()


@pytest.mark.usefixtures("early_pages", "short_log")
def test_pages_that_arrive_late_do_not_undo_newer_ones(new_site):
    slow, quick, held_up = new_site(), new_site(), []
    send = slow.connection.write_pages
    slow.connection.write_pages = lambda *call: held_up.append(call)
    slow.play(1, range(5))
    eventually(lambda: held_up)
    quick.play(2, range(5))
    quick.select([9], 1)
    assert not send(*held_up[0])
    assert new_site().state() == quick.state()


@pytest.mark.usefixtures("short_log")
def test_erasures_reach_a_mirror_by_the_log_and_by_loading(new_site):
    site, follower, ids = new_site(), new_site(), [f"phone-{number}" for number in range(80)]
    for erase in (
        lambda: site.forget("phone-7"),
        lambda: site.engine.erasure.delete_job(site.call(), "job"),
    ) * 2:
        follower.state()
        site.play(1, ids, 80)
        erase()
        site.play(1, ids[5:9], 4)  # the same names again
        assert follower.state() == site.state() == new_site().state()
