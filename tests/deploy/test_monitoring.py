"""The production set-up at work: its learner, and its alerts and dashboard on a real Prometheus."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client.metrics import MetricWrapperBase

from cohortd import Candidates, Client, NotEnoughClients, Results
from cohortd_server import metrics
from cohortd_server.selection.strategies.learned.steps import LESSON_STEPS
from cohortd_server.store.redis.agents import RedisAgents
from cohortd_server.store.redis.connection import Connection
from tests.deploy.containers import Stack, compose_containers, free_port, running
from tests.deploy.programs import ROOT, output
from tests.support import eventually

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/cohortd.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
GROUPS = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
ALERTS = {rule["alert"]: rule["expr"] for group in GROUPS for rule in group["rules"]}
PAGE = (ROOT / "docs/reference/monitoring.md").read_text()


@pytest.fixture(scope="module")
def stack(credentials, tmp_path_factory):
    with Stack(compose_containers(credentials), tmp_path_factory.mktemp("volume")) as stack:
        stack.start()
        yield stack


@pytest.fixture(scope="module")
def prometheus(stack, tmp_path_factory):
    """Asks the API of a Prometheus with the shipped configuration, sped up."""
    container, folder = stack.containers["prometheus"], tmp_path_factory.mktemp("prometheus")
    shutil.copytree(container.mounts["/etc/prometheus"], folder / "etc/prometheus")
    settings = folder / "etc/prometheus/prometheus.yml"
    text = settings.read_text().replace("15s", "500ms")
    for name, replica in stack.replicas.items():
        text = text.replace(f"{name}:9464", replica.metrics_address)
    settings.write_text(text)
    flags, address = (
        [flag.replace("=/", f"={folder}/") for flag in container.command],
        f"127.0.0.1:{free_port()}",
    )

    def ask(path, **params):
        answer = httpx.get(f"http://{address}/api/v1/{path}", params=params, trust_env=False, timeout=30)
        return answer.raise_for_status().json()["data"]

    def scraping():
        with contextlib.suppress(httpx.HTTPError):
            return len(ask("query", query="cohortd_redis_up == 1")["result"]) == 2

    with running(["prometheus", *flags, f"--web.listen-address={address}"]):
        eventually(scraping, 60)
        yield ask


def eventful_rounds(client):
    """A shortfall, an exclusion, a conflict, a dropout, a round with no report, and a refusal."""
    one, other = (client.job("job", population="phones", server=name, strategy="fair") for name in "ab")
    candidates = Candidates(range(8), available=[False] + [True] * 7)
    cohort = one.select(candidates, 4)
    other.select(candidates, 5)
    with pytest.raises(NotEnoughClients):
        one.select(candidates, 4, overlap=True)
    other.cancel(other.select(candidates, 5))
    one.report(cohort, Results(cohort.primary[:2], outcome=["completed", "conflict"], duration_seconds=3))


def test_every_dashboard_query_has_data(stack, prometheus, access):
    (variable,) = DASHBOARD["templating"]["list"]
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    empty = set(QUERIES)

    def all_answered():
        eventful_rounds(client)
        for query in sorted(empty):
            filled = query.replace("$__rate_interval", "1m").replace("$population", "phones")
            if any(each["value"][1] != "NaN" for each in prometheus("query", query=filled)["result"]):
                empty.remove(query)
        return not empty

    with Client(stack.replicas["cohortd-1"].address, **access) as client, contextlib.suppress(AssertionError):
        eventually(all_answered)

    assert empty == set()
    assert "phones" in prometheus(f"label/{label}/values", **{"match[]": series})


def test_the_job_alerts_notice_real_trouble_and_the_service_alerts_stay_quiet(stack, prometheus, access):
    expected = {"CohortdShortfalls", "CohortdRoundsRefused", "CohortdReportsMissing", "CohortdConflicts"}

    def raised():
        eventful_rounds(client)
        return {alert["labels"]["alertname"] for alert in prometheus("alerts")["alerts"]}

    with Client(stack.replicas["cohortd-2"].address, **access) as client:
        eventually(lambda: raised() - {"CohortdGroupLeftOut"} == expected)


def test_the_learner_container_trains_what_the_replicas_record(stack, access):
    stack.run("learner")
    with (
        Client(stack.replicas["cohortd-1"].address, **access) as client,
        contextlib.closing(Connection(stack.variables("learner")["COHORTD_REDIS_URL"])) as connection,
    ):
        job, agents = (
            client.job("job", population="learning", strategy="rl_crp"),
            RedisAgents(connection, "learning"),
        )
        for _ in range(LESSON_STEPS + 1):
            cohort = job.select(Candidates(range(10), latency_seconds=range(1, 11)), 3)
            job.report(cohort, Results(cohort.primary, duration_seconds=[1, 2, 3]))
        (name,) = agents.names()

        assert eventually(lambda: agents.version(name), 120) > 0


def test_grafana_is_pointed_at_what_compose_runs(stack):
    grafana = stack.containers["grafana"]
    ((inside, here),) = grafana.mounts.items()
    (source,) = yaml.safe_load(Path(here, "datasources/prometheus.yml").read_text())["datasources"]
    (provider,) = yaml.safe_load(Path(here, "dashboards/provider.yml").read_text())["providers"]
    home = Path(grafana.variables["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])

    assert source["url"] == "http://prometheus:9090"
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"] if "targets" in panel} == {
        source["uid"]
    }
    assert home.parent == Path(provider["options"]["path"])
    assert json.loads((here / home.relative_to(inside)).read_text()) == DASHBOARD


def test_each_alert_passes_its_promtool_case():
    cases = ROOT / "deploy/prometheus/alerts.test.yml"
    checks = (
        check for case in yaml.safe_load(cases.read_text())["tests"] for check in case["alert_rule_test"]
    )

    assert "SUCCESS" in output("promtool", "test", "rules", cases)
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == set(ALERTS)


def test_the_alerts_and_the_manual_name_the_metrics_that_exist():
    families = (each.describe()[0] for each in vars(metrics).values() if isinstance(each, MetricWrapperBase))
    exported = {family.name + "_total" * (family.type == "counter") for family in families}

    assert {re.sub("_(sum|count)$", "", name) for name in re.findall(r"cohortd_\w+", str(ALERTS))} <= exported
    assert set(re.findall(r"`(cohortd_\w+)`", PAGE)) == exported
    assert set(re.findall(r"`(Cohortd[A-Z]\w+)`", PAGE)) == set(ALERTS)
