"""Each client's recent rewards in a job, for the bandit strategies."""

import numpy as np

from cohortd.columns import Array, Outcome
from cohortd_server.selection.signals.base import Field, Reported, Signal
from cohortd_server.selection.state.records import JobRecord, ServerRecord

_BLOCKS = _BLOCK = 10


class Reward(Signal):
    """The window holds the last 100 rewards and drops the oldest ten at a time: ten sums, not 100 values."""

    fields = (
        Field("pulls", "u4"),
        Field("mean_reward", default=np.nan),
        Field("reward_sums", shape=(_BLOCKS,)),
    )

    def on_reported(self, records: Array, event: Reported) -> None:
        rewards = _rewards(event)
        at = (~np.isnan(rewards)).nonzero()[0]
        new = ~event.was_dropout[at]  # a dropout has had its pull, with a reward of 0
        pulls = records["pulls"][at] + new
        blocks, filled = np.divmod(pulls - 1, _BLOCK)
        sums = records["reward_sums"]
        newest = at, blocks % _BLOCKS
        sums[newest] = sums[newest] * ((filled > 0) | ~new) + rewards[at]
        held = np.minimum(blocks, _BLOCKS - 1) * _BLOCK + filled + 1
        records["mean_reward"][at] = sums[at].sum(axis=1) / held
        records["pulls"][at] = pulls

    def statistics(self, records: Array, job: JobRecord, server: ServerRecord) -> dict[str, Array]:
        return {"mean_reward": records["mean_reward"]}


def _rewards(event: Reported) -> Array:
    """As given, else 0 for a fault and 0.5 to 1 for a success: more where a high loss shows more to learn."""
    given, loss = event.numbers("reward"), event.numbers("loss")
    loss = np.where(np.isnan(loss), 1, np.maximum(loss, 0))
    derived = np.where(event.succeeded | event.faulted, event.succeeded * (1 - 0.5 / (1 + loss)), np.nan)
    return np.where(np.isnan(given) | (event.outcome == int(Outcome.CANCELLED)), derived, given)
