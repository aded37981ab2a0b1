"""The Redis that people rent, imitated with ACLs and a relay. docs/reference/redis.md has the sources."""

import io
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.resources import files

import pytest
import redis
from redis.crc import key_slot

from cohortd import Client, LimitExceeded, Unavailable
from cohortd.errors import Unsupported
from cohortd_server.cli.local import local_service
from cohortd_server.store.redis import export_file, redis_checks
from cohortd_server.store.redis.agents import RedisAgents
from cohortd_server.store.redis.keys import Keys
from cohortd_server.store.redis.restore import import_population
from tests.faults.servers import Cluster
from tests.probes import is_ready
from tests.store.endpoint import Endpoint
from tests.support import contents, eventually

ELASTICACHE = "+@all -config -debug -save -bgsave -bgrewriteaof -migrate -replicaof -slaveof -shutdown -sync"
MEMORYSTORE = f"{ELASTICACHE} -acl -client -cluster -command -lastsave -monitor -object"
ENTERPRISE = "+@all -role -cluster +cluster|info +cluster|keyslot +cluster|nodes +cluster|slots"
NOT_DANGEROUS = "+@all -@dangerous"


def enterprise_proxy(server, command):
    """Its INFO has few fields, and a replica without address or offset. Its CONFIG knows few settings."""
    if command[0] == b"CONFIG":
        return "CONFIG", "GET", "no-such-setting"
    if command[0] != b"INFO":
        return command
    info = server.redis.info()
    lines = [f"{name}:{info[name]}" for name in ("redis_version", "role", "connected_slaves", "aof_enabled")]
    lines += ["slave0:ip=0.0.0.0,port=0,state=online,offset=0,lag=0"] * info["connected_slaves"]
    return "ECHO", "\r\n".join(lines)


PROVIDERS = {
    "ElastiCache": (ELASTICACHE,),
    "Memorystore": (MEMORYSTORE,),
    "Redis Enterprise": (ENTERPRISE, enterprise_proxy),
    "Redis Enterprise, Read-Write": (NOT_DANGEROUS, enterprise_proxy),
}


def log_in(servers, rules, place, scheme="redis"):
    for server in servers:
        server.redis.execute_command("ACL SETUSER app reset on >pw ~cohortd:*", *rules.split())
    return f"{scheme}://app:pw@{place}"


def succeeds(call, *arguments):
    with suppress(Unavailable):
        call(*arguments)
        return True
    return False


@pytest.fixture
def rent(stack, new_redis):
    """Makes a primary and a standby behind one address."""

    def make(rules, *rewrite):
        primary, standby = (new_redis("--maxmemory-policy", "volatile-lru") for _ in range(2))
        standby.follow(primary)
        eventually(lambda: primary.replicates_to(1) and redis_checks.online_replicas(primary.redis.info()))
        endpoint = stack.enter_context(Endpoint(primary, *rewrite))
        return primary, standby, endpoint, log_in((primary, standby), rules, endpoint.address)

    return make


def promote(standby, endpoint):
    standby.redis.replicaof("NO", "ONE")
    endpoint.target = standby


@pytest.mark.parametrize("provider", PROVIDERS)
def test_writes_wait_for_the_standby_and_survive_a_demotion(rent, new_site, provider):
    primary, standby, endpoint, url = rent(*PROVIDERS[provider])
    site = new_site(url)
    site.connection.check()
    held = site.select(range(10), 6, "before")
    with standby.frozen(), pytest.raises(Unavailable, match="needs 1 Redis replica"):
        site.select(range(10), 1, "unconfirmed")
    eventually(lambda: primary.replicates_to(1))

    promote(standby, endpoint)
    primary.follow(standby)
    eventually(lambda: standby.replicates_to(1) and redis_checks.online_replicas(standby.redis.info()))
    site.connection.check()  # the first finds the new primary
    after = site.select(range(10), 10, "after").primary
    assert len(after) == 3
    assert not set(after) & set(held.primary)
    new_site(url, "copy").restore(site.exported())


