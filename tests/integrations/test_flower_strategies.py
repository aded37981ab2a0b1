"""Both Flower adapters, under Flower's own round loops."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cohortd import Candidates, Client, Constraints, Filters, InvalidRequest, NotEnoughClients, Where
from cohortd.adapters.flower import AskNodes
from tests.integrations.flower_nodes import LegacyApi, MessageApi, crash, slowly, stats
from tests.support import eventually


def test_the_sdk_imports_no_framework():
    check = "import sys, cohortd, cohortd.adapters; assert not {'flwr', 'nvflare'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_strategy_sizes_the_cohort_and_cohortd_fills_it(api, federation, new_job):
    sites, job = federation.connect(*"abcdefgh"), new_job("fair")
    strategy = api.wrap(api.fedavg(fraction=0.25, minimum=2), job)
    api.run(federation, strategy, rounds=4)
    assert [site.trained for site in sites] == [1] * 8
    assert {(s.selected, s.completed, s.loss, s.num_samples, s.leased) for s in stats(job, sites)} == {
        (1, 1, 1.0, 7, False)
    }
    assert len(strategy.cohort.primary) == 2


@pytest.mark.parametrize(
    ("options", "invited"),
    [
        ({}, 3),
        ({"count": 1}, 1),
        ({"concurrency": 4}, 4),
        ({"fraction": 0.8}, 5),
        ({"count": 2, "backups": 2}, 4),
    ],
)
def test_select_options_pass_through(api, federation, new_job, options, invited):
    sites, job = federation.connect(*"abcdef"), new_job("reliable")  # which has backups by default
    api.run(federation, api.wrap(api.fedavg(fraction=0.5, minimum=3), job, **options))
    eventually(lambda: not any(s.leased for s in stats(job, sites)))  # backups can outlast the round
    assert sum(s.selected for s in stats(job, sites)) == invited
    assert [s.completed for s in stats(job, sites)] == [site.trained for site in sites]


def test_each_node_gets_its_own_outcome(api, federation, new_job):
    [slow] = federation.connect("slow", on_train=slowly(0.3))
    [broken] = federation.connect("broken", on_train=crash)
    [silent] = federation.connect("silent", silent=True)
    job = new_job()
    api.run(federation, api.wrap(api.fedavg(), job, straggler_seconds=0), timeout=3)
    eventually(lambda: not stats(job, [silent])[0].leased)
    found = stats(job, [slow, broken, silent])
    assert [(s.completed, s.failed, s.leased) for s in found] == [(1, 0, False), (0, 1, False), (0, 1, False)]
    assert found[0].mean_duration_seconds >= 0.3
    assert found[1].mean_duration_seconds is None


def test_a_model_that_never_went_out_blames_no_node(federation, new_job):
    sites, job = federation.connect("a", "b"), new_job()
    federation.grid.push_messages = lambda messages: []  # as Flower's grid answers a 413
    MessageApi.run(federation, MessageApi.wrap(MessageApi.fedavg(), job))
    assert [(s.selected, s.failed, s.leased) for s in stats(job, sites)] == [(1, 0, False)] * 2


def test_a_node_that_leaves_mid_round_has_failed(api, federation, new_job):
    [stays], [leaves] = federation.connect("stays"), federation.connect("leaves", silent=True)
    stays.on_train = lambda: federation.state.deactivate_node(leaves.node)
    job = new_job()
    api.run(federation, api.wrap(api.fedavg(), job))
    assert [(s.failed, s.mean_duration_seconds) for s in stats(job, [leaves])] == [(1, None)]


def test_metrics_can_be_named(api, federation, new_job):
    sites = federation.connect("a", metrics={"ce": 0.5, "gain": 0.25, "duration_seconds": 12.0})
    job = new_job()
    api.run(federation, api.wrap(api.fedavg(), job, metric_keys={"loss": "ce", "reward": "gain"}))
    assert [(s.loss, s.mean_reward, s.mean_duration_seconds) for s in stats(job, sites)] == [(0.5, 0.25, 12)]


def test_a_round_outlasts_its_lease(api, federation, new_job):
    [site], job, leased = federation.connect("a"), new_job(), []
    site.on_train = lambda: (time.sleep(2.5), leased.append(stats(job, [site])[0].leased))
    api.run(federation, api.wrap(api.fedavg(), job, lease_seconds=2))
    assert leased == [True]


@pytest.mark.parametrize("leasing", [False, True])
def test_evaluation_moves_nothing_of_training(api, federation, new_job, leasing):
    sites, job, scoring = federation.connect(*"abcd"), new_job("fair"), new_job(name="scoring")
    strategy = api.wrap(api.fedavg(fraction=0.5, evaluate=1.0), job, evaluation=scoring if leasing else None)
    seen, configure = [], strategy.strategy.configure_evaluate
    strategy.strategy.configure_evaluate = lambda *args: seen.append(stats(job, sites)[:]) or configure(*args)
    api.run(federation, strategy)
    assert [site.evaluated for site in sites] == [1] * 4
    after = stats(job, sites)
    for before in seen[0]:
        before.leased = False
    assert [after] == seen
    assert sum(s.selected for s in after) == 2
    assert [s.selected for s in stats(scoring, sites)] == [leasing] * 4


def test_a_representative_evaluation_sets_its_size_and_its_weights(api, federation, new_job):
    sites = federation.connect(*"abcdefgh", report={"num_samples": 10}, test_loss=0.0)
    federation.connect("large", report={"num_samples": 120}, test_loss=1.0)
    scoring = new_job("representative", "scoring", params={"error": 0.2, "confidence": 0.8})
    strategy = api.wrap(api.fedavg(evaluate=1.0), new_job(), evaluation=scoring, describe=AskNodes())
    seen, aggregate = [], strategy.aggregate_evaluate
    strategy.aggregate_evaluate = lambda *args, **named: seen.append(aggregate(*args, **named)) or seen[-1]
    api.run(federation, strategy)
    assert 0 < sum(site.evaluated for site in sites) < 8
    assert (seen[0][0] if isinstance(seen[0], tuple) else seen[0]["loss"]) == pytest.approx(0.6)


def test_an_evaluation_job_keeps_off_nodes_that_train_for_others(api, federation, new_job):
    busy, free = federation.connect("busy", "free")
    new_job(name="rival").select([busy.node], 1)
    api.run(federation, api.wrap(api.fedavg(evaluate=1.0), new_job(), evaluation=new_job(name="scoring")))
    assert (busy.trained, busy.evaluated, free.trained, free.evaluated) == (0, 0, 1, 1)


def test_a_round_waits_for_nodes_to_connect_and_come_free(api, federation, new_job, caplog):
    rival = new_job(name="rival")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(api.run, federation, api.wrap(api.fedavg(minimum=2), new_job(), wait_seconds=60))
        eventually(lambda: "0 of 2 needed are connected" in caplog.text)
        held = rival.select([federation.connect("a")[0].node], 1)
        federation.connect("b")
        eventually(lambda: "1 of 2 needed: 1 leased" in caplog.text)
        assert federation.trained() == {"a": 0, "b": 0}
        rival.cancel(held)
        run.result()
    assert federation.trained() == {"a": 1, "b": 1}


def test_a_private_strategy_never_gets_a_short_cohort(api, federation, new_job):
    sites, rival = federation.connect(*"abcd"), new_job(name="rival")
    held = rival.select([site.node for site in sites], 3)
    strategy = api.wrap(api.private(api.fedavg(fraction=0.5), clients=2), new_job(), wait_seconds=0.1)
    with pytest.raises(NotEnoughClients, match="1 of 2 needed: 3 leased"):
        api.run(federation, strategy)
    rival.cancel(held)
    api.run(federation, strategy, rounds=2)
    assert sum(site.trained for site in sites) == 4


@pytest.mark.parametrize("asking", [True, False])
def test_a_site_that_reconnects_keeps_its_history(api, federation, new_job, asking):
    old, _ = federation.connect("north", "south")

    def look_up(nodes):
        names = {str(site.node): site.name for site in federation.sites}
        return [names[str(node)] for node in nodes]

    job = new_job()
    strategy = api.wrap(api.fedavg(), job, describe=AskNodes() if asking else look_up)
    api.run(federation, strategy)
    [new] = federation.connect("north")  # while Flower still lists the old node
    api.run(federation, strategy, rounds=3)
    federation.state.deactivate_node(old.node)
    api.run(federation, strategy)
    assert (old.trained, new.trained, new.asked) == (1, 4, asking)
    assert [(s.selected, s.completed) for s in job.stats(["north", "south"])] == [(5, 5), (5, 5)]


def test_resource_reports_reach_the_filters_and_are_refreshed(api, federation, new_job):
    [flat] = federation.connect("flat", report={"battery_level": 0.1})
    federation.connect("full", report={"battery_level": 0.9})
    federation.connect("odd", report={"battery_level": "high", "colour": "red", "region": "x" * 999})
    federation.connect("mute")[0].describe = crash
    asking = AskNodes(max_age_seconds=0)
    strategy = api.wrap(api.fedavg(), new_job(), describe=asking, filters=Filters(min_battery=0.2))
    api.run(federation, strategy)
    assert strategy.cohort.excluded == {"low_battery": 1, "unavailable": 1}
    flat.report = {"battery_level": 0.5}
    api.run(federation, strategy)
    assert federation.trained() == {"flat": 1, "full": 2, "odd": 2, "mute": 0}


def test_constraints_see_the_attributes_that_nodes_report(api, federation, new_job):
    for name, version in [("old", "5.9"), ("new", "5.10")]:
        federation.connect(name, report={"app": version})
    federation.connect("unknown")
    recent = Constraints(where=[Where("app", at_least="5.10")])
    asking = AskNodes(attributes=["app"])
    api.run(federation, api.wrap(api.fedavg(), new_job(), describe=asking, constraints=recent))
    assert federation.trained() == {"old": 0, "new": 1, "unknown": 0}


@pytest.mark.parametrize(("rate", "trained"), [(1.0, 1), (1e-12, 0)])
def test_poisson_sets_its_own_size(api, federation, new_job, rate, trained):
    federation.connect(*"abcd")
    job = new_job("poisson", params={"rate": rate})
    api.run(federation, api.wrap(api.fedavg(fraction=0.5, minimum=2), job))
    assert federation.trained() == dict.fromkeys("abcd", trained)


def test_the_fallback_trains_through_an_outage(api, federation, closed_address):
    sites = federation.connect(*"abcd")
    with Client(closed_address, timeout=0.1) as client:
        strategy = api.wrap(api.fedavg(fraction=0.5), client.job("job", strategy="uniform", fallback=True))
        api.run(federation, strategy, rounds=2)
    assert strategy.cohort.fallback
    assert sum(site.trained for site in sites) == 4


def test_one_nodes_nonsense_cannot_stop_a_round(federation, new_job):
    federation.connect("a", "b", report={"label_counts": [1, 2, 3]})
    federation.connect("c", report={"label_counts": [1], "battery_level": 87})
    federation.connect("d", report={"label_counts": 5})
    MessageApi.run(federation, MessageApi.wrap(MessageApi.fedavg(), new_job(), describe=AskNodes()))
    assert federation.trained() == dict.fromkeys("abcd", 1)


def test_describe_can_give_columns(api, federation, new_job):
    sites = federation.connect(*"abc")

    def describe(nodes):
        ids = np.array(nodes, np.uint64)
        return Candidates(ids, available=ids == sites[1].node)

    api.run(federation, api.wrap(api.fedavg(), new_job(), describe=describe))
    assert federation.trained() == {"a": 0, "b": 1, "c": 0}


def test_a_strategy_that_raises_frees_its_cohort(api, federation, new_job):
    sites, job, inner = federation.connect(*"ab"), new_job(), api.fedavg()
    name = "configure_train" if api is MessageApi else "configure_fit"
    configure = getattr(inner, name)
    setattr(inner, name, lambda *args: (configure(*args), crash()))
    with pytest.raises(RuntimeError, match="out of memory"):
        api.run(federation, api.wrap(inner, job))
    assert {(s.selected, s.failed, s.leased) for s in stats(job, sites)} == {(1, 0, False)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cuont": 3}, "did you mean 'count'"),
        ({"dry_run": True}, "unleased"),
        ({"metric_keys": {"los": "ce"}}, "did you mean 'loss'"),
    ],
)
def test_mistakes_are_refused_at_once(api, new_job, settings, message):
    with pytest.raises(InvalidRequest, match=message):
        api.wrap(api.fedavg(), new_job(), **settings)


def test_a_strategy_of_the_other_api_is_sent_to_its_adapter(new_job):
    with pytest.raises(InvalidRequest, match="flower_legacy"):
        MessageApi.wrap(LegacyApi.fedavg(), new_job())


def test_evaluation_needs_a_job_of_its_own(api, new_job):
    with pytest.raises(InvalidRequest, match="another name"):
        api.wrap(api.fedavg(), new_job(), evaluation=new_job())
