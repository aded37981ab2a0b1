import asyncio

import pytest

from cohortd import AsyncClient, Candidates, Results, RoundClosed


@pytest.fixture
def run(replicas, new_job):
    def run(coordinate):
        async def connected():
            async with AsyncClient(replicas[0].address) as client:
                return await coordinate(lambda *args, **options: new_job(*args, on=client, **options))

        return asyncio.run(connected())

    return run


def test_every_call_of_a_round(run):
    async def coordinate(new_job):
        job = new_job("data_weighted")
        assert await job.register(Candidates(["a", "b"], num_samples=[5, 0])) == []
        cohort = await job.select(["a", "b"], 2)
        assert (cohort.primary, cohort.excluded) == (["a"], {"no_data": 1})
        await job.renew(cohort)
        assert (await job.report(cohort, Results(["a"], loss=0.5))).quorum_met
        await job.cancel(cohort := await job.select(["a"], 1))
        with pytest.raises(RoundClosed):
            await job.renew(cohort)
        return await job.stats(["a"])

    (record,) = run(coordinate)
    assert (record.selected, record.completed, record.loss, record.leased) == (2, 1, 0.5, False)


def test_concurrent_selections_share_out_the_clients(run):
    async def coordinate(new_job):
        return await asyncio.gather(*(new_job(server=f"edge-{n}").select(range(100), 10) for n in range(10)))

    assert sorted(n for cohort in run(coordinate) for n in cohort.primary) == list(range(100))


def test_the_cohort_is_the_one_leased_though_the_callers_list_changes_meanwhile(run):
    async def coordinate(new_job):
        job, online = new_job(), list(range(100))
        selecting = asyncio.create_task(job.select(online, 10, seed=1))
        await asyncio.sleep(0)
        online.insert(0, 100)
        return await selecting, await job.stats(range(101))

    cohort, records = run(coordinate)
    assert sorted(cohort.primary) == [record.id for record in records if record.leased]