def test_a_process_that_checks_nothing_leaves_a_demoted_primary(rent, new_site, population):
    """As a learner does, with plain commands."""
    primary, standby, endpoint, url = rent(ELASTICACHE)
    connection = new_site(url).connection
    connection.redis.ping()
    promote(standby, endpoint)
    primary.follow(standby)
    with pytest.raises(redis.ReadOnlyError):
        connection.redis.set(Keys(population).probe, "")
    assert connection.redis.set(Keys(population).probe, "")
    assert RedisAgents(connection, population).names() == []


def test_a_call_that_waits_on_a_frozen_primary_is_cut_off(rent, new_site):
    primary, standby, endpoint, url = rent(ELASTICACHE)
    site = new_site(url)
    site.select(range(10), 6, "before")
    with primary.frozen(), ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(site.select, range(10), 10, "during")
        promote(standby, endpoint)
        site.connection.check()
        assert "closed" in str(waiting.exception())  # and not a timeout
        assert len(site.select(range(10), 10, "during").primary) == 4


def test_a_replaced_primary_that_still_takes_writes_is_left(rent, new_site):
    _, standby, endpoint, url = rent(ELASTICACHE)
    site = new_site(url)
    site.select(range(10), 6, "before")
    promote(standby, endpoint)
    assert not succeeds(site.select, range(10), 10, "after")
    site.connection.check()
    site.select(range(10), 10, "after")
    assert new_site(standby.url).total("selected") == 10


def test_a_running_replica_is_ready_again_after_a_failover(rent, population):
    primary, standby, endpoint, url = rent(NOT_DANGEROUS)
    with local_service("--redis-url", url) as service, Client(service.address) as client:
        job = client.job("job", population=population, strategy="uniform")
        held = job.select(range(10), count=6)
        promote(standby, endpoint)
        primary.follow(standby)
        other = client.job("other", population=population, strategy="uniform").select(range(10), count=10)
        assert sorted([*held.primary, *other.primary]) == [*range(10)]
        eventually(lambda: is_ready(service))


@pytest.mark.parametrize("provider", [(ELASTICACHE,), (ENTERPRISE, enterprise_proxy)])
def test_a_standby_that_cannot_be_waited_for_needs_consent(rent, new_site, provider):
    *_, url = rent(f"{provider[0]} -wait", *provider[1:])
    with pytest.raises(Unsupported, match=r"denies WAIT.*replicas=0"):
        new_site(url).connection.vet()
    new_site(f"{url}?replicas=0").play(1)


def test_a_cluster_needs_no_command_that_providers_deny(stack, tmp_path, new_site):
    cluster = stack.enter_context(Cluster(tmp_path))
    for server in cluster.servers:
        server.redis.config_set("maxmemory-policy", "volatile-lru")
    standby = cluster.shard(Keys("p").head)[1]
    for number, rules in enumerate((ELASTICACHE, ENTERPRISE, NOT_DANGEROUS, f"{ENTERPRISE} -cluster|nodes")):
        eventually(lambda: all(redis_checks.online_replicas(it.redis.info()) for it in cluster.primaries()))
        site = new_site(log_in(cluster.servers, rules, cluster.place, "redis+cluster"), "p")
        eventually(lambda site=site, number=number: succeeds(site.select, [number], 1, str(number)))
        with standby.frozen(), pytest.raises(Unavailable, match="needs 1 Redis replica"):
            site.select([f"unconfirmed-{number}"], 1)
        cluster.settle()

    cluster.shard(Keys("p").head)[0].kill()
    eventually(lambda: standby.redis.role()[0] == b"master")
    for rules in (ENTERPRISE, NOT_DANGEROUS, f"{ENTERPRISE} -cluster|nodes"):  # the shard is now alone
        standby.redis.execute_command("ACL SETUSER app", *rules.split())
        site = new_site(f"redis+cluster://app:pw@{standby.address}", "p")
        eventually(lambda site=site, rules=rules: succeeds(site.select, [rules], 1, rules))


