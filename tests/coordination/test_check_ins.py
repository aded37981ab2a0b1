"""Gateways check devices in, and jobs choose among them."""

import asyncio

import numpy as np
import pytest

from cohortd import (
    AsyncClient,
    Candidates,
    Client,
    Constraints,
    Filters,
    Groups,
    InvalidRequest,
    LimitExceeded,
    NotEnoughClients,
    Presence,
    Results,
    Where,
)
from cohortd.fallback import SELF_SIZING
from cohortd_server.cli.local import local_service
from cohortd_server.selection.strategies import registry
from cohortd_server.simulation.client import SimulatedClient

LARGE = 60_000


@pytest.fixture
def fleet(client, population):
    return client.population(population)


@pytest.fixture
def other_fleet(other_client, population):
    return other_client.population(population)


def names(size, prefix="d"):
    return [f"{prefix}{number}" for number in range(size)]


def assigned(fleet, gateway):
    return {it.id for it in fleet.check_in([], gateway=gateway).assignments}


def test_each_gateway_gets_its_members_until_they_have_a_result(fleet, other_fleet, new_job):
    fleet.check_in(names(5), gateway="eu")
    other_fleet.check_in([7, 8, 9], gateway="us")
    assert fleet.presence() == Presence(devices=8, gateways={"eu": 5, "us": 3})
    job = new_job()
    cohort = job.select(count=7, backups=1, model_version=3)
    assert cohort.gateways == dict.fromkeys(names(5), "eu") | dict.fromkeys([7, 8, 9], "us")
    for gateway in ("eu", "us", "eu"):
        assert assigned(other_fleet, gateway) == {
            it for it in cohort.primary if cohort.gateways[it] == gateway
        }
    first = cohort.primary[0]
    (own,) = fleet.check_in([first], gateway="asia", listed_only=True).assignments
    assert (own.id, own.job, own.round_id, own.model_version) == (first, "job", cohort.round_id, 3)
    assert first not in assigned(other_fleet, "eu") | assigned(other_fleet, "us")
    job.report(cohort, [first], final=False)
    assert assigned(other_fleet, "asia") == set()
    (backup,) = job.promote(cohort)
    assert backup in assigned(fleet, cohort.gateways[backup])
    job.cancel(cohort)
    assert assigned(fleet, "eu") == assigned(fleet, "us") == set()


def test_a_late_check_out_spares_a_device_that_moved(fleet, other_fleet, new_job):
    fleet.check_in(["a", "b", "c"], gateway="eu")
    other_fleet.check_in(["a"], gateway="us")
    assert fleet.check_out(["a", "b", "b", "never"], gateway="eu") == 1
    assert sorted(new_job().select(count=5, dry_run=True).primary) == ["a", "c"]
    assert other_fleet.check_out(["a", "c"]) == 2
    with pytest.raises(NotEnoughClients, match="no device is checked in"):
        new_job().select(count=1, constraints=Constraints(where=[Where("os", one_of=["ios"])]))


def test_a_check_in_replaces_the_columns_and_the_lifetime_of_the_last():
    client = SimulatedClient()
    fleet, job = client.population(), client.job("job", filters=Filters(min_battery=0.5))
    fleet.check_in(Candidates(["a", "b", "c"], battery_level=[0.1, 0.1, 0.9]), ttl_seconds=100)
    fleet.check_in(["a"], ttl_seconds=10)
    for step, expected in ((9.9, ["a", "c"]), (0.2, ["c"]), (90, [])):
        client.now += step
        assert sorted(job.select(count=3, min_count=0, dry_run=True).primary) == expected


@pytest.mark.parametrize("strategy", sorted(set(registry.strategy_classes()) - set(SELF_SIZING)))
def test_a_strategy_chooses_as_it_would_from_a_list(fleet, new_job, other_client, strategy):
    rng, size = np.random.default_rng(0), 200
    columns = {
        "battery_level": rng.random(size),
        "num_samples": rng.integers(1, 99, size),
        "latency_seconds": 1 + rng.random(size),
        "label_counts": rng.integers(1, 9, (size, 4)),
        "region": rng.choice(["north", "south", "east"], size),
    }
    ids, versions = np.array(names(size)), rng.choice(["9.1", "10.2", "11"], size)

    def part(at):
        own = {name: values[at] for name, values in columns.items()}
        return Candidates(ids[at], attributes={"os": versions[at]}, **own)

    fleet.check_in(part(slice(80, None)), gateway="eu")
    fleet.check_in(part(slice(80)), gateway="us")
    job = new_job(strategy, on=other_client, filters=Filters(min_battery=0.2))
    rules = Constraints(where=[Where("os", at_least="10")], blocked=["d3"])
    listed, present = (
        job.select(sent, 10, seed=1, constraints=rules, dry_run=True) for sent in (part(slice(None)), None)
    )
    assert (present.primary, present.excluded) == (listed.primary, listed.excluded)
    assert present.weights == listed.weights


