from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cohortd import Candidates, Client
from cohortd_server.cli.local import local_service
from tests.support import eventually


def gauge(service, name):
    """By job."""
    with urlopen(f"http://{service.metrics_address}/metrics") as page:
        families = {family.name: family for family in text_string_to_metric_families(page.read().decode())}
    return {sample.labels["fl_job"]: sample.value for sample in families[name].samples}


def test_the_starved_share_counts_candidates_passed_over_for_five_turns(redis_url, population):
    everyone = Candidates(range(20))
    five_left = Candidates(range(20), available=[True] * 5 + [False] * 15)
    histories = {  # with 5 of 20 a round, five turns are 20 rounds
        "even": [everyone] * 24,
        "never picked": [five_left] * 20,
        "too early to say": [five_left] * 19,
        "picked long ago": [everyone] * 4 + [five_left] * 20,
        "picked just in time": [everyone] * 4 + [five_left] * 16,
    }
    with local_service("--redis-url", redis_url) as service, Client(service.address) as client:
        for name, requests in histories.items():
            job = client.job(name, population=population, strategy="fair")
            for candidates in requests:
                job.select(candidates, 5, exclusive=False)
        client.job("last", population=population, strategy="uniform").select(everyone, 1)
        eventually(lambda: "last" in gauge(service, "cohortd_starved_share"))

        starved = {name: share for name, share in gauge(service, "cohortd_starved_share").items() if share}

    assert starved == pytest.approx({"never picked": 0.75, "picked long ago": 0.75})
