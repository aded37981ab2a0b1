"""Every replica reads the same fleet from Redis, whatever was dropped, shrunk, forgotten or lost."""

import random
import time

import numpy as np
import pytest

from cohortd.columns import CANDIDATE_COLUMNS
from cohortd.inputs import Candidates
from cohortd_server.selection.columns import ClientColumns
from cohortd_server.selection.state.ids import Ids
from cohortd_server.store.redis import check_ins
from cohortd_server.store.redis.connection import Connection
from cohortd_server.store.redis.keys import Keys

HOUR = 3_600_000


@pytest.fixture
def key(population):
    return Keys(population).check_ins


@pytest.fixture
def replica(redis_url, key, monkeypatch):
    monkeypatch.setattr(check_ins, "_GRACE_MS", -1)
    monkeypatch.setattr(check_ins, "_TIDY_MS", 0)
    connection = Connection(redis_url)
    yield lambda: check_ins.RedisCheckIns(connection, key)
    connection.close()


def devices(ids, samples=1):
    sent = Candidates(ids, num_samples=[samples] * len(ids), region=[f"near-{it}" for it in ids])
    return ClientColumns.checked(sent.packed_ids, sent.columns, CANDIDATE_COLUMNS)


def fleet(log):
    table = log.follow()
    present = table.candidates(np.flatnonzero(table.present()))
    samples = present.columns["num_samples"][present.places] if len(present.ids) else ()
    return dict(zip(present.ids.tolist(), samples, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_replicas_agree_with_a_dictionary(replica, store, key, seed):
    luck, logs, truth = random.Random(seed), [replica() for _ in range(3)], {}
    everyone = [*range(10), *(f"phone-{number}" for number in range(30))]
    for step in range(1, 400):
        log, ids, chance = luck.choice(logs), luck.sample(everyone, luck.randint(1, 20)), luck.random()
        if chance < 0.35:
            log.append(devices(ids, step), HOUR)
            truth |= dict.fromkeys(ids, step)
        elif chance < 0.5:  # checked out, or in for a moment
            log.append(devices(ids), luck.choice((0, 1)))
            time.sleep(0.002)
            truth = {device: truth[device] for device in truth.keys() - ids}
        elif chance < 0.55:
            log.forget(Ids.of("id", ids[:1]))
            truth.pop(ids[0], None)
        elif chance < 0.56:
            store.delete(key)
            truth = {}
        elif chance < 0.8:
            log.tidy()
        elif chance < 0.85:
            logs[logs.index(log)] = replica()
        else:
            assert fleet(log) == truth
    assert [fleet(log) for log in (*logs, replica())] == [truth] * 4


def test_redis_holds_little_more_than_the_latest_check_ins(replica, store, key):
    log, ids = replica(), [f"phone-{number}" for number in range(1_000)]
    log.append(devices(ids), HOUR)
    once = sum(map(len, store.hvals(key)))
    for step in range(1, 30):  # one device stays behind in each batch
        log.append(devices(ids[step:]), HOUR)
    log.follow()
    log.tidy()
    assert sum(map(len, store.hvals(key))) < 1.5 * once
    assert len(fleet(replica())) == 1_000
    assert 0 < store.pttl(key) <= HOUR + 1_000


def test_a_forgotten_device_is_nowhere_in_redis_or_in_a_replica(replica, store, key):
    number, first, second = 0x1122334455667788, replica(), replica()
    for _ in range(2):
        first.append(devices(["secret", "other", number]), HOUR)
    assert len(fleet(second)) == 3
    assert first.forget(Ids.of("id", ["secret"]))
    assert first.forget(Ids.of("id", [number]))
    assert not first.forget(Ids.of("id", ["secret"]))
    held = b"".join(store.hvals(key))
    assert b"other" in held
    assert not any(it in held for it in (b"secret", b"%d" % number, number.to_bytes(8, "little")))
    table = second.follow()
    assert table.directory.clients == 1
    assert table.candidates(np.flatnonzero(table.present())).labels["region"].tolist() == ["near-other"]


def test_a_replica_notices_that_redis_went_back_in_time(replica, store, key):
    log = replica()
    log.append(devices(["a"]), HOUR)
    snapshot = store.dump(key)
    log.append(devices(["lost"]), HOUR)
    assert fleet(log).keys() == {"a", "lost"}
    store.restore(key, HOUR, snapshot, replace=True)
    replica().append(devices(["b"]), HOUR)
    assert fleet(log).keys() == {"a", "b"}
