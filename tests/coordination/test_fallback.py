import asyncio
import socket

import pytest

from cohortd import AsyncClient, Candidates, Client, Constraints, Filters, InvalidRequest, Unavailable


@pytest.fixture
def nowhere():
    with socket.socket() as bound:  # bound but not listening, so that connections are refused
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def test_an_outage_gives_a_flagged_local_cohort(nowhere):
    candidates = Candidates(range(6), available=[0, 1, 1, 1, 1, 1], battery_level=[1, 0.1, 1, 1, 1, None])
    with Client(nowhere, timeout=0.1) as client:
        with pytest.raises(Unavailable):
            client.job("job").select(candidates, 2)
        job = client.job(
            "job", fallback=True, filters=Filters(min_battery=0.5), constraints=Constraints(blocked=["2"])
        )
        cohort = job.select(candidates, 4)
        assert (cohort.fallback, sorted(cohort.primary), cohort.shortfall) == (True, [3, 4, 5], 1)
        assert cohort.excluded == {"unavailable": 1, "blocked": 1, "low_battery": 1}
        assert job.report(cohort, cohort.primary).fallback
        assert job.report("1-abc", [1]).fallback
        assert (job.promote(cohort), job.renew(cohort)) == ([], None)
        for ids, count in (([1, 2], None), ([1, 2], 0), ([1, "1"], 2)):
            with pytest.raises(InvalidRequest):
                client.job("job", fallback=True).select(ids, count)


def test_asyncio_falls_back_too(nowhere):
    async def select():
        async with AsyncClient(nowhere, timeout=0.1) as client:
            return await client.job("job", fallback=True).select(range(10), fraction=0.3)

    cohort = asyncio.run(select())
    assert (cohort.fallback, len(set(cohort.primary))) == (True, 3)


def test_a_service_that_answers_is_used(new_job):
    cohort = new_job(fallback=True).select(range(5), 2)
    assert cohort.round_id
    assert not cohort.fallback


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"strategy": "poisson"}, "poisson"),
        ({"constraints": Constraints(max_selections=0)}, "max_selections"),
        ({"constraints": Constraints(min_gap_rounds=3)}, "min_gap_rounds"),
        ({"filters": Filters(min_samples=10)}, "num_samples"),
    ],
)
def test_privacy_limits_refuse_it_before_any_outage(new_job, options, named):
    with pytest.raises(InvalidRequest, match=f"cannot honour .*{named}"):
        new_job(fallback=True, **options).select(range(5), 2)
