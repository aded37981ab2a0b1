"""Following a round's task through NVFlare's callbacks."""

import math
import time
from collections.abc import Collection, Mapping
from typing import Any

from nvflare.apis import dxo
from nvflare.apis.controller_spec import TaskCompletionStatus
from nvflare.apis.fl_constant import FLMetaKey, ReturnCode
from nvflare.app_common.app_constant import AppConstants

from cohortd.adapters.metrics import Reply
from cohortd.adapters.open_round import WORK_KEY, OpenRound
from cohortd.columns import Outcome

_STEPS = FLMetaKey.NUM_STEPS_CURRENT_ROUND
_SILENCE = {TaskCompletionStatus.CLIENT_DEAD: Outcome.FAILED, TaskCompletionStatus.TIMEOUT: Outcome.TIMED_OUT}


class FollowedTask:
    """A site does not send the result of a task that has ended. So the task stands on after its round has
    stopped waiting, and what then comes is reported but not aggregated.

    `factors` correct the sites' weights. `sizes_given` is whether FedAvg has weights besides the steps.
    """

    def __init__(
        self,
        task: Any,
        targets: Collection[str] | None,
        round_: OpenRound,
        factors: Mapping[str, float],
        sizes_given: bool,
        abort_signal: Any,
    ) -> None:
        self.task, self._round, self._abort_signal = task, round_, abort_signal
        self._factors, self._sizes_given = factors, sizes_given
        patience = task.timeout if task.timeout and not round_.observed else math.inf
        self._timed_out_at, self._left_behind = time.time() + patience, False
        # Only a task's own callback hears of the results that are errors.
        self._aggregate, task.result_received_cb = task.result_received_cb, self._received
        task.timeout, task.task_done_cb = task.timeout and task.timeout + round_.straggler_seconds, self._done
        self._unfetched, task.after_task_sent_cb = (
            round_.members.keys() & (targets or round_.members),
            self._fetched,
        )
        round_.started(self._unfetched)
        if work := round_.work():  # all sites get the same data, so each looks itself up
            content = dxo.from_shareable(task.data)
            content.meta = {**content.meta, WORK_KEY: work}  # a copy: the model's own is saved with it
            content.update_shareable(task.data)

    def is_left_behind(self) -> bool:
        """Whether the round has stopped waiting for it. Once true, it stays so."""
        with self._round.changed:
            if not self._left_behind and (self._may_end() or time.time() >= self._timed_out_at):
                self._left_behind = True
                self.task.timeout = time.time() - self.task.create_time + self._round.straggler_seconds
            return self._left_behind

    def _may_end(self) -> bool:
        """Sites poll for tasks, so a site's duration and deadline count from when it fetches its own."""
        return self._round.at_quorum or (not self._unfetched and self._round.may_end)

    def _fetched(self, client_task: Any, fl_ctx: Any) -> None:
        with self._round.changed:
            if (site := client_task.client.name) in self._unfetched and self._round.is_training(site):
                self._unfetched.remove(site)
                self._round.started([site])

    def _received(self, client_task: Any, fl_ctx: Any) -> None:
        site, metrics = client_task.client.name, _metrics(client_task.result)
        seconds = time.time() - (client_task.task_sent_time or self.task.create_time)
        # A site whose script crashes returns the same code as one that the server stopped.
        fault = Reply(Outcome.CANCELLED if self._abort_signal.triggered else Outcome.FAILED, seconds)
        with self._round.changed:
            if self.is_left_behind():
                client_task.result = None
            else:
                if metrics is not None and site in self._factors:
                    self._resize(client_task.result, self._factors[site])
                self._aggregate(client_task=client_task, fl_ctx=fl_ctx)
                metrics = metrics if fl_ctx.get_prop(AppConstants.AGGREGATION_ACCEPTED) else None
            self._round.answered(
                site, fault if metrics is None else Reply(Outcome.COMPLETED, seconds, metrics)
            )

    def _resize(self, result: Any, factor: float) -> None:
        """With no weights FedAvg takes a plain mean, in which a draw by size counts size just once."""
        content = dxo.from_shareable(result)
        if (steps := content.get_meta_prop(_STEPS)) or self._sizes_given:
            content.set_meta_prop(_STEPS, (steps or 1) * factor)
            content.update_shareable(result)

    def _done(self, task: Any, fl_ctx: Any) -> None:
        if task.completion_status in _SILENCE:
            self._round.give_up(_SILENCE[task.completion_status])


def _metrics(result: Any) -> dict[str, Any] | None:
    """None if there is nothing to aggregate. FedAvg weights by steps, so they count as a metric."""
    if result.get_return_code() not in (None, ReturnCode.OK):
        return None
    try:
        content = dxo.from_shareable(result)
    except (TypeError, ValueError):
        return None
    if content.data_kind == dxo.DataKind.METRICS or not content.data:
        return None
    steps, metrics = content.get_meta_prop(_STEPS), content.get_meta_prop(FLMetaKey.INITIAL_METRICS)
    return ({_STEPS: steps} if steps else {}) | (metrics if isinstance(metrics, dict) else {})
