import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies.base import Choice, Strategy


def participation(pool: Pool) -> tuple[Array, int]:
    """Each client's level of participation, and the level of those never selected.

    Nothing is stored of a client until it is selected, so a newcomer looks like one still waiting for its
    first turn. `floor`, the least level that the last round left, tells them apart: while anyone waits it
    stays one below the others, and once all have had their turn it is level with the least-used.
    """
    stored = pool.history("level")
    below_least = int((stored - np.uint32(1)).min())  # 0, for never selected, wraps to the top
    if below_least == 2**32 - 1:
        return np.zeros(len(pool), np.float32), 0
    entry = min(max(pool.memory.get("floor", 0), below_least), below_least + 1)
    levels = stored.astype(np.float32)
    if entry and not stored.all():
        levels += (stored == 0) * np.float32(entry)
    return levels, entry


def charged(levels: Array, primary: Array) -> dict[str, int]:
    """The memory that `participation` needs next round. Alters `levels`."""
    levels[primary] += 1
    return {"floor": int(levels.min())}


class Fair(Strategy):
    """Takes the clients that were selected least. A newcomer starts level with the least-used client."""

    name = "fair"

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        levels, entry = participation(pool)
        ranking = pool.top(-levels, count + spare)
        return Choice.from_ranking(ranking, count, entry_level=entry, memory=charged(levels, ranking[:count]))
