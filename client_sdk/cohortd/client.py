"""The sync and asyncio clients. Both send the same calls, which are written once."""

import functools
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from cohortd.inputs import Filters
from cohortd.job_calls import JobCalls
from cohortd.renewal import Renewer
from cohortd.transport import AsyncTransport, Call, Replicas, Tls, Transport

P = ParamSpec("P")
T = TypeVar("T")
J = TypeVar("J", bound=JobCalls)

DEFAULT_TARGET = "127.0.0.1:50051"


def _blocking(build: Callable[Concatenate[Any, P], Call[T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(build)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        transport: Transport = self._transport
        return transport.run(build(self, *args, **kwargs))

    return method


def _awaitable(
    build: Callable[Concatenate[Any, P], Call[T]],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @functools.wraps(build)
    async def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        transport: AsyncTransport = self._transport
        return await transport.run(build(self, *args, **kwargs))

    return method


class Job(JobCalls):
    """One coordinator's handle on a job. Get it from `Client.job`."""

    select = _blocking(JobCalls._select)
    report = _blocking(JobCalls._report)
    renew = _blocking(JobCalls._renew)
    cancel = _blocking(JobCalls._cancel)
    register = _blocking(JobCalls._register)
    stats = _blocking(JobCalls._stats)


class AsyncJob(JobCalls):
    """`Job`, with methods to await. Get it from `AsyncClient.job`."""

    select = _awaitable(JobCalls._select)
    report = _awaitable(JobCalls._report)
    renew = _awaitable(JobCalls._renew)
    cancel = _awaitable(JobCalls._cancel)
    register = _awaitable(JobCalls._register)
    stats = _awaitable(JobCalls._stats)


class _Client(Generic[J]):
    _job_class: type[J]
    _transport_class: type[Transport | AsyncTransport]

    def __init__(
        self,
        target: str | Sequence[str] = DEFAULT_TARGET,
        *,
        timeout: float = 30.0,
        token: str | None = None,
        tls: Tls | None = None,
    ) -> None:
        """`target` is HOST:PORT, or several in order of preference.

        A call is tried again, on each replica in turn, for `timeout` seconds, and then raises `Unavailable`.
        """
        replicas = Replicas(target, timeout, token, tls)
        self._transport: Any = self._transport_class(replicas)
        self._renewer = Renewer(replicas)

    def job(
        self,
        name: str,
        *,
        population: str = "default",
        server: str = "default",
        strategy: str | None = None,
        params: Mapping[str, Any] | None = None,
        filters: Filters | None = None,
    ) -> J:
        """A handle for one coordinator of a job. Nothing is sent until it is used.

        Jobs that can contend for the same clients must name the same `population`. Give each coordinator of
        a job its own `server`. Without a `strategy`, the service's default is used.
        """
        return self._job_class(
            self._transport, self._renewer, name, population, server, strategy, params, filters
        )


class Client(_Client[Job]):
    """A connection to cohortd, safe to share between threads."""

    _job_class = Job
    _transport_class = Transport

    def close(self) -> None:
        """Stop renewing leases. Open rounds stay open until they run out: their clients may be training."""
        self._renewer.close()
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Client[AsyncJob]):
    """`Client` for asyncio. Make it inside the event loop that will use it."""

    _job_class = AsyncJob
    _transport_class = AsyncTransport

    async def close(self) -> None:
        self._renewer.close()
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
