"""What `adaptive` promises, with made-up results in place of training."""

import msgspec
import numpy as np
import pytest

from cohortd import Candidates, Results
from cohortd_server.simulation.client import SimulatedClient
from tests.accuracy.rounds import falling, mean_round, play, speeds
from tests.selection.draws import new_job
from tests.support import state_of


def test_it_starts_fast_and_comes_round_to_most_clients():
    seconds = speeds(1_000)
    candidates = Candidates(range(1_000), latency_seconds=seconds)
    finishers = play(new_job("adaptive"), candidates, seconds, 600, loss=falling())
    # A uniform round ends at about the 70th percentile.
    assert mean_round(finishers[:100], seconds) < 0.4 * seconds[700]
    assert len(set(np.concatenate(finishers))) >= 750


def test_it_learns_who_is_fast_from_bare_ids():
    finishers = play(new_job("adaptive"), range(300), speeds(300), 60, loss=falling())
    assert np.median([ids.max() for ids in finishers[30:]]) < 120


@pytest.mark.parametrize(
    ("count", "servers", "reports"), [(1, 1, True), (2, 1, False), (5, 1, True), (5, 1, False), (4, 3, True)]
)
def test_nobody_waits_past_the_bound_however_unattractive(count, servers, reports):
    size, client = 24, SimulatedClient()
    jobs = [client.job("job", server=str(n), strategy="adaptive") for n in range(servers)]
    bad = np.arange(size) >= 8
    candidates = Candidates(
        range(size), latency_seconds=np.where(bad, 1e7, 1), num_samples=np.where(bad, 1, 1e9)
    )
    bound = servers * (8 * size / count + 2)
    last = np.zeros(size)
    for number in range(1, int(2.2 * bound)):
        job = jobs[number % servers]
        cohort = job.select(candidates, count, quorum=max(1, count - 2), seed=0)
        if reports:
            job.report(cohort, [n for n in cohort.primary if not bad[n]])
        assert (number - last).max() <= bound
        last[cohort.primary] = number


def test_a_newcomer_does_not_own_an_old_job():
    job, seconds = new_job("adaptive"), np.ones(41)
    play(job, range(8), seconds, 150, 4, 4)
    play(job, range(20), seconds, 150, 10, 10)
    turns = sum(20 in ids for ids in play(job, range(21), seconds, 40, 2, 2))
    assert 2 <= turns <= 8


@pytest.mark.parametrize(("size", "count", "rounds"), [(400, 10, 5), (400, 1, 60), (20_000, 1_005, 1)])
def test_labels_balance_even_among_fast_clients_who_do_not(size, count, rounds):
    rng = np.random.default_rng(0)
    seconds, labels = speeds(size), rng.integers(5, size=size)
    labels[: size // 20][rng.random(size // 20) < 0.5] = 0
    labels[-size // 20 :][labels[-size // 20 :] == 0] = 1
    candidates = Candidates(range(size), latency_seconds=seconds, label_counts=9 * np.eye(5)[labels])
    chosen = np.concatenate(play(new_job("adaptive"), candidates, seconds, rounds, count, count))
    assert np.abs(np.bincount(labels[chosen]) / len(chosen) - np.bincount(labels) / size).max() < 0.06
    assert np.median(chosen) < size / 4


def test_a_class_that_only_slow_clients_hold_is_in_every_round():
    seconds, slow = speeds(600), np.arange(600) >= 420
    candidates = Candidates(range(600), latency_seconds=seconds, label_counts=np.column_stack((~slow, slow)))
    for ids in play(new_job("adaptive"), candidates, seconds, 20):
        assert 2 <= np.count_nonzero(slow[ids]) <= 4


def test_clients_who_drop_out_or_conflict_lose_their_turns():
    for outcome in ("failed", "conflict"):
        job, turns = new_job("adaptive"), np.zeros(2)
        for _ in range(60):
            cohort = job.select(range(40), 10, exclusive=False, seed=0)
            odd = np.array(cohort.primary) % 2
            job.report(cohort, Results(cohort.primary, outcome=np.where(odd, outcome, "completed")))
            turns += np.bincount(odd, minlength=2)
        assert turns[1] < 0.8 * turns[0], outcome


@pytest.mark.parametrize("classes", [0, 10, 200])
def test_a_large_pool_in_any_order_gives_one_cohort_and_a_small_memory(classes):
    size, rng = 3_000, np.random.default_rng(0)
    seconds = speeds(size)
    columns = {"latency_seconds": np.where(rng.random(size) < 0.3, np.nan, seconds.round())}
    columns["num_samples"] = rng.lognormal(3, 1, size)
    if classes:
        columns["label_counts"] = rng.gamma(0.2, 9, (size, classes))
    runs = []
    for order in (np.arange(size), rng.permutation(size)):
        job = new_job("adaptive")
        candidates = Candidates(order, **{name: values[order] for name, values in columns.items()})
        runs.append(play(job, candidates, seconds, 30, 50, 40, lambda ids, _: 1 + ids % 7, backups=5))
        assert len(msgspec.msgpack.encode(state_of(job).server("job", "default").memory)) < 300
    assert np.array_equal(*runs)


def test_a_boast_of_size_earns_no_more_than_a_large_client_does():
    sizes, seconds = np.array([1e12, 500] + [50] * 98), np.ones(100)
    candidates = Candidates(range(100), num_samples=sizes, latency_seconds=seconds)
    turns = np.bincount(np.concatenate(play(new_job("adaptive"), candidates, seconds, 100, 5, 5)))
    assert turns[0] < 1.5 * turns[1]
    assert turns[1] > 2 * turns[2:].mean()


@pytest.mark.parametrize("seed", range(4))
def test_cohorts_stay_full_through_any_mix_of_requests(seed):
    rng, job = np.random.default_rng(seed), new_job("adaptive")
    columns = {
        "latency_seconds": rng.choice([0, 1, 2, 30, np.nan], 60),
        "num_samples": rng.choice([0, 5, 1e9, np.nan], 60),
        "label_counts": rng.choice([0, 0, 7], (60, 4)),
    }
    for number in range(150):
        ids = rng.permutation(60)[: rng.integers(1, 61)]
        count, spare = int(rng.integers(1, len(ids) // (1 + number % 6) + 2)), int(rng.integers(3))
        sent = Candidates(
            ids, **{name: values[ids] for name, values in columns.items() if rng.random() < 0.5}
        )
        with np.errstate(invalid="raise", over="raise", divide="raise"):
            cohort = job.select(sent, count, quorum=int(rng.integers(1, count + 1)), backups=spare, seed=seed)
        assert len(cohort.primary) == min(count, len(ids))
        assert len(set(cohort.primary + cohort.backup) & set(ids)) == min(count + spare, len(ids))
        size = len(cohort.primary)
        outcome = rng.choice(["completed", "completed", "failed", "cancelled", "conflict"], size)
        loss = rng.choice([0, 1, 9], size) if seed % 2 else None
        job.report(
            cohort,
            Results(cohort.primary, outcome=outcome, duration_seconds=rng.choice([0, 3], size), loss=loss),
        )


def test_balancing_classes_does_not_favour_small_clients():
    rng = np.random.default_rng(0)
    sizes = rng.integers(20, 200, 1_000)
    counts = sizes[:, None] * np.eye(10)[rng.integers(10, size=1_000)]
    candidates = Candidates(
        range(1_000), num_samples=sizes, label_counts=counts, latency_seconds=np.ones(1_000)
    )
    chosen = np.concatenate(play(new_job("adaptive"), candidates, np.ones(1_000), 30, 10, 10))
    assert sizes[chosen].mean() > sizes.mean()
