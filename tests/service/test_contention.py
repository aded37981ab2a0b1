import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cohortd import Client, Results

CLIENTS, COORDINATORS, ROUNDS = range(200), 16, 8
STRATEGIES = ["uniform", "fair", "ucb", "hybrid"]


def test_16_coordinators_on_two_replicas_never_share_a_client(replicas, new_job):
    """They want 16 x 17 places of 200, and hold their first cohorts until all have one."""
    training, lock, together = set(), threading.Lock(), threading.Barrier(COORDINATORS, timeout=120)

    def coordinate(number):
        strategy, picked, numbers = STRATEGIES[number // 4], Counter(), []
        with Client(replicas[number % 2].address, timeout=120) as client:
            job = new_job(strategy, strategy, on=client, server=f"edge-{number}")
            together.wait()
            for _ in range(ROUNDS):
                cohort = job.select(CLIENTS, 15, backups=2, min_count=0)
                members = {*cohort.primary, *cohort.backup}
                assert len(cohort.primary) == 15 - cohort.shortfall
                assert len(members) == min(17, 200 - cohort.excluded.get("leased", 0))
                with lock:
                    assert not members & training
                    training.update(members)
                if not numbers:
                    together.wait()
                    assert len(training) == 200
                    together.wait()
                job.renew(cohort)
                with lock:
                    training.difference_update(members)
                receipt = job.report(cohort, Results(cohort.primary, duration_seconds=1))
                assert receipt.accepted == len(cohort.primary)
                picked.update((strategy, n) for n in cohort.primary)
                numbers.append(cohort.round_number)
        assert numbers == list(range(1, ROUNDS + 1))
        return picked

    with ThreadPoolExecutor(COORDINATORS) as threads:
        picked = sum(threads.map(coordinate, range(COORDINATORS)), Counter())
    for replica in replicas:
        with Client(replica.address) as client:
            for name in STRATEGIES:
                stored = [
                    (r.selected, r.completed, r.leased) for r in new_job(name=name, on=client).stats(CLIENTS)
                ]
                assert stored == [(picked[name, n], picked[name, n], False) for n in CLIENTS]


def test_one_request_sent_to_both_replicas_at_once_commits_once(new_job, client, other_client):
    with ThreadPoolExecutor(4) as threads:
        for number in range(1, 6):
            jobs = [new_job(on=on) for on in (client, other_client) * 2]
            sent = [threads.submit(job.select, CLIENTS, 10, request_id=f"round {number}") for job in jobs]
            first, *others = (future.result() for future in sent)
            assert (first.round_number, others) == (number, [first] * 3)
    assert sum(record.selected for record in new_job().stats(CLIENTS)) == 50
