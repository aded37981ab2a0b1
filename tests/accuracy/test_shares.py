"""Who `adaptive` hears from: every speed tier, the clients who stay, and not those who only claim speed."""

import numpy as np
import pytest

from cohortd import Candidates, Results
from tests.accuracy.rounds import falling, flat, mean_round, play, share_above, speeds
from tests.selection.draws import new_job


def timed_fleet(size):
    seconds = speeds(size)
    return Candidates(np.arange(size), latency_seconds=seconds), seconds


def test_low_end_phones_of_a_large_fleet_are_tried_early_and_approach_their_half():
    size = 200_000
    seconds = np.random.default_rng(0).lognormal(3, 0.3, size) * np.where(np.arange(size) < size // 2, 1, 6)
    finishers = play(new_job("adaptive"), Candidates(np.arange(size), latency_seconds=seconds), seconds, 300)
    assert share_above(finishers[:25], size // 2) > 0.02
    assert 0.45 < share_above(finishers[200:], size // 2) < 0.55


@pytest.mark.parametrize("loss", [None, flat], ids=["no losses", "losses that do not fall"])
@pytest.mark.parametrize("claimed", [True, False], ids=["claimed", "measured"])
@pytest.mark.parametrize(("size", "count", "quorum"), [(5_000, 13, 10), (60, 3, 3)])
def test_without_evidence_every_fifth_of_the_fleet_approaches_its_share(size, count, quorum, claimed, loss):
    candidates, seconds = timed_fleet(size)
    job = new_job("adaptive")
    finishers = play(job, candidates if claimed else np.arange(size), seconds, 300, count, quorum, loss)
    shares = np.bincount(np.concatenate(finishers[150:]) * 5 // size) / (150 * quorum)
    assert shares[1:].min() > 0.15, shares  # with spares, uniform gives the slowest fifth 0.03
    assert shares[0] > 0.12, shares  # the fastest are still giving back their head start


def test_with_no_durations_at_all_the_slow_are_heard_as_often_as_under_uniform():
    seconds = speeds(300)
    ours, uniform = (
        share_above(play(new_job(name), range(300), seconds, 200, timed=False), 200)
        for name in ("adaptive", "uniform")
    )
    assert ours > uniform


@pytest.mark.parametrize("factor", [3, 1.3, 1 / 2])
def test_slow_clients_whose_losses_differ_get_their_share_of_nearly_every_round(factor):
    (candidates, seconds), loss = timed_fleet(3_000), falling(lambda ids: np.where(ids >= 2_000, factor, 1))
    finishers = play(new_job("adaptive"), candidates, seconds, 150, 12, 12, loss)
    slow = np.array([np.count_nonzero(ids >= 2_000) for ids in finishers[100:]])
    assert np.mean((slow >= 2) & (slow <= 6)) > 0.9
    assert 3.4 < slow.mean() < 4.6


def test_a_small_cohort_makes_up_what_the_warm_up_withheld():
    seconds = np.sort(np.random.default_rng(0).uniform(10, 30, 300))
    candidates = Candidates(np.arange(300), latency_seconds=seconds)
    loss = falling(lambda ids: np.where(ids >= 240, 3, 1))
    finishers = play(new_job("adaptive"), candidates, seconds, 200, 5, 5, loss)
    assert share_above(finishers, 240) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("tied", [True, False])
def test_equal_losses_do_not_excuse_slow_clients_who_hold_other_classes(tied):
    seconds, rng = speeds(3_000), np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, 10, (3_000, 6)))
    counts[:1_500, :2] *= not tied
    candidates = Candidates(np.arange(3_000), latency_seconds=seconds, label_counts=counts)
    finishers = play(new_job("adaptive"), candidates, seconds, 200, 12, 12, falling())
    share = share_above(finishers[100:], 2_000)
    assert share > 0.3 if tied else share < 0.15


def test_slow_devices_with_little_data_are_not_passed_over_for_fast_ones_with_much():
    rng, slow = np.random.default_rng(0), np.arange(6_000) >= 4_000
    sizes = rng.lognormal(4, 0.8, 6_000).round() + 1
    seconds = sizes * np.where(slow, 3, 1) * rng.lognormal(0, 0.2, 6_000)
    candidates = Candidates(np.arange(6_000), latency_seconds=seconds, num_samples=sizes)
    finishers = play(new_job("adaptive"), candidates, seconds, 200, 8, 6)
    assert share_above(finishers[100:], 4_000) > 0.2  # not yet a third: the slowest tail warms up last


def test_slow_clients_whose_losses_match_are_mostly_spared_but_still_tried():
    candidates, seconds = timed_fleet(3_000)
    outliers = falling(lambda ids: np.where(ids % 10, 1, 5))
    finishers = play(new_job("adaptive"), candidates, seconds, 300, loss=outliers)
    assert 0 < share_above(finishers[150:], 2_000) < 0.15


@pytest.mark.parametrize(("loss", "of_uniform"), [(None, 0.9), (falling(), 0.6)], ids=["no losses", "losses"])
def test_under_churn_those_who_stay_keep_their_share_and_rounds_stay_quick(loss, of_uniform):
    rounds = 900
    seconds = np.random.default_rng(0).lognormal(3, 0.7, 500 + 25 * rounds)

    def present(number):
        ids = np.append(np.arange(250), np.arange(250, 500) + 25 * number)
        return Candidates(ids, latency_seconds=seconds[ids])

    ours = play(new_job("adaptive"), present, seconds, rounds, 10, 10, loss)[600:]
    uniform = play(new_job("uniform"), present, seconds, 200, 10, 10)
    assert 0.4 < share_above(ours, 250) < 0.6
    assert mean_round(ours, seconds) < of_uniform * mean_round(uniform, seconds)


@pytest.mark.parametrize("size", [200, 20_000])
def test_false_claims_of_speed_earn_no_more_than_a_fair_share(size):
    honest, boasting = speeds(size), np.arange(size) % 20 == 0
    candidates = Candidates(np.arange(size), latency_seconds=np.where(boasting, 1, honest))
    finishers = play(new_job("adaptive"), candidates, np.where(boasting, 600, honest), 100, 10, 10, falling())
    assert boasting[np.concatenate(finishers[5:])].mean() < 0.05


@pytest.mark.parametrize("claim", [0, 1])
def test_clients_who_claim_speed_and_always_fail_earn_no_more_than_a_fair_share(claim):
    job, seconds, broken = new_job("adaptive"), speeds(200), np.arange(200) % 20 == 0
    candidates, picks = Candidates(range(200), latency_seconds=np.where(broken, claim, seconds)), []
    for _ in range(100):
        cohort = job.select(candidates, 10, seed=0)
        ids = np.array(cohort.primary)
        outcome = np.where(broken[ids], "failed", "completed")
        job.report(cohort, Results(ids, outcome=outcome, duration_seconds=seconds[ids]))
        picks += cohort.primary
    assert broken[picks].mean() < 0.05


def test_a_short_job_on_a_small_fleet_trains_on_most_of_it():
    seconds = speeds(20)
    turns = np.bincount(np.concatenate(play(new_job("adaptive"), range(20), seconds, 30, 5, 5, falling())))
    assert turns.sum() ** 2 / (turns @ turns) > 14  # as good as so many clients with equal turns


def test_clients_who_differ_are_reused_less_than_those_who_are_alike():
    def effective_clients(spread):
        candidates, seconds = timed_fleet(2_000)
        own = np.random.default_rng(1).lognormal(0, spread, 2_000)
        finishers = play(new_job("adaptive", warm_up=1e6), candidates, seconds, 200, loss=falling(own.take))
        turns = np.bincount(np.concatenate(finishers))
        return turns.sum() ** 2 / (turns @ turns)

    assert effective_clients(0.6) > 1.3 * effective_clients(0)


def test_slow_clients_who_hold_most_of_the_data_get_that_share_of_the_weight():
    seconds, sizes = speeds(1_000), np.where(np.arange(1_000) >= 850, 200, 50)
    candidates = Candidates(range(1_000), latency_seconds=seconds, num_samples=sizes)
    finishers = play(new_job("adaptive", size_power=0), candidates, seconds, 300, 30, 30)[150:]
    weight = np.mean([sizes[ids[ids >= 850]].sum() / sizes[ids].sum() for ids in finishers])
    assert weight > 0.9 * sizes[850:].sum() / sizes.sum()
