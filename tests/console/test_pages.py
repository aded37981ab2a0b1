"""Each page leads with an answer that is true of a history planted here."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from redis import Redis

from cohortd import Candidates, Client, Constraints, Filters, NotEnoughClients, Results, Where
from cohortd.v1.selection_pb2 import DESCRIPTOR, SelectClientsRequest
from cohortd_server.api.in_process import InProcessService
from cohortd_server.store.redis.keys import Keys
from cohortd_server.store.redis.stored_format import FORMAT
from tests.deploy.containers import free_port
from tests.fixtures.formats import FOLDER
from tests.store.engines import Site
from tests.support import eventually

SITES = [f"site-{number}" for number in range(1, 11)]


def play(job, candidates, count, rounds, seconds=lambda client, number: 10, **options):
    for number in range(rounds):
        cohort = job.select(candidates, count, seed=1, **options)
        job.report(
            cohort, Results(cohort.primary, duration_seconds=[seconds(it, number) for it in cohort.primary])
        )
    return cohort


def crawl(view, population, most=100):
    """Follows the population's links, taking the kinds of page in turn. Each must open."""
    seen, ahead = [], {"/"}
    while ahead and len(seen) < most:
        kinds = Counter(address.partition("?")[0] for address in seen)
        seen.append(min(ahead, key=lambda address: (kinds[address.partition("?")[0]], address)))
        page = view(seen[-1])
        assert page.status == 200, seen[-1]
        links = {link.partition("#")[0] for link in page.links.values() if "order=" not in link}
        ahead = (ahead | {link for link in links if population in link}) - set(seen)
    return seen


def test_a_slow_job_names_its_straggler(new_job, view):
    play(new_job(), SITES, 10, 6, lambda client, _: 90 if client == "site-3" else 10)
    page = view("job", name="job")
    assert "A round of job takes 90 s" in page.text
    assert (
        "Half of a cohort is done in 10 s, but the round takes 90 s. It waited for site-3 (6 rounds)."
        in page.text
    )
    assert "site-3 has been picked 6 times by job" in view(page.links["site-3"]).text


@pytest.mark.parametrize(
    ("seconds", "claim"),
    [
        (lambda _, number: 40 if number < 10 else 10, "It is getting faster: its first rounds took 40 s"),
        (lambda _, number: 10 if number < 10 else 40, "It is getting slower: its first rounds took 10 s"),
        (lambda _, number: 100 if number in (1, 5, 15) else 10, "There is no clear trend"),
    ],
)
def test_a_trend_is_claimed_only_beyond_chance(new_job, view, seconds, claim):
    play(new_job(), SITES, 3, 20, seconds)
    text = view("job", name="job").text
    assert claim in text
    assert "Nothing stands out" in text


def test_a_job_that_avoids_slow_clients_beats_a_random_cohort(new_job, view):
    job = new_job()

    def seconds(client, _):
        return 10 if client < 10 else 50

    play(job, range(20), 20, 1, seconds)
    play(job, range(20), 8, 9, seconds, constraints=Constraints(preferred=range(8)))
    assert "A round of job takes 10 s, 5\N{MULTIPLICATION SIGN} as fast" in view("job", name="job").text


def test_a_site_that_is_never_picked_is_found_and_explained(new_job, view):
    candidates = Candidates(SITES, num_samples=[40 if site == "site-7" else 500 for site in SITES])
    play(new_job("fair", filters=Filters(min_samples=100)), candidates, 5, 30)

    text = view(view("client", id="Site 7").links["site-7"]).text
    assert "job has never picked site-7: short of samples" in text
    assert "it had 40; wanted: at least 100" in text
    assert "site-7 is left out" in view("job", name="job").text
    assert "In all 20 rounds it was not offered" in view("client", id="site-70").text


def test_a_search_passes_over_a_population_that_will_not_open(new_job, view, client, redis_url, population):
    broken = f"-{population}"  # it is listed first
    for job in (new_job(), client.job("job", population=broken)):
        play(job, SITES, 10, 1)
    with Redis.from_url(redis_url) as store:
        head = Keys(broken).head
        sound = store.hgetall(head)
        store.hset(head, mapping={"format": FORMAT + 1, "token": "of a newer release"})
        page = view("client", id="Site 7")
        store.hset(head, mapping=sound)  # later tests share this Redis
    assert "site-7" in page.links


def test_a_region_that_is_left_out_of_large_rounds(new_job, view, client, population):
    job, ids = new_job(filters=Filters(min_battery=0.5)), np.arange(800)
    job.register(Candidates(ids, region=np.where(ids < 200, "islands", "mainland")))
    client.population(population).ban([799])
    play(job, Candidates(ids, battery_level=np.where(ids < 200, 0.1, 0.9)), 50, 10)

    why = "25% of the candidates, 0% of the picks. Never eligible: mostly low on battery."
    assert f"region = islands is left out. {why}" in view("job", name="job").text
    assert f"job leaves out region = islands {why}" in view(view().links["islands"]).text
    assert f"It has region = islands, which the job leaves out. {why}" in view("client", id=7).text
    assert "Right now it is banned" in view("client", id=799).text


def test_who_holds_the_devices_that_a_job_needs(new_job, view):
    fleet = Candidates(range(10), attributes={"chip": ["npu"] * 4 + ["none"] * 6})
    scarce = Constraints(where=[Where("chip", one_of=["npu"])])
    hog, bystander, mine = new_job(name="hog"), new_job(name="bystander"), new_job(name="mine")
    held = hog.select(fleet, 3, constraints=scarce)
    bystander.select(range(4, 10), 2)
    why = "It needs 4, and 1 that it can use is free. The others are with, or promised to, hog."

    with pytest.raises(NotEnoughClients):
        mine.select(fleet, 4, min_count=4, constraints=scarce)
    assert f"mine got too few devices {why}" in view().text
    assert why in view(view().links["mine"]).text

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(mine.select, fleet, 4, constraints=scarce, wait_seconds=60)
        eventually(lambda: "mine is waiting for devices" in view().text)
        assert why in view().text
        hog.cancel(held)
        waiting.result()
    assert "No job is waiting for devices 6 devices are training now" in view().text


