"""Cohorts that hold a number of samples of each class, against brute force and a linear program."""

import numpy as np
import pytest
from scipy.optimize import linprog

from benchmarks.evaluation import label_counts
from cohortd import Candidates, Constraints, Filters, Groups, InvalidRequest, NotEnoughClients
from tests.selection.draws import new_job

SUBSETS = (np.arange(2**14)[:, None] >> np.arange(14)) & 1


@pytest.mark.parametrize("seed", range(30))
def test_small_cases_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    counts, seconds, regions = label_counts(rng, 14, 2 + seed % 5), rng.integers(1, 9, 14), np.arange(14) % 3
    need = (counts.sum(axis=0) * rng.uniform(0.1, 0.7)).astype(int)
    fleet = Candidates(range(14), label_counts=counts, latency_seconds=seconds, region=regions)
    covers, options = SUBSETS[(SUBSETS @ counts >= need).all(axis=1)], {}
    if seed % 2:
        options = {
            "constraints": Constraints(required=[5], groups=Groups("region", at_least=1)),
            "min_count": 4,
        }
        covers = covers[
            (covers[:, 5] == 1) & (covers @ np.eye(3)[regions]).all(axis=1) & (covers.sum(axis=1) >= 4)
        ]
    for minimize in ("clients", "seconds"):
        primary = new_job("class_quota", samples=need, minimize=minimize).select(fleet, **options).primary
        if minimize == "seconds":
            slowest = (covers * seconds).max(axis=1)
            covers = covers[slowest == slowest.min()]
        assert (covers == np.isin(np.arange(14), primary)).all(axis=1).any()
        assert len(primary) == covers.sum(axis=1).min()


@pytest.mark.parametrize(("size", "classes", "slack"), [(5000, 10, 1.03), (1000, 130, 1.25)])
def test_a_large_cohort_is_near_the_bound_and_the_same_in_any_order(size, classes, slack):
    counts = label_counts(rng := np.random.default_rng(0), size, classes)
    need = int(counts.sum(axis=0).min() / 3)
    job = new_job("class_quota", samples=need)
    first, second = (
        job.select(Candidates(order, label_counts=counts[order]), seed=0, dry_run=True).primary
        for order in (np.arange(size), rng.permutation(size))
    )
    assert first == second
    assert (counts[first].sum(axis=0) >= need).all()
    assert len(first) <= slack * linprog(np.ones(size), -counts.T, np.full(classes, -need), bounds=(0, 1)).fun


def test_the_one_holder_of_a_rare_class_is_found_among_many():
    counts = np.tile([100.0, 0], (50_000, 1))
    counts[777], counts[5] = (0, 1), np.nan
    cohort = new_job("class_quota", samples=[250, 1]).select(Candidates(range(50_000), label_counts=counts))
    assert (777 in cohort.primary, len(cohort.primary), cohort.weights) == (True, 4, None)


FLEET = Candidates(["a", "b", "c"], label_counts=[[9, 0, 0], [0, 9, 0], [0, 1, 9]], battery_level=[1, 0.1, 1])


@pytest.mark.parametrize(
    "samples", [[5, 0, 5], (5, 0, 5), "5,0,5", {0: 5, np.int64(2): np.int64(5)}, '{"0": 5, "2": 5}', 1]
)
def test_samples_can_be_written_in_several_ways(samples):
    assert sorted(new_job("class_quota", samples=samples).select(FLEET).primary) == ["a", "c"]


def test_a_refusal_names_the_class_and_who_was_excluded():
    with pytest.raises(NotEnoughClients, match=r"^class 1 has 1 of 5 samples .*: 1 low battery$") as refusal:
        new_job("class_quota", samples=5).select(FLEET, filters=Filters(min_battery=0.5))
    assert refusal.value.excluded == {"low_battery": 1}


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([1, 2], "2 classes, but label_counts has 3"),
        ({3: 1}, "names class 3"),
        (0, "at least one class"),
        *((text, "give whole numbers") for text in ("-1", "1.5", "cat:5", "[" * 5000, "")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_samples_are_named(samples, message):
    with pytest.raises(InvalidRequest, match=message):
        new_job("class_quota", samples=samples).select(FLEET)