def test_a_repeat_gives_the_same_cohort_after_the_fleet_has_changed(fleet, new_job, other_client):
    fleet.check_in([*range(50)], gateway="eu")
    first = new_job().select(count=5, backups=2, request_id="once", keep_alive=False)
    fleet.check_out(range(50))
    again = new_job(on=other_client).select(count=5, backups=2, request_id="once", keep_alive=False)
    assert (again.primary, again.backup, again.gateways) == (first.primary, first.backup, first.gateways)
    assert {it.id for it in new_job().clients().items} == set(map(str, first.primary + first.backup))


def test_a_large_fleet_is_sampled_and_still_judged_whole(fleet, new_job, other_client):
    battery, chips = np.full(LARGE, 0.9), np.full(LARGE, "cpu")
    battery[::4], chips[[5, 50_001, 59_999]] = 0.1, "gpu"
    fleet.check_in(Candidates(names(LARGE), battery_level=battery, attributes={"chip": chips}), gateway="eu")
    fleet.check_in(["far"], gateway="us")
    job, elsewhere = new_job(None), new_job(None, on=other_client)

    def chosen(**constraints):
        return job.select(count=3, constraints=Constraints(**constraints), dry_run=True).primary

    for seed in range(3):
        expected = elsewhere.select(count=20, seed=seed, filters=Filters(min_battery=0.5), dry_run=True)
        cohort = job.select(count=20, seed=seed, filters=Filters(min_battery=0.5))
        assert cohort.primary == expected.primary
        assert cohort.excluded["low_battery"] == pytest.approx(LARGE / 4, rel=0.2)
        assert job.round(cohort).candidates == LARGE + 1
        job.report(cohort, cohort.primary)
    assert sorted(chosen(where=[Where("chip", one_of=["gpu"])])) == ["d5", "d50001", "d59999"]
    assert chosen(required=["d77"], preferred=["d78"])[:2] == ["d77", "d78"]
    assert "far" in chosen(groups=Groups(by="gateway", at_least=1))
    with pytest.raises(NotEnoughClients) as refusal:
        job.select(count=4, min_count=4, constraints=Constraints(where=[Where("chip", one_of=["gpu"])]))
    assert refusal.value.excluded == {"attribute:chip": LARGE - 2}
    assert len(job.select(fraction=0.001, dry_run=True).primary) == 60
    for filters, eligible in ((None, LARGE + 1), (Filters(min_battery=0.5), 0.75 * LARGE + 1)):
        cohort = new_job("uniform").select(count=10, filters=filters, dry_run=True)
        assert cohort.inclusion_probability == pytest.approx([10 / eligible] * 10, rel=1e-9)
        assert cohort.weights == pytest.approx([0.1] * 10, rel=1e-9)
    drawn = new_job("poisson", params={"rate": 0.01}).select(dry_run=True).primary
    assert len(drawn) == pytest.approx(600, rel=0.3)


def test_a_small_fleet_comes_back_together_and_a_large_one_spread_out():
    client, moments, waits = SimulatedClient(), set(), []
    fleet = client.population()
    for device in range(20):
        client.now += 0.7
        reply = fleet.check_in([device], ttl_seconds=120 + device % 2)
        assert reply.retry_spread_seconds == 0
        moments.add(round(client.now + reply.retry_after_seconds, 2))
    assert len(moments) == 1
    fleet.check_in(range(5_000))
    for device in range(100):
        reply = fleet.check_in([device], ttl_seconds=100)
        assert 0 < reply.retry_after_seconds < reply.retry_after_seconds + reply.retry_spread_seconds < 100
        waits.append(reply.retry_after_seconds)
    assert np.ptp(waits) > 20


def test_forgetting_and_deleting_reach_check_ins(client, fleet, other_fleet, population):
    fleet.check_in(["a", "b"])
    assert other_fleet.presence().devices == 2
    assert client.forget("a", population).known
    assert other_fleet.presence().devices == 1
    client.delete_population(population)
    assert other_fleet.presence() == Presence(devices=0, gateways={})