def test_the_fleet_counts_who_is_checked_in(client, population, view):
    client.population(population).check_in(range(7), gateway="eu-1")
    assert "Online 7 checked in at 1 gateway" in view().text


def test_a_round_from_open_to_its_quorum(new_job, view):
    job = new_job()
    cohort = job.select(SITES[:4], 4, quorum=2)
    job.report(
        cohort,
        Results(["site-1", "site-2"], outcome=["completed", "failed"], duration_seconds=[5, 1]),
        final=False,
    )
    assert "Round 1 needs 1 more result" in view("round", id=cohort.round_id).text

    job.report(cohort, Results(["site-3", "site-4"], duration_seconds=[20, 70]))
    text = view("round", id=cohort.round_id).text
    assert (
        "Round 1 met its quorum in 20 s 3 of 4 clients completed, and it needed 2. Of the rest: 1 failed."
        in text
    )
    assert "the quorum waited for site-3" in text


def test_long_lists_come_in_pages(new_job, view):
    job = new_job()
    large = play(job, range(150), 150, 1, lambda client, _: 1 + client)
    play(job, ["other"], 1, 25)

    first = view("round", id=large.round_id)
    second = view(first.links["Next"])
    assert {text for page in (first, second) for text in page.links if text.isdigit()} == set(
        map(str, range(150))
    )
    assert "Round 1 met its quorum" in view(view("client", id=3).links["round 1"]).text
    assert "In 1 of 6 rounds it was picked" in view(view("client", id=3).links["Older"]).text


@pytest.mark.parametrize("value", [None, 0, 1e-30, 3e38, -2.5])
def test_every_link_leads_to_a_page_whatever_was_reported(new_job, view, client, population, value):
    job = new_job()
    for outcome in ("completed", "failed"):
        cohort = job.select(Candidates(SITES[:3], region=["a", "b", None]), 2, backups=1)
        job.report(cohort, Results(cohort.primary, outcome=outcome, duration_seconds=value, loss=value))
    job.cancel(job.select(SITES[:3], 1))
    client.forget(job.select(SITES[:3], 3).primary[0], population)

    assert len(crawl(view, population)) > 10


def test_what_the_first_release_stored_can_be_seen(view, redis_url, population):
    with Site(redis_url, population) as site:
        site.restore((FOLDER / "format-1.export.gz").read_bytes())
    seen = crawl(view, population, most=25)
    assert {address.partition("?")[0] for address in seen} >= {"/job", "/round", "/client"}


def test_it_makes_no_call_that_changes_anything(start_console, viewer):
    class Watched(InProcessService):
        def call(self, method, data):
            calls.append((method, data))
            return super().call(method, data)

    calls = []
    with Client(Watched(train=False)) as client:
        cohort = play(client.job("job"), range(600), 5, 1)
        view = viewer(start_console(client))
        calls.clear()
        pages = [view(), view("job", name="job"), view("round", id=cohort.round_id), view("client", id="ada")]

    assert [page.status for page in pages] == [200] * 4
    for method, data in calls:
        options = DESCRIPTOR.services_by_name["SelectionService"].methods_by_name[method].GetOptions()
        reads = options.idempotency_level == options.NO_SIDE_EFFECTS
        assert reads or (method == "SelectClients" and SelectClientsRequest.FromString(data).dry_run)


def test_shadow_mode_shows_what_cohortd_would_have_done(new_job, view):
    job, rng = new_job("adaptive"), np.random.default_rng(0)
    for _ in range(30):
        cohort = job.observe(range(40), rng.choice(40, 8, replace=False))
        job.report(
            cohort, Results(cohort.primary, duration_seconds=[5 + 45 * (it % 2) for it in cohort.primary])
        )
    text = view("job", name="job").text
    shown = re.search(r"job is in shadow mode: its rounds take 50 s, and would take about (\S+) s", text)
    assert float(shown[1]) == pytest.approx(job.summary().shadow.would_take_seconds, abs=0.5)
    assert (
        f"would have picked {', '.join(job.round(cohort).would_pick)}"
        in view("round", id=cohort.round_id).text
    )


def test_empty_and_missing_pages_say_what_to_do(start_console, viewer):
    with Client(InProcessService(train=False)) as client:
        view = viewer(start_console(client))
        assert "cohortd demo --console" in view().text
        assert "No job has run in default yet" in view("client", id="ada").text
        assert client.populations().items == []

        play(client.job("job", population="only"), SITES, 2, 1)
        assert "job" in view().links
        for status, page in [
            (404, view("job", name="nobody")),
            (404, view("round", id="9-00000000", population="only")),
            (404, view("nowhere")),
            (400, view("job")),
            (400, view("job", name="job", population="only", by="colour")),
            (400, view("client", id="x" * 300, population="only")),
            (400, view(start=-1)),
        ]:
            assert (page.status, "Back to the fleet" in page.links) == (status, True)


def test_a_service_that_is_down(start_console, viewer):
    address = f"127.0.0.1:{free_port()}"
    with Client(address, timeout=0.2) as client:
        page = viewer(start_console(client))()
    assert page.status == 503
    assert "The service is not answering Start it with cohortd serve" in page.text
    assert address in page.text
