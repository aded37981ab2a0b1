"""The adapters apply a cohort's deadline and work."""

import dataclasses
import functools
import itertools
import time

import pytest

from cohortd import Job
from cohortd.adapters import open_round, rounds
from cohortd.adapters.metrics import MetricReader, Reply
from cohortd.columns import Outcome
from tests.integrations import nvflare_sites
from tests.integrations.flower_nodes import LegacyApi, MessageApi, WorkflowApi, slowly, stats
from tests.support import eventually


@pytest.fixture
def planned(monkeypatch):
    """Every cohort gets a deadline of 0.1 s, and if it asks for work, 1, 2, 3... in its order."""
    select = Job.select

    @functools.wraps(select)
    def plan(job, *args, **options):
        cohort = select(job, *args, **options)
        work = [1.0 + at for at in range(len(cohort.primary))] if options.get("work") else None
        return dataclasses.replace(cohort, deadline_seconds=0.1, work=work)

    monkeypatch.setattr(Job, "select", plan)
    monkeypatch.setattr(rounds, "_SHORTEST_DEADLINE", 0)


@pytest.mark.parametrize("api", [MessageApi, LegacyApi, WorkflowApi])
def test_a_round_ends_at_its_deadline_and_blames_nobody(api, federation, new_job, gate, planned):
    federation.connect("a"), federation.connect("b", on_train=slowly(0.3), value=3.0)  # b makes up the half
    slow, job = federation.connect("c", "d", on_train=gate.wait, value=100.0), new_job(None)
    assert api.run(federation, api.wrap(api.fedavg(), job)) == pytest.approx(2)
    assert {(s.failed, s.leased) for s in stats(job, slow)} == {(0, True)}
    gate.set()
    eventually(lambda: {(s.completed, s.failed, s.leased) for s in stats(job, slow)} == {(1, 0, False)})


@pytest.mark.parametrize(
    ("named", "minimum", "options"),
    [(None, 3, {}), ("uniform", 1, {}), (None, 1, {"deadline": False}), ("fair", 1, {"private": True})],
    ids=["minimum", "exact", "off", "private"],
)
def test_a_deadline_gives_way(api, federation, new_job, named, minimum, options, planned):
    federation.connect("a", "b"), federation.connect("slow", on_train=slowly(0.5), value=4.0)
    strategy = api.wrap(api.fedavg(minimum=minimum), new_job(named), **options)
    assert api.run(federation, strategy) == pytest.approx(2)


def test_a_strategy_that_accepts_no_failures_gets_everyone(federation, new_job, planned):
    federation.connect("a", "b"), federation.connect("slow", on_train=slowly(0.5), value=4.0)
    strategy = LegacyApi.wrap(LegacyApi.fedavg(accept_failures=False), new_job(None))
    assert LegacyApi.run(federation, strategy) == pytest.approx(2)


@pytest.mark.parametrize("private", [False, True])
def test_each_node_is_told_its_own_work(api, federation, new_job, private, planned):
    sites = {str(site.node): site for site in federation.connect(*"abc")}
    strategy = api.wrap(api.fedavg(minimum=3), new_job("fair"), work=(0.5, 3), private=private)
    api.run(federation, strategy)
    told = [sites[str(node)].config.get("work") for node in strategy.cohort.primary]
    assert told == ([None] * 3 if private else [1, 2, 3])


def test_the_services_own_plan_is_applied(api, federation, new_job, gate):
    sites, job = federation.connect(*"abcd"), new_job(None)
    strategy = api.wrap(api.fedavg(), job, work=(0.5, 3))
    api.run(federation, strategy, rounds=2)
    eventually(lambda: not any(s.leased for s in stats(job, sites)))
    sites[0].on_train = gate.wait
    api.run(federation, strategy, timeout=600)
    assert [(s.failed, s.leased) for s in stats(job, sites[:1])] == [(0, True)]
    assert sorted(site.config["work"] for site in sites) == sorted(strategy.cohort.work)


def test_nvflare_applies_both(fedavg, gate, planned):
    sites = [nvflare_sites.Site(name) for name in "ab"]
    sites.append(nvflare_sites.Site("slow", value=100.0, on_train=gate.wait))
    assert nvflare_sites.run(fedavg(options={"min_count": 2, "work": (0.5, 3)}), sites) == [1.0]
    assert sorted(site.config["work"][site.name] for site in sites[:2]) in ([1, 2], [1, 3], [2, 3])


def test_the_transfer_time_is_what_training_leaves():
    metrics = [{"train_time": 7}, {"transfer_seconds": 1}, {"train_seconds": 99}, {"duration_seconds": 2e9}]
    replies = {at: Reply(Outcome.COMPLETED, 10.0, each) for at, each in enumerate(metrics)}
    columns = MetricReader(None).results(replies, withhold=True).columns
    assert list(columns["duration_seconds"]) == [10] * 4
    assert list(columns["transfer_seconds"]) == pytest.approx([3, 1, float("nan"), float("nan")], nan_ok=True)


@pytest.mark.parametrize("api", [MessageApi, LegacyApi, WorkflowApi])
@pytest.mark.parametrize(("named", "mean"), [(None, 1), ("fair", 2)])
def test_the_default_strategy_gives_the_first_round_a_deadline(
    api, federation, new_job, monkeypatch, named, mean
):
    monkeypatch.setattr(open_round, "_POLLING_SECONDS", 0)
    sites, turns, job = federation.connect(*"abcd"), itertools.count(), new_job(named)

    def second_is_slow(site):
        if next(turns):
            site.value = 3.0
            time.sleep(2)

    for site in sites:
        site.on_train = functools.partial(second_is_slow, site)
    assert api.run(federation, api.wrap(api.fedavg(0.5), job)) == pytest.approx(mean)
    eventually(lambda: sum(s.completed for s in stats(job, sites)) == 2)
