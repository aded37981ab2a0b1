"""The connection to Redis, its scripts, and its errors in cohortd's terms."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from typing import Any

import hiredis
import redis

from cohortd.errors import CohortdError, LimitExceeded, Unavailable
from cohortd_server import metrics
from cohortd_server.store.redis.address import parse_url
from cohortd_server.store.redis.disk import Disk
from cohortd_server.store.redis.keys import Keys
from cohortd_server.store.redis.topology import REDIS_ERRORS, topology_of
from cohortd_server.store.redis.vetting import Vetting, too_few_replicas

_REPLICA_WAIT_MS = 1_000


class Script:
    def __init__(self, *names: str, shebang: str = "") -> None:
        parts = ((files(__package__) / "lua" / f"{name}.lua").read_text() for name in names)
        self.text = "".join((shebang, *parts)).encode()
        self.sha = hashlib.sha1(self.text, usedforsecurity=False).hexdigest().encode()


_UNLESS_FULL, _EVEN_IF_FULL = "#!lua\n", "#!lua flags=allow-oom\n"  # Redis refuses a script whole
_CATCH_UP = Script("catch_up")
_UNLOCK = Script("hand_over", "unlock", shebang=_EVEN_IF_FULL)
_COMMIT = Script("writes", "hand_over", "commit", shebang=_UNLESS_FULL)
_COMMIT_EVEN_IF_FULL = Script("writes", "hand_over", "commit", shebang=_EVEN_IF_FULL)
_WRITE_PAGES = Script("writes", "write_pages", shebang=_UNLESS_FULL)


class Connection:
    """Safe to share between threads. Use `redis` and the scripts inside `using_redis`."""

    def __init__(self, url: str, disk: Disk | None = None) -> None:
        """`disk` is the one under a private Redis."""
        address = parse_url(url)
        self._topology = topology_of(address)
        self._vetting = Vetting(address, self._topology, disk, _REPLICA_WAIT_MS)
        self.unlock = partial(self.run, _UNLOCK)
        self.write_pages = partial(self.run, _WRITE_PAGES)
        self.commit = partial(self.write, _COMMIT)
        self.commit_even_if_full = partial(self.write, _COMMIT_EVEN_IF_FULL)

    @property
    def redis(self) -> Any:
        """For plain commands, on any kind of Redis. A write made here is not known to be on a replica."""
        return self._topology.client

    @contextmanager
    def pinned(self, key: str) -> Iterator[Any]:
        """A client that stays with the one process that holds this key, or fails.

        A scan needs it: another process, or the same Redis restarted, gives a cursor another meaning.
        """
        with (
            self._vetting.explaining_errors(),
            self._topology.primary(key) as server,
            server.client() as client,
        ):
            yield client

    def catch_up(self, names: Keys, arguments: Sequence[Any], confirmed: bool) -> Any:
        """If `confirmed`, what is read is on the replicas too, and so is from the true primary.

        A receipt always is: it acknowledges a write, which the first try may have failed to replicate.
        """
        if not confirmed:
            reply = self.run(_CATCH_UP, names.for_scripts, arguments)
            if not (reply[3] and self.is_replicated(names)):
                return reply
        return self.write(_CATCH_UP, (*names.for_scripts, names.probe), arguments)

    def is_replicated(self, names: Keys) -> bool:
        self._vetting.run_unless_passed()
        with self._topology.primary(names.head) as server:
            return self._vetting.replicas_needed(server) > 0

    def run(self, script: Script, keys: Sequence[str], arguments: Sequence[Any], wait: bool = False) -> Any:
        with self._vetting.explaining_errors(), self._topology.primary(keys[0]) as server:
            replicas = self._vetting.replicas_needed(server) if wait else 0
            try:
                return self._send(server, ("EVALSHA", script.sha, len(keys), *keys, *arguments), replicas)
            except redis.exceptions.NoScriptError:
                return self._send(server, ("EVAL", script.text, len(keys), *keys, *arguments), replicas)

    def write(self, script: Script, keys: Sequence[str], arguments: Sequence[Any]) -> Any:
        """Run a script, and raise `Unavailable` unless enough replicas have what it wrote."""
        self._vetting.run_unless_passed()
        return self.run(script, keys, arguments, wait=True)

    def _send(self, server: Any, command: tuple[Any, ...], replicas: int) -> Any:
        if not replicas:
            return _exchange(server.connection_pool, command)
        # WAIT covers only the writes of its own connection, so the two travel together.
        together = server.pipeline(transaction=False).execute_command(*command)
        reply, copies = together.wait(replicas, _REPLICA_WAIT_MS).execute(raise_on_error=False)
        for answer in (reply, copies):
            if isinstance(answer, Exception):  # raised here, as redis-py would quote the command's data
                raise answer
        if copies < replicas:
            if copies:
                self._topology.note_replicas(server, copies, {})
            self._topology.look_again()
            raise too_few_replicas(copies, replicas)
        return reply

    def vet(self) -> None:
        """For start-up: refuse a Redis that is unfit or rejects the password. One that is down can wait."""
        try:
            self._vetting.run()
        except (*REDIS_ERRORS, Unavailable) as error:
            if any(isinstance(cause, redis.AuthenticationError) for cause in (error, error.__cause__)):
                raise CohortdError("Redis did not accept the user name and password in its URL") from None

    def check(self) -> None:
        """Raise `Unavailable` unless Redis can acknowledge a write, and `Unsupported` if it is unfit."""
        with using_redis("check"):
            self._vetting.run()

    def close(self) -> None:
        self._topology.close()


def _exchange(pool: Any, command: tuple[Any, ...]) -> Any:
    """`execute_command`, less its retries, tracing and packing in Python, which a small round would feel."""
    connection = pool.get_connection()
    try:
        connection.send_packed_command([hiredis.pack_command(command)])
        return connection.read_response()
    except redis.ReadOnlyError:
        connection.disconnect()  # as any other failure of the link does
        raise
    finally:
        pool.release(connection)


@contextmanager
def using_redis(operation: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    except redis.OutOfMemoryError:
        raise LimitExceeded("Redis is full: raise its maxmemory, or delete a job") from None
    except REDIS_ERRORS as error:
        raise Unavailable(f"cannot use Redis: {_reason(error)}") from None
    finally:
        metrics.series(metrics.REDIS_SECONDS, operation).observe(time.perf_counter() - started)


def _reason(error: Exception) -> str:
    """Redis and redis-py quote commands and connection settings, which can hold an id or a password."""
    if isinstance(error, redis.sentinel.MasterNotFoundError):
        return "no Sentinel names a working primary: check the name in the URL, and sentinel_password"
    if "Cluster mode is not enabled" in str(error):
        return "it is not a Cluster, or denies CLUSTER SLOTS: allow that, or begin its URL with redis://"
    return str(error).rpartition(" of pipeline caused error: ")[2].partition(", with args beginning")[0]
