"""Keeping a round's leases, and ending a round without blaming anyone."""

from cohortd.errors import RoundClosed
from cohortd_server.selection.population import Changes, Population
from cohortd_server.selection.rounds import Round


def renew(round_: Round) -> Changes:
    if round_.ending:
        raise RoundClosed(
            f"round {round_.id} is over ({round_.ending}) and its leases are gone: select again"
        )
    return Changes(renewed=[round_.serial])


def cancel(round_: Round) -> Changes:
    return Changes(closed=[] if round_.ending else [round_.ended("cancelled")])


def expire(population: Population) -> Changes:
    return Changes(closed=[round_.ended("expired") for round_ in population.overdue_rounds()])
