"""The connection to Redis, its scripts, and its errors in cohortd's terms."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from cohortd.errors import InvalidRequest, LimitExceeded, Unavailable
from cohortd_server import metrics


class Connection:
    def __init__(self, url: str) -> None:
        try:
            # No retries here: after a lost reply, only the engine knows how to find out what happened.
            self.redis: Any = redis.Redis.from_url(
                url,
                retry=Retry(NoBackoff(), 0),
                protocol=2,
                socket_connect_timeout=1,
                socket_timeout=10,
                max_connections=1024,
            )
        except ValueError:
            raise InvalidRequest("the Redis URL must look like redis://HOST:PORT or unix:///PATH") from None
        self.catch_up = self._script("catch_up")
        self.end_turn = self._script("end_turn")
        self.commit = self._script("commit", "#!lua\n")  # refused whole when Redis is full
        self.commit_even_if_full = self._script("commit", "#!lua flags=allow-oom\n")

    def _script(self, name: str, shebang: str = "") -> Any:
        return self.redis.register_script(shebang + (files(__package__) / "lua" / f"{name}.lua").read_text())

    def check(self) -> None:
        """Raise `Unavailable` unless Redis answers."""
        with using_redis("ping"):
            self.redis.ping()

    def close(self) -> None:
        self.redis.close()


@contextmanager
def using_redis(operation: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    except redis.OutOfMemoryError:
        raise LimitExceeded("Redis is full: raise its maxmemory, or delete a job") from None
    except redis.RedisError as error:
        raise Unavailable(f"cannot use Redis: {error}") from None
    finally:
        metrics.REDIS_SECONDS.labels(operation).observe(time.perf_counter() - started)
