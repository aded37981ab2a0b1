"""Evaluation beside training, through real calls on both stores."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cohortd import (
    AsyncClient,
    Bandwidth,
    Candidates,
    Client,
    Constraints,
    Groups,
    InvalidRequest,
    NotEnoughClients,
    Results,
)
from cohortd_server.engine import select_call
from cohortd_server.selection.stages.share import cohort_if_alone
from tests.support import eventually

IDS = np.arange(40)
FLEET = Candidates(IDS, label_counts=np.eye(4)[IDS // 10] * 10, region=IDS % 2)


@pytest.fixture(params=["representative", "class_quota"])
def strategy(request):
    return request.param


def test_evaluation_teaches_training_nothing(new_job, strategy):
    training, testing = new_job(name="train"), new_job(strategy, "test")
    training.report(cohort := training.select(FLEET, 9), Results(cohort.primary, loss=[1] * 9))
    before = training.stats(IDS)[:], training.select(FLEET, 9, seed=0, dry_run=True).primary
    cohort = testing.select(FLEET)
    assert "Picked as a primary by " + strategy in testing.explain(cohort.primary[0]).summary
    testing.report(cohort, Results(cohort.primary[:2], duration_seconds=[0.1, 0.1], loss=[9, 9]))
    assert (training.stats(IDS)[:], training.select(FLEET, 9, seed=0, dry_run=True).primary) == before
    assert testing.stats(cohort.primary[:1])[0].mean_duration_seconds == pytest.approx(0.1)
    for mixed, size in ((new_job(strategy, "train"), None), (new_job(name="test"), 3)):
        with pytest.raises(InvalidRequest, match="a job of another name"):
            mixed.select(FLEET, size)


def test_clients_that_train_widen_the_margin(new_job):
    training = new_job(name="train").select(IDS[:10], 10)
    job = new_job("representative", "test")
    cohort = job.select(FLEET, request_id="once")
    assert not set(cohort.primary) & set(training.primary)
    assert cohort.shortfall
    assert "25.00% of the fleet" in cohort.warnings[0]
    assert cohort.estimate([0] * len(cohort.primary)).high >= 0.25  # the truth, if those ten score 1
    assert job.select(FLEET, request_id="once") == cohort
    assert job.select(FLEET, exclusive=False).margin_of_error <= 0.05


def test_it_waits_for_the_clients_that_it_needs(client, other_client, population, new_job, strategy):
    training = new_job(name="train")
    busy = training.select(IDS[:10], 10)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(new_job(strategy, "test", on=other_client).select, FLEET, wait_seconds=20)
        assert eventually(lambda: client.queue(population).waiting)[0].behind == ["train"]
        training.report(busy, busy.primary)
        cohort = waiting.result(10)
    assert set(cohort.primary) & set(busy.primary)
    assert (cohort.shortfall, cohort.warnings) == (0, [])


def test_asyncio_and_check_ins_give_the_same_cohort(targets, population, new_job, strategy):
    async def among_present():
        async with AsyncClient(targets[0]) as client:
            await client.population(population).check_in(FLEET)
            job = client.job("test", population=population, strategy=strategy)
            return await job.select(seed=0, dry_run=True)

    present, listed = asyncio.run(among_present()), new_job(strategy, "test").select(FLEET, seed=0)
    assert (present.primary, present.weights, present.strata) == (
        listed.primary,
        listed.weights,
        listed.strata,
    )


@pytest.mark.parametrize(
    "option",
    [
        {"count": 5},
        {"concurrency": 5},
        {"quorum": 2},
        {"backups": "auto"},
        {"work": (1, 2)},
        {"bandwidth": Bandwidth(1e6)},
        {"constraints": Constraints(groups=Groups("region", at_most=3))},
    ],
    ids=lambda option: next(iter(option)),
)
def test_what_would_break_its_promise_is_refused(new_job, strategy, option):
    with pytest.raises(InvalidRequest, match=f"'{strategy}' cannot take"):
        new_job(strategy).select(FLEET, **option)


def test_no_local_draw_stands_in_for_it(new_job, strategy):
    with pytest.raises(InvalidRequest, match=f"cannot honour the strategy {strategy}"):
        new_job(strategy, fallback=True).select(FLEET)


def test_check_ins_are_locked_while_a_selection_works_out_what_to_wait_for(monkeypatch):
    def spy(attempt):
        lock = attempt.request.present.lock
        with ThreadPoolExecutor() as other:
            could_write.append(other.submit(lambda: lock.acquire(False) and not lock.release()).result())
        return cohort_if_alone(attempt)

    could_write = []
    monkeypatch.setattr(select_call, "cohort_if_alone", spy)
    with Client(":memory:") as client:
        client.population().check_in(FLEET)
        job = client.job("test", strategy="class_quota", params={"samples": 1_000})
        with pytest.raises(NotEnoughClients):
            job.select(wait_seconds=0.01)
    assert set(could_write) == {False}
