"""Whether a commit would make a population too large for a replica's memory."""

from cohortd_server.selection import limits
from cohortd_server.selection.state.population import Changes
from cohortd_server.store.base import Mirror

_SHARE = 0.9  # of the replica's budget, so that small populations do not evict a full one


def check(mirror: Mirror, changes: Changes) -> None:
    """Eviction counts the same `nbytes`. What only winds up a round, or takes no memory, passes."""
    if changes.grows and (growth := mirror.population.growth(changes)) > 0:
        check_size(mirror.nbytes + growth, mirror.budget_bytes, "prune it, delete a job")


def check_size(nbytes: int, budget_bytes: float, fix: str) -> None:
    fix += ", or raise --mirror-memory-mb"
    limits.check("MiB in the population", nbytes / 2**20, _SHARE * budget_bytes / 2**20, fix)
