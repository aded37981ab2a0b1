"""What a text may mean when it is no client's id: "site 7" finds `site-07`, and the group 7 of `site`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from cohortd import Client, CohortdError, InvalidRequest, Job, NotFound, RoundInfo
from cohortd_server.console import reading
from cohortd_server.console.findings.groups import CLIENT, SPEED

_MOST = 10
_POPULATIONS, _JOBS, _CLIENTS = 5, 5, 2_000


@dataclass(frozen=True)
class Matches:
    clients: list[tuple[str, str]]
    """The population and the id."""
    groups: list[tuple[str, str, str]]
    """The job, the attribute and its value."""
    jobs: list[str]
    round: RoundInfo | None

    def __bool__(self) -> bool:
        return any(vars(self).values())


def _words(text: str) -> set[str]:
    return {word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]+", text.casefold())}


def find(service: Client, population: str, jobs: Sequence[Job], text: str) -> Matches:
    """Among the groups of the first few `jobs`, and the first clients of this and a few other populations.

    There are no matches if this is the very id of one of this population's.
    """
    wanted, round_ = _words(text), None

    def fits(name: str) -> bool:
        return name == text or bool(wanted and wanted <= _words(name))

    clients: list[tuple[str, str]] = []
    for each in list(dict.fromkeys((population, *reading.populations(service))))[:_POPULATIONS]:
        with suppress(CohortdError):  # a population that will not open must not spoil the others' pages
            first = service.job("", population=each).clients(page_size=_CLIENTS).items
            clients += [(each, str(stats.id)) for stats in first if fits(str(stats.id))]
    if (population, text) in clients:
        return Matches([], [], [], None)
    with suppress(NotFound, InvalidRequest):
        round_ = service.job("", population=population).round(text)
    groups = [
        (job.name, by, group.name)
        for job in jobs[:_JOBS]
        for by in job.summary().groupings
        if by not in (SPEED, CLIENT)
        for group in job.summary(by=by).groups
        if fits(f"{by} {group.name}")
    ]
    return Matches(
        clients[:_MOST], groups[:_MOST], [job.name for job in jobs if fits(job.name)][:_MOST], round_
    )