def test_each_denied_command_is_named_before_anything_is_written(new_redis, new_site):
    server = new_redis()
    for command in ("EVAL", "EVALSHA", *redis_checks.COMMANDS):
        site = new_site(log_in([server], f"+@all -{command}", server.address))
        with pytest.raises(Unsupported, match=f"lacks {command}:"):
            site.connection.vet()
    assert server.redis.dbsize() == 0
    with pytest.raises(Unsupported, match="lacks XTRIM:"):
        new_site(new_redis("--rename-command", "XTRIM", "").url).play(1)


def test_a_command_that_is_denied_later_is_named(new_redis, new_site):
    server = new_redis()
    site = new_site(log_in([server], "+@all", server.address))
    site.play(1)
    server.redis.execute_command("ACL SETUSER app -xadd")
    assert not succeeds(site.play, 1)
    with pytest.raises(Unsupported, match="XADD"):
        site.play(1)


def test_a_lua_library_that_is_missing_is_named(stack, new_redis, new_site):
    def hide(_, command):
        return [word.replace(b"_G[library]", b"({struct = struct})[library]") for word in command]

    endpoint = stack.enter_context(Endpoint(new_redis(), hide))
    with pytest.raises(Unsupported, match="cmsgpack"):
        new_site(f"redis://{endpoint.address}").connection.vet()


def test_the_listed_commands_suffice_and_scripts_declare_their_keys_in_one_slot(stack, new_redis, new_site):
    scripts = "".join(
        script.read_text() for script in (files("cohortd_server.store.redis") / "lua").iterdir()
    )
    assert set(re.findall(r"redis\.call\('(\w+)'", scripts)) <= redis_checks.COMMANDS.keys()

    server = new_redis()

    def confine(_, command):
        """Lets a script touch only the keys that it declared."""
        if command[0].startswith(b"EVAL"):
            keys = [key.decode() for key in command[3 : 3 + int(command[2])]]
            slots.append(len({key_slot(key.encode()) for key in keys}))
            server.redis.execute_command("ACL SETUSER app resetkeys", *(f"~{key}" for key in keys))
        else:
            server.redis.execute_command("ACL SETUSER app resetkeys ~cohortd:*")
        return command

    slots, endpoint = [], stack.enter_context(Endpoint(server, confine))
    url = log_in([server], "+eval +evalsha +" + " +".join(redis_checks.COMMANDS), endpoint.address)
    site, copy = new_site(url), new_site(url, "copy")
    site.play(40)
    site.forget(0)
    copy.restore(site.exported())
    assert copy.total("completed") == site.total("completed") > 0
    assert set(slots) == {1}


@pytest.mark.parametrize("policy", ["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"])
def test_a_volatile_policy_evicts_nothing_that_matters(new_redis, new_site, population, policy):
    server = new_redis("--maxmemory-policy", policy)
    site = new_site(server.url)
    held = site.select(range(10), 6)
    before = contents(server.redis, population)
    server.redis.set("of another program", "", ex=600)
    server.redis.config_set("maxmemory", 1)
    with pytest.raises(LimitExceeded, match="full"):
        site.select(range(10), 4)
    assert server.redis.info()["evicted_keys"]
    assert contents(server.redis, population) == before
    assert server.redis.dbsize() == len(before)
    site.report(held)


def test_an_import_that_loses_any_key_to_eviction_imports_nothing(new_redis, new_site):
    server = new_redis("--maxmemory-policy", "volatile-lru")
    site = new_site(server.url)
    site.select(range(100_000), 50_000)  # large enough for a key to be written in several parts
    parts = list(export_file.read(io.BytesIO(site.exported()))[1])
    split = next(at for at in range(1, len(parts)) if parts[at].key == parts[at - 1].key)

    def evicting():
        yield from parts[:split]
        (staged,) = server.redis.keys(f"*copy*:{parts[split].key}")
        server.redis.delete(staged)
        yield from parts[split:]

    with pytest.raises(Unavailable, match="nothing was imported"):
        import_population(site.connection, "copy", evicting(), False)
    assert not server.redis.keys("*copy*")
