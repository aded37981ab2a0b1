import numpy as np
import pytest

from cohortd import Candidates, Constraints, Filters, Groups, InvalidRequest, NotFound, Where


def test_why_is_site_7_never_picked(new_job, other_client):
    job, sites = new_job("device_speed", filters=Filters(min_battery=0.2)), list(range(1, 11))
    job.report(job.select([7], 1), [7])
    flat = job.select(Candidates(sites, battery_level=[0.1 if site == 7 else 1 for site in sites]), 3)
    slow = job.select(Candidates(sites, latency_seconds=sites), 3, backups=1)
    asker = new_job(on=other_client)

    found = asker.explain(7, flat)
    assert (found.verdict, found.rule, found.value, found.threshold) == (
        "excluded",
        "low_battery",
        "0.1",
        "at least 0.2",
    )
    found = asker.explain("7")
    assert (found.verdict, found.rank, found.eligible, found.round_id) == ("not_chosen", 7, 10, slow.round_id)
    assert (found.selected, found.last_round) == (1, 1)
    assert "ranked 7 of 10" in found.summary
    assert "last in round 1" in found.summary
    verdicts = [asker.explain(site).verdict for site in (1, 4, 99)]
    assert verdicts == ["primary", "backup", "not_a_candidate"]


def test_a_large_round_explains_the_clients_it_is_asked_about(new_job):
    ids = np.arange(5_000)
    job = new_job("device_speed", constraints=Constraints(where=[Where("os", one_of=["android"])]))
    candidates = Candidates(
        ids, latency_seconds=ids + 1, attributes={"os": np.where(ids == 9, "ios", "android")}
    )
    asked = [9, 4_000, 0, "stranger"]
    dry = job.select(candidates, 3, dry_run=True, explain=asked).explanations
    assert [found.verdict for found in dry] == ["excluded", "not_chosen", "primary", "not_a_candidate"]
    assert (dry[0].value, dry[0].threshold, dry[1].rank) == ("ios", "one of android", 4_000)
    with pytest.raises(NotFound):
        job.explain(9)
    job.select(candidates, 3, explain=asked)
    assert [job.explain(client).verdict for client in (9, 4_000, 1, 77)] == [
        "excluded",
        "not_chosen",
        "primary",
        "not_recorded",
    ]


def test_a_client_that_ranked_high_enough_is_told_what_kept_it_out(new_job):
    job = new_job("device_speed")
    candidates = Candidates(list("abcd"), latency_seconds=[1, 2, 3, 4], region=list("xxyy"))
    job.select(
        candidates, 2, constraints=Constraints(groups=Groups("region", at_most=2, at_most_in={"x": 1}))
    )
    found = job.explain("b")
    assert (found.rule, found.value, found.rank) == ("group_full", "x", 2)
    assert found.threshold == "at most 1 with that region"
    assert [job.explain(client).verdict for client in "acd"] == ["primary", "primary", "not_chosen"]
    job.select(candidates, 2, constraints=Constraints(required=["d"]))
    assert ["gave its place" in job.explain(client).summary for client in "bc"] == [True, False]
    with pytest.raises(InvalidRequest, match="explain="):
        job.explain("b", job.select(candidates, 4, dry_run=True))


def test_a_large_round_counts_the_eligible_before_groups_fill(new_job):
    job, constraints = new_job(), Constraints(blocked=[0], groups=Groups("region", at_most=1))
    cohort = job.select(Candidates(range(600), region="x"), 2, constraints=constraints)
    assert job.explain(cohort.primary[0]).eligible == 599


def pages(fetch, **options):
    token, items = "", []
    while True:
        page = fetch(page_size=3, page_token=token, **options)
        assert len(page.items) <= 3
        items += page.items
        if not (token := page.next_page_token):
            return items


def test_lists_come_in_pages(new_job, client, population):
    started = []
    for number in range(14):
        job = new_job("ucb", name=f"job-{number % 7}", params={"epsilon": 0.3})
        started.append(cohort := job.select([f"client-{number}"], 1))
        if number % 3:
            job.report(cohort, cohort.primary)
    rounds = pages(client.rounds, population=population, with_members=True)
    assert [found.round_id for found in rounds] == [cohort.round_id for cohort in reversed(started)]
    assert [found.members[0].id for found in rounds] == [cohort.primary[0] for cohort in reversed(started)]
    assert {found.state for found in rounds} == {"open", "finished"}
    assert rounds[0].params == {"epsilon": "0.3"}
    assert [found.job_round for found in pages(client.rounds, population=population, job="job-2")] == [2, 1]
    assert [(found.name, found.rounds) for found in pages(client.jobs, population=population)] == [
        (f"job-{number}", 2) for number in range(7)
    ]
    clients = pages(job.clients)
    assert [found.id for found in clients] == [f"client-{number}" for number in range(14)]
    assert [found.id for found in clients if found.selected] == ["client-6", "client-13"]
    assert client.populations(page_size=1, page_token=population[:-1]).items == [population]
    with pytest.raises(InvalidRequest, match="page_token"):
        job.clients(page_token="x")
