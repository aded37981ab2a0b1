"""Strategies that promise a distribution, against that distribution."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy

from cohortd import Candidates, Results
from cohortd_server.selection.strategies import systematic
from tests.selection.draws import assert_binomial, assert_chances, new_job, rehearse


def assert_exact_chances(job, candidates, count, chances):
    cohorts = rehearse(job, candidates, count, 600, backups=1)
    assert_chances(cohorts, chances)
    for cohort in cohorts:
        assert cohort.inclusion_probability == pytest.approx([chances[n] for n in cohort.primary])


def capped(weights, count):
    """Make certain whoever would pass 1, and share out again."""
    certain = set()
    while True:
        rest = math.fsum(weight for n, weight in enumerate(weights) if n not in certain)
        chances = [1 if n in certain else (count - len(certain)) * w / rest for n, w in enumerate(weights)]
        if not (over := {n for n, chance in enumerate(chances) if chance > 1}):
            return chances
        certain |= over


def test_uniform_ignores_reliability():
    job = new_job("uniform")
    job.report(job.select(range(10), 10), Results(range(5)))
    assert_exact_chances(
        job, Candidates(range(10), available=[True] * 8 + [False] * 2), 2, [0.25] * 8 + [0, 0]
    )


@pytest.mark.parametrize(
    ("sizes", "count", "chances"),
    [
        ([10, 20, 30, 40], 2, [0.2, 0.4, 0.6, 0.8]),  # drawing in turn would give 0.23, 0.44, 0.61, 0.72
        ([1000, 100, 10, 20, 20, 0], 3, [1, 1, 0.2, 0.4, 0.4, 0]),
        ([10, 20, 50, None], 1, [0.1, 0.2, 0.5, 0.2]),
    ],
    ids=["proportional", "capped and empty", "unknown is the median"],
)
def test_data_weighted(sizes, count, chances):
    assert_exact_chances(
        new_job("data_weighted"), Candidates(range(len(sizes)), num_samples=sizes), count, chances
    )


@given(st.lists(st.sampled_from([1e-6, 1, 3, 7, 1000, 1e14]), min_size=1, max_size=12), st.data())
def test_systematic_draws_have_the_capped_probabilities(weights, data):
    count = data.draw(st.integers(1, len(weights)))
    chances = systematic.capped_probabilities(np.array(weights), count)
    assert chances == pytest.approx(capped(weights, count), abs=1e-9)
    drawn = systematic.draw(chances, count, np.random.default_rng(data.draw(st.integers(0, 99))))
    assert len(set(drawn)) == len(drawn) == count
    assert set(np.flatnonzero(chances == 1)) <= set(drawn)


REGIONS = ["big"] * 6 + ["middling"] * 3 + ["small"]


@pytest.mark.parametrize(
    ("count", "shares"), [(1, [1 / 3] * 3), (2, [2 / 3] * 3), (6, [2.5, 2.5, 1]), (9, [5, 3, 1])]
)
def test_geographic_gives_regions_equal_shares_and_none_is_always_last(count, shares):
    cohorts = rehearse(new_job("geographic"), Candidates(range(10), region=REGIONS), count, 300)
    share = dict(zip(("big", "middling", "small"), shares, strict=True))
    assert_chances(cohorts, [share[region] / REGIONS.count(region) for region in REGIONS])
    for cohort in cohorts:
        taken = Counter(REGIONS[n] for n in cohort.primary)
        assert all(abs(taken[region] - share[region]) < 1 for region in share)


def test_geographic_in_proportion():
    job, candidates = new_job("geographic", mode="proportional"), Candidates(range(10), region=REGIONS)
    assert_exact_chances(job, candidates, 5, [0.5] * 10)
    for cohort in rehearse(job, candidates, 5, 50):
        taken = Counter(REGIONS[n] for n in cohort.primary)
        assert all(abs(taken[region] - REGIONS.count(region) / 2) < 1 for region in REGIONS)


@pytest.mark.parametrize("degrees", [10, 45])
def test_geographic_falls_back_to_grid_cells(degrees):
    rng = np.random.default_rng(0)
    records = [
        {"id": n, "latitude": rng.uniform(-25, 25), "longitude": rng.uniform(-25, 25)} for n in range(200)
    ]
    places = [(r["latitude"] // degrees, r["longitude"] // degrees) for r in records] + [
        "named",
        "named",
        "lost",
    ]
    records += [{"id": 200 + n, "region": "named", "latitude": 80 * n, "longitude": 0} for n in range(2)]
    candidates = Candidates.from_records([*records, {"id": 202}])
    for cohort in rehearse(new_job("geographic", cell_degrees=degrees), candidates, len(set(places)), 5):
        assert {places[n] for n in cohort.primary} == set(places)


@pytest.mark.parametrize(
    ("distance", "measure"), [("kl", entropy), ("js", lambda p, q: jensenshannon(p, q) ** 2)]
)
def test_diversity_adds_the_client_furthest_on_average(distance, measure):
    rng = np.random.default_rng(0)
    counts = np.array(
        [rng.multinomial(size, rng.dirichlet([0.5] * 5)) for size in rng.integers(20, 5000, 25)]
    )
    shares = counts / counts.sum(axis=1, keepdims=True) + 1e-10
    between = np.array([[measure(p, q) for q in shares] for p in shares])
    candidates = Candidates(range(25), label_counts=counts)
    for cohort in rehearse(new_job("diversity", distance=distance), candidates, 8, 10, backups=2):
        chosen = cohort.primary[:1]
        while len(chosen) < 10:
            chosen.append(max(set(range(25)) - set(chosen), key=lambda n: between[n, chosen].mean()))
        assert cohort.primary + cohort.backup == chosen


def test_diversity_starts_at_random_and_leaves_the_unlabelled_for_last():
    candidates = Candidates(range(5), label_counts=[[1, 0], [0, 1], [1, 1], [0, 0], None])
    assert_chances(rehearse(new_job("diversity"), candidates, 1, 200), [1 / 3] * 3 + [0] * 2)
    assert_chances(rehearse(new_job("diversity"), candidates, 4, 100), [1] * 3 + [0.5] * 2)


@pytest.mark.parametrize(("shortlist", "chance"), [(0, 1), (10, 0.25), (1, 0.1)])
def test_diversity_finds_a_rare_client_when_it_is_on_the_shortlist(shortlist, chance):
    candidates = Candidates(range(40), label_counts=[[0, 1]] + [[1, 0]] * 39)
    cohorts = rehearse(new_job("diversity", shortlist=shortlist), candidates, 2, 300)
    assert_binomial(sum(0 in cohort.primary for cohort in cohorts), 300, chance)
