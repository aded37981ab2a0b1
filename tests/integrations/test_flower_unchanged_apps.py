"""Apps that know nothing of cohortd: their clients, their metrics' names, and their client managers."""

import random

import pytest
from flwr.common import EvaluateIns
from flwr.server import SimpleClientManager
from flwr.server.strategy import FedAvg

from cohortd import Filters, InvalidRequest
from cohortd.adapters.flower import AskNodes
from cohortd.adapters.metrics import MetricReader, Reply
from cohortd.columns import Outcome
from tests.docs.pages import blocks
from tests.integrations.flower_nodes import LegacyApi, MessageApi, crash, slowly, stats


def test_the_manuals_first_snippet_feeds_the_default_strategy(api, federation, replicas, new_job, client):
    (_, snippet), *_ = blocks("docs/guides/flower.md", "python excerpt")
    sites = federation.connect("quick", describe=None) + federation.connect("slow", describe=None, size=50)
    sites[1].on_train, job = slowly(0.3), new_job()
    names = {
        "address": replicas[0].address,
        "name": "job",
        "population": job.population,
        "fedavg": api.fedavg(),
    }
    exec(snippet if api is MessageApi else snippet.replace(".flower ", ".flower_legacy "), names)
    api.run(federation, names["strategy"])
    quick, slow = stats(job, sites)
    assert (quick.loss, quick.num_samples, slow.num_samples) == (1.0, 7, 50)
    assert quick.mean_duration_seconds > 0
    assert slow.mean_duration_seconds >= 0.3
    assert [info.strategy for info in client.rounds(job.population).items] == ["adaptive"]


def test_a_node_with_a_wrong_clock_is_timed_by_the_server(federation, new_job):
    def skewed(message, context, call_next):
        reply = call_next(message, context)
        reply.metadata.created_at += 3600
        reply.metadata.ttl -= 3601
        return reply

    sites, job = federation.connect("a", mods=[skewed], on_train=slowly(0.3)), new_job()
    MessageApi.run(federation, MessageApi.wrap(MessageApi.fedavg(), job))
    assert 0.1 < stats(job, sites)[0].mean_duration_seconds < 3000


def test_nodes_with_no_code_to_describe_themselves_train(api, federation, new_job, caplog):
    sites, job = federation.connect("a", "b", describe=None), new_job()
    api.run(federation, api.wrap(api.fedavg(), job, describe=AskNodes()))
    assert [s.completed for s in stats(job, sites)] == [1, 1]
    assert "go by their node ids" in caplog.text


def test_a_handler_that_fails_everywhere_is_named(api, federation, new_job):
    federation.connect("a", "b", describe=crash)
    with pytest.raises(InvalidRequest, match=r"out of memory.*leave out describe"):
        api.run(federation, api.wrap(api.fedavg(), new_job(), describe=AskNodes()))


def test_a_round_that_waits_asks_again(api, federation, new_job):
    levels = iter([0.1, 0.9])
    federation.connect("a", describe=lambda: {"battery_level": next(levels)})
    asking, charged = AskNodes(retry_seconds=0), Filters(min_battery=0.5)
    api.run(federation, api.wrap(api.fedavg(), new_job(), describe=asking, filters=charged, wait_seconds=30))
    assert federation.trained() == {"a": 1}


@pytest.mark.parametrize(("fraction", "lines"), [(1.0, 1), (0.5, 0)])
def test_one_line_says_when_there_is_nothing_to_choose(api, federation, new_job, caplog, fraction, lines):
    federation.connect("a", "b")
    api.run(federation, api.wrap(api.fedavg(fraction), new_job()), rounds=3)
    assert caplog.text.count("nothing to choose") == lines


@pytest.mark.parametrize(
    "metrics",
    [{name: 0.5} for name in ("train-loss", "training_loss", "avg_loss", "train/loss", "trainLoss", "Loss")]
    + [
        {"val_loss": 9, "mean_loss": 0.5},
        {"kl_loss": 9, "avg_train_loss": 0.5},
        {"train_losses": [0.75, 0.25]},
    ],
)
def test_the_loss_is_found_by_any_plain_name(metrics):
    results = MetricReader(None).results({"a": Reply(Outcome.COMPLETED, 1.0, metrics)}, withhold=False)
    assert list(results.columns["loss"]) == [0.5]


@pytest.mark.parametrize(
    ("metrics", "keys"),
    [({"val_loss": 1.0}, None), ({"ce_loss": 1.0, "kl_loss": 2.0}, None), ({"ce": 1.0}, {"loss": "cee"})],
)
def test_a_loss_that_is_not_found_is_logged_once(api, federation, new_job, caplog, metrics, keys):
    sites, job = federation.connect("a", metrics=metrics), new_job()
    api.run(federation, api.wrap(api.fedavg(), job, metric_keys=keys), rounds=2)
    [line] = [record.message for record in caplog.records if "metric_keys" in record.message]
    assert all(name in line for name in metrics)
    assert stats(job, sites)[0].loss is None


def test_the_strategys_own_keys_give_the_size_and_the_loss(federation, new_job):
    sites, job = federation.connect("a", metrics={"tokens": 900, "objective": 0.25}), new_job()
    keys = {"weighted_by_key": "tokens", "train_loss_key": "objective", "client_learning_rate": 0.1}
    MessageApi.run(
        federation, MessageApi.wrap(MessageApi.fedavg(kind=MessageApi.strategies.QFedAvg, **keys), job)
    )
    assert [(s.num_samples, s.loss) for s in stats(job, sites)] == [(900, 0.25)]


class Remembering(SimpleClientManager):
    def sample(self, num_clients, again=False, min_num_clients=None, criterion=None):
        if not again:
            self.last = super().sample(num_clients, min_num_clients, criterion)
        return self.last


class Checked(FedAvg):
    def configure_fit(self, server_round, parameters, manager):
        assert type(manager) is Remembering
        random.seed(server_round)
        return super().configure_fit(server_round, parameters, manager)

    def aggregate_fit(self, server_round, results, failures):
        self.trained = [client for client, _ in results]
        return super().aggregate_fit(server_round, results, failures)

    def configure_evaluate(self, server_round, parameters, manager):
        random.seed(server_round)
        return [(client, EvaluateIns(parameters, {})) for client in self.evaluators(self, manager)]


@pytest.mark.parametrize("leasing", [False, True])
@pytest.mark.parametrize(
    "evaluators",
    [
        lambda strategy, manager: strategy.trained,
        lambda strategy, manager: manager.last,
        lambda strategy, manager: manager.sample(2, again=True),
        lambda strategy, manager: manager.sample(2),
    ],
    ids=["results", "attribute", "memory", "seed"],
)
def test_a_legacy_strategy_keeps_its_manager_and_evaluates_whom_it_trained(
    federation, new_job, evaluators, leasing
):
    sites, inner = federation.connect(*"abcdefgh"), LegacyApi.fedavg(fraction=0.25, kind=Checked)
    inner.evaluators, scoring = evaluators, new_job(None, name="scoring") if leasing else None
    strategy = LegacyApi.wrap(inner, new_job("fair"), evaluation=scoring)
    LegacyApi.run(federation, strategy, rounds=2, manager=Remembering())
    assert sorted((site.trained, site.evaluated) for site in sites) == [(0, 0)] * 4 + [(1, 1)] * 4
