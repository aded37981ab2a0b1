"""The options of each `select`: the user's own, within what the framework asks for and assumes."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cohortd.adapters.assumptions import Assumptions
from cohortd.client import Job
from cohortd.columns import unknown_name
from cohortd.errors import InvalidRequest
from cohortd.fallback import SELF_SIZING

SIZES = ("count", "fraction", "concurrency")
_REFUSED = {
    "request_id": "each round needs its own",
    "dry_run": "the cohort would train unleased",
    "on_wait": "it logs what a round waits for",
    "wait_seconds": "give it beside the options, not among them",
}


@dataclass(frozen=True, kw_only=True)
class WantedSize:
    """The cohort that the framework's own settings ask for: the largest of the three sizes."""

    count: int = 0
    fraction: float = 0.0
    minimum: int = 1
    """The fewest clients worth a round."""
    connected: int = 1
    """How many nodes must be connected, free or not, before a round starts."""
    partial: bool = False
    """Whether this is one of several samples that make up the round."""


def check_names(options: Mapping[str, Any]) -> None:
    known = set(list(inspect.signature(Job.select).parameters)[2:]) - _REFUSED.keys()
    for name in options:
        if name in _REFUSED:
            raise InvalidRequest(f"an adapter takes no {name}: {_REFUSED[name]}")
        if name not in known:
            raise unknown_name("option", name, known)


def check_kept(assumed: Assumptions, strategy: str | None, options: Mapping[str, Any]) -> None:
    """Refuses a job or an option under which the aggregate would not be what was promised."""
    least = assumed.min_results
    if least and strategy in SELF_SIZING:
        raise InvalidRequest(
            f"{assumed.needed_by} needs {least} clients in every round, which {strategy!r} cannot promise: "
            "use the strategy 'uniform'"
        )
    for name in ("count", "concurrency", "min_count", "quorum"):
        if (size := options.get(name)) is not None and size < least:
            raise InvalidRequest(
                f"{name} is {size}, but {assumed.needed_by} needs {least} clients: give at least that many"
            )
    if assumed.masked and (options.get("quorum") or options.get("backups")):
        raise InvalidRequest(
            "secure aggregation waits for every client: leave out quorum and backups, "
            "and give the workflow a timeout"
        )
    if strategy == "data_weighted" and (assumed.masked or (assumed.private and least)):
        raise InvalidRequest(
            "'data_weighted' would count each client's size twice, and the weights cannot be corrected "
            "under secure aggregation or a privacy wrapper: use the strategy 'uniform'"
        )


def sized(
    wanted: WantedSize, assumed: Assumptions, options: Mapping[str, Any], listed: int
) -> dict[str, Any]:
    """`options` with a size and a minimum, for a round among `listed` clients."""
    quorum = options.get("quorum", 0)
    least = max(1, quorum, 0 if wanted.partial else assumed.min_results)
    if "fraction" in options or "concurrency" in options:
        return {"min_count": least, **options}
    asked = max(least, wanted.count, wanted.minimum, int(listed * wanted.fraction))
    count = options.get("count", max(asked, options.get("min_count", 0)))
    # A round that ends at its quorum leaves stragglers, and the next must not wait for them.
    return {"count": count, "min_count": min(count, max(least, quorum or wanted.minimum)), **options}
