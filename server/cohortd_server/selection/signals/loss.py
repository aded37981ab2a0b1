"""Each client's last loss and size in a job, also in forms that compare across rounds."""

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.signals.base import Field, Reported, Signal
from cohortd_server.selection.state.records import JobRecord, ServerRecord

_MEMORY = 0.95  # of a job's typical loss, at each loss
_MOST_AT_ONCE = (
    10  # losses of one report that count, so that no round of unusual clients sets the typical loss
)


class Loss(Signal):
    fields = (
        Field("num_samples", default=np.nan),
        Field("loss", default=np.nan),
        Field("loss_round", "u4"),
        Field("relative_loss", default=np.nan),  # `loss` over the job's typical loss until then
        Field("utility", default=np.nan),  # loss x samples; after an unfinished attempt, the typical one
    )

    def on_reported(self, records: Array, event: Reported) -> None:
        sizes, loss, job_round = (
            event.numbers("num_samples"),
            event.numbers("loss"),
            event.of_rounds("job_round"),
        )
        np.copyto(records["num_samples"], sizes, where=~np.isnan(sizes))
        unknown = np.isnan(loss)
        if len(at := (~unknown & (records["loss_round"] <= job_round)).nonzero()[0]):
            records["loss"][at] = loss = loss[at]
            records["loss_round"][at], positive = job_round[at], np.maximum(loss, 1e-9)
            records["utility"][at] = utility = positive * np.fmax(records["num_samples"][at], 1)
            keep = _MEMORY ** min(len(at), _MOST_AT_ONCE) if event.job.typical_loss else 0
            median = float(np.sort(positive)[len(at) // 2])
            records["relative_loss"][at] = positive / (event.job.typical_loss or median)
            event.update_job(
                typical_loss=event.job.typical_loss**keep * median ** (1 - keep),
                typical_utility=float(utility.sum(dtype=np.float64)) / len(at),
            )
        if event.job.typical_utility:
            records["utility"][event.cut_short & unknown] = event.job.typical_utility

    def statistics(self, records: Array, job: JobRecord, server: ServerRecord) -> dict[str, Array]:
        return {name: records[name] for name in ("loss", "num_samples")}