@pytest.mark.parametrize(
    ("devices", "options", "error", "words"),
    [
        (["a", "a"], {}, InvalidRequest, "duplicate id"),
        (["a"], {"ttl_seconds": 0}, InvalidRequest, "ttl_seconds is 0"),
        (["a"], {"ttl_seconds": float("nan")}, InvalidRequest, "ttl_seconds is nan"),
        (["a"], {"ttl_seconds": 1e6}, InvalidRequest, "to 86400"),
        (["a"], {"gateway": "g" * 300}, LimitExceeded, "bytes in gateway"),
        (np.arange(2_000_001), {}, LimitExceeded, "limit of 2,000,000"),
        (Candidates(["a"], label_counts=[[1, 2, 3]]), {}, InvalidRequest, "3 classes"),
        (Candidates(["a"], attributes={"gateway": ["x"]}), {}, InvalidRequest, "rename it"),
        (Candidates(["a"], attributes={name: [1] for name in names(32)}), {}, LimitExceeded, "attributes"),
    ],
)
def test_a_bad_check_in_is_refused_whole(fleet, other_fleet, devices, options, error, words):
    other_fleet.check_in(Candidates(["first"], label_counts=[[1, 2]], attributes={"os": ["ios"]}))
    with pytest.raises(error, match=words):
        fleet.check_in(devices, **options)
    assert fleet.presence().devices == 1


def test_asyncio_has_the_same_calls(targets, population):
    async def run():
        async with AsyncClient(targets[0]) as client:
            fleet = client.population(population)
            await fleet.check_in(["a", "b"], gateway="eu")
            assert await fleet.check_out(["b"]) == 1
            cohort = await client.job("job", population=population).select(count=2)
            assert (cohort.gateways, (await fleet.presence()).devices) == ({"a": "eu"}, 1)

    asyncio.run(run())


@pytest.mark.parametrize("leavers", ["newcomers", "regulars"])
def test_a_job_learns_from_the_length_of_a_stay_who_will_leave(leavers):
    client, picks = SimulatedClient(), []
    fleet, job = client.population(), client.job("job")
    for wave in range(60):  # each is here for two rounds, and has no record until it is too late to use
        newcomers, regulars = names(200, f"wave-{wave}-"), names(200, f"wave-{wave - 1}-")
        client.now += 3_000
        fleet.check_in(newcomers + regulars, ttl_seconds=3_001)
        fleet.check_out(names(200, f"wave-{wave - 2}-"))
        cohort = job.select(count=20, seed=0, keep_alive=False)
        leaving = set(newcomers if leavers == "newcomers" else regulars)
        job.report(cohort, [device for device in cohort.primary if device not in leaving])
        picks += [device in leaving for device in cohort.primary]
    assert np.mean(picks[-400:]) < 0.1


@pytest.mark.parametrize("strategy", ["adaptive", "ucb", "fair"])
def test_a_sample_reuses_devices_as_the_whole_list_would(strategy):
    seconds, distinct = np.random.default_rng(0).lognormal(3, 0.7, LARGE), []
    for candidates in (np.arange(LARGE), None):
        client, used = SimulatedClient(), set()
        client.population().check_in(np.arange(LARGE))
        job = client.job("job", strategy=strategy)
        for _ in range(30):
            cohort = job.select(candidates, 30, seed=0, keep_alive=False)
            job.report(cohort, Results(cohort.primary, duration_seconds=seconds[cohort.primary]))
            used.update(cohort.primary)
        distinct.append(len(used))
    assert distinct[1] == pytest.approx(distinct[0], rel=0.15)


def test_a_fleet_that_outgrows_the_memory_is_refused_and_its_devices_may_return(redis_url, population):
    flags = "--redis-url", redis_url, "--no-learner", "--mirror-memory-mb", "16"
    with local_service(*flags) as replica, Client(replica.address) as client:
        fleet = client.population(population)
        fleet.check_in(range(LARGE))
        with pytest.raises(LimitExceeded, match="mirror-memory-mb"):
            fleet.check_in(Candidates([0], label_counts=np.ones((1, 1_000))))
        with pytest.raises(LimitExceeded, match="mirror-memory-mb"):
            fleet.check_in(range(10 * LARGE))
        fleet.check_in(range(LARGE))
        assert fleet.presence().devices == LARGE
