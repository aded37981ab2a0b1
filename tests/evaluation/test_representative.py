"""The size, the chances and the estimate of a representative cohort, against independent truth."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, hypergeom, norm

from benchmarks.evaluation import FLEETS, Trial
from cohortd import Candidates, Constraints, Groups, InvalidRequest, LimitExceeded, NotEnoughClients
from tests.selection.draws import assert_chances, new_job, rehearse


@pytest.mark.parametrize("size", [1, 2, 7, 20, 100, 600])
@pytest.mark.parametrize(("error", "confidence"), [(0.05, 0.95), (0.1, 0.8), (0.2, 0.999), (0.4, 0.5)])
def test_the_size_suffices_for_every_split_into_0_and_1_and_is_near_the_textbooks(size, error, confidence):
    taken = len(new_job("representative", error=error, confidence=confidence).select(range(size)).primary)
    ones, drawn = np.arange(size + 1)[:, None], np.arange(taken + 1)
    chances = np.exp(hypergeom.logpmf(drawn, size, ones, taken))
    assert (chances * (abs(drawn / taken - ones / size) > error)).sum(axis=1).max() <= 1 - confidence
    unlimited = (norm.ppf((1 + confidence) / 2) / (2 * error)) ** 2
    assert taken <= math.ceil(unlimited / (1 + (unlimited - 1) / size) + 1 / error)


@pytest.mark.parametrize("size", [30, 800])
@pytest.mark.parametrize("fleet", FLEETS)
def test_estimates_are_unbiased_and_within_the_error(fleet, size):
    found, taken = Trial(fleet, size).errors(draws := 200, error=0.1, confidence=0.8)
    assert (abs(found) > 0.1).sum(axis=0).max() <= binom.ppf(0.9999, draws, 0.2)
    assert (abs(found.mean(axis=0)) <= 4.5 * found.std(axis=0) / draws**0.5 + 1 / (taken * 100)).all()
    assert taken <= 51  # what an endless fleet needs


@pytest.mark.parametrize(
    "constraints",
    [Constraints(), Constraints(required=[3], preferred=[4], groups=Groups("region", at_least=2))],
)
def test_the_stated_chances_are_the_true_ones(constraints):
    sizes, regions = np.array([900, *range(5, 120, 5)]), np.array(list("aaaabbbbbbbbcccccccccccc"))
    job = new_job("representative", error=0.2, confidence=0.8, strata="region")
    cohorts = rehearse(
        job, Candidates(range(24), num_samples=sizes, region=regions), None, 700, constraints=constraints
    )
    stated = {pair for it in cohorts for pair in zip(it.primary, it.inclusion_probability, strict=True)}
    chances = dict(sorted(stated))
    assert len(chances) == 24
    assert_chances(cohorts, list(chances.values()))
    for cohort in cohorts:
        assert cohort.weights == pytest.approx(
            sizes[cohort.primary] / sizes.sum() / cohort.inclusion_probability
        )
        assert sum(cohort.weights) == pytest.approx(1)
        if constraints.groups:
            assert cohort.primary[:2] == [3, 4]
            assert min(np.count_nonzero(regions[cohort.primary] == region) for region in "abc") >= 2


@pytest.mark.parametrize("strata", ["speed", "labels", "os", "os,speed"])
def test_each_stratum_gets_its_share_to_within_one_client(strata):
    rng = np.random.default_rng(0)
    seconds, counts, systems = rng.permutation(2000) + 1, rng.random((2000, 5)), rng.zipf(2, 2000) % 9
    group = {"speed": (seconds - 1) // 500, "labels": counts.argmax(axis=1)}.get(strata, systems)
    fleet = Candidates(range(2000), latency_seconds=seconds, label_counts=counts, attributes={"os": systems})
    for cohort in rehearse(new_job("representative", strata=strata), fleet, None, 20):
        due = np.bincount(group) * len(cohort.primary) / 2000
        assert abs(np.bincount(group[cohort.primary], minlength=len(due)) - due).max() < 1
        assert len(set(zip(cohort.strata, group[cohort.primary], strict=True))) == len(set(cohort.strata))


def test_the_mean_is_over_samples_unless_it_is_asked_over_clients():
    fleet, metrics = Candidates(["a", "b", "c"], num_samples=[30, 10, 0]), {"a": 1, "b": 0}
    by_samples = new_job("representative").select(fleet)
    assert (by_samples.excluded, by_samples.margin_of_error) == ({"no_data": 1}, 0)
    assert by_samples.estimate(metrics).value == pytest.approx(0.75)
    by_clients = new_job("representative", over="clients").select(fleet)
    assert by_clients.estimate(metrics | {"c": 0}).value == pytest.approx(1 / 3)


def test_slow_clients_that_do_not_answer_neither_bias_the_estimate_nor_escape_its_interval():
    rng, slow = np.random.default_rng(0), np.arange(4000) >= 3000
    accuracy = np.where(slow, 20.0, 90.0)
    fleet = Candidates(range(4000), latency_seconds=np.arange(4000) + 1)
    for cohort in rehearse(new_job("representative"), fleet, None, 10):
        answers = {id_: accuracy[id_] for id_ in cohort.primary if not slow[id_] or rng.random() < 0.3}
        found = cohort.estimate(answers, bounds=(0, 100))
        assert found.value == pytest.approx(accuracy.mean(), abs=0.3)
        assert found.answered == pytest.approx(len(answers) / len(cohort.primary))
        blind = cohort.estimate([None if slow[id_] else 90 for id_ in cohort.primary], bounds=(0, 100))
        assert blind.low <= 0.75 * 90 < 0.75 * 90 + 0.25 * 100 <= blind.high


def test_a_frames_own_column_can_be_the_strata():
    frame = pd.DataFrame({"id": range(900), "os": ["a", "b", "c"] * 300})
    cohort = new_job("representative", strata=["os", "speed"]).select(frame)
    assert set(cohort.strata) == {0, 1, 2}
    assert cohort.estimate((frame.os == "a")[cohort.primary]).value == pytest.approx(1 / 3, abs=0.004)


@pytest.mark.parametrize(
    "metrics",
    [
        np.ma.MaskedArray([0.5, 0], [False, True]),
        pd.array([0.5, None], "Float64"),
        pd.Series([0.5, None], ["a", "b"], "Float64"),
    ],
)
def test_a_masked_or_null_metric_is_no_answer(metrics):
    found = new_job("representative").select(["a", "b"]).estimate(metrics)
    assert (found.value, found.answered) == (0.5, 0.5)


@pytest.mark.parametrize("bounds", [100, (1, 0), (0, math.inf), (0, None)])
def test_bad_bounds_are_named(bounds):
    with pytest.raises(InvalidRequest, match="bounds are"):
        new_job("representative").select(["a"]).estimate([0.5], bounds)


def test_dropout_and_min_count_enlarge_the_cohort():
    plain = new_job("representative").select(range(9000))
    padded = new_job("representative", dropout=0.2).select(range(9000))
    assert len(padded.primary) == math.ceil(len(plain.primary) / 0.8)
    assert padded.margin_of_error < plain.margin_of_error <= 0.05
    assert len(new_job("representative").select(range(9000), min_count=700).primary) == 700


def test_a_seed_gives_one_cohort_in_any_order_of_candidates():
    columns = FLEETS["rare regions"][1](rng := np.random.default_rng(0), 3000)
    job, found = new_job("representative", strata="region"), Counter()
    for order in (rng.permutation(3000) for _ in range(5)):
        fleet = Candidates(order, **{name: values[order] for name, values in columns.items()})
        found[tuple(job.select(fleet, seed=1, dry_run=True).primary)] += 1
    assert len(found) == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"error": 5}, "error is '5'"),
        ({"confidence": 1}, "confidence is '1'"),
        ({"strata": "sped"}, "did you mean 'speed'"),
        ({"strata": "a,b,c,d"}, "at most 3"),
        ({"strata": "labels"}, "needs the column label_counts"),
        ({"over": "samples"}, "needs the column num_samples"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(InvalidRequest, match=message):
        new_job("representative", **params).select(range(9))


def test_a_groups_minimum_that_cannot_be_met_is_named():
    fleet, rules = Candidates(range(3), region=list("aab")), Constraints(groups=Groups("region", at_least=2))
    with pytest.raises(NotEnoughClients, match="1 of 2 needed in region 'b'"):
        new_job("representative").select(fleet, constraints=rules)


def test_a_sample_over_the_limit_is_refused():
    with pytest.raises(LimitExceeded, match="tolerate a larger error"):
        new_job("representative", error=0.001).select(np.arange(150_000))


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ([85, 90], "is 85, outside 0 to 1"),
        ([0.5], "1 metrics for 2 primaries"),
        ({"a": 1, "z": 1}, "'z' has a metric"),
        ({}, "nothing to estimate"),
        (pd.Series([0.5, 1]), "ids or positions"),
        (["high", "low"], "must be numbers"),
        (pd.Series([0.5, 1, 0], ["a", "b", "a"]), "'a' has several metrics"),
        (pd.DataFrame({"id": ["a", "b"], "accuracy": 0.5}), "is a data frame"),
        ({0.5, 1}, "is a set"),
    ],
)
def test_bad_metrics_are_named(metrics, message):
    with pytest.raises(InvalidRequest, match=message):
        new_job("representative").select(["a", "b"]).estimate(metrics)
