"""From the metrics that clients return, under names of their own, to the columns of `Results`."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from statistics import fmean
from typing import Any, NamedTuple

from cohortd.adapters import log
from cohortd.arrays import to_scalar
from cohortd.columns import RESULT_COLUMNS, ClientId, Outcome, unknown_name
from cohortd.inputs import Results

_USUAL_NAMES = {
    "loss": ("train_loss", "loss"),
    "num_samples": ("num_examples", "num_samples", "num_train_examples", "num_steps_current_round"),
    "duration_seconds": ("duration_seconds",),
    "transfer_seconds": ("transfer_seconds",),
    "train_seconds": ("train_seconds", "training_seconds", "train_time", "training_time"),
    "reward": (),
}
_PRIVATE_COLUMNS = ("loss", "num_samples")
_TRAINING = {"train", "training", "fit"}
_HELD_OUT = {"val", "valid", "validation", "eval", "evaluation", "test"}


class Reply(NamedTuple):
    outcome: Outcome
    seconds: float | None = None
    metrics: Mapping[str, Any] = {}

    def timed(self, seconds: float | None) -> "Reply":
        return Reply(self.outcome, seconds, self.metrics)


def check_keys(metric_keys: Mapping[str, str] | None) -> None:
    for column in metric_keys or ():
        if column not in _USUAL_NAMES:
            raise unknown_name("result column", column, _USUAL_NAMES)


class MetricReader:
    """`chosen` are the user's `metric_keys`, and `hinted` the keys that the framework's strategy reads."""

    def __init__(self, chosen: Mapping[str, str] | None, hinted: Mapping[str, str] | None = None) -> None:
        check_keys(chosen)
        self._chosen, self._hinted = dict(chosen or {}), dict(hinted or {})
        self._missed: set[str] = set()
        self.self_timed = False
        """Whether any client has given its own duration."""

    def key(self, column: str, metrics: Mapping[str, Any]) -> str | None:
        """The metric that holds a column."""
        if column in self._chosen:
            return self._chosen[column]
        return hint if (hint := self._hinted.get(column)) in metrics else _find(column, tuple(metrics))

    def results(self, replies: Mapping[ClientId, Reply], withhold: bool) -> Results:
        """With `withhold`, what tells of a client's data is left out, unless the user named its metric."""
        reports = [reply.metrics for reply in replies.values()]
        names = list(map(tuple, reports))
        kinds = dict(zip(names, reports, strict=True))  # clients mostly name their metrics alike
        columns: dict[str, Any] = {}
        for column in _USUAL_NAMES:
            if withhold and column in _PRIVATE_COLUMNS and column not in self._chosen:
                continue
            keys = {kind: self.key(column, metrics) for kind, metrics in kinds.items()}
            values: list[float | None] = [None] * len(reports)
            if any(key is not None for key in keys.values()):
                values = list(map(_value, reports, map(keys.get, names)))
            if (column == "loss" or column in self._chosen) and values.count(None) == len(values):
                self._tell_missing(column, replies.values())
            columns[column] = values
        training = columns.pop("train_seconds")
        for at, reply in enumerate(replies.values()):
            self.self_timed |= (total := _seconds(columns["duration_seconds"][at])) is not None
            columns["duration_seconds"][at] = total = reply.seconds if total is None else total
            transfer = _seconds(columns["transfer_seconds"][at])
            if transfer is None and total is not None and (own := _seconds(training[at])) is not None:
                transfer = _seconds(total - own)
            columns["transfer_seconds"][at] = transfer
        known = {name: values for name, values in columns.items() if values.count(None) < len(values)}
        return Results(list(replies), outcome=[reply.outcome for reply in replies.values()], **known)

    def _tell_missing(self, column: str, replies: Collection[Reply]) -> None:
        completed = [reply for reply in replies if reply.outcome == Outcome.COMPLETED]
        if completed and column not in self._missed:
            self._missed.add(column)
            log.warning(
                "no client reported %s, so selection goes without. The metrics seen are %.500s: "
                "name the right one with metric_keys={%r: ...}, or have clients return it",
                f"a number as {self._chosen[column]!r}" if column in self._chosen else "one training loss",
                sorted({str(name) for reply in completed for name in reply.metrics}),
                column,
            )


def _value(metrics: Mapping[Any, Any], key: str | None) -> float | None:
    try:
        if isinstance(value := metrics[key], float | int):
            return float(value)
        return fmean(value) if isinstance(value, list) else float(to_scalar(value))  # one for each epoch
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _seconds(value: float | None) -> float | None:
    """One client's nonsense, such as a date, must not have the service refuse the whole report."""
    return value if value is not None and 0 <= value <= RESULT_COLUMNS["duration_seconds"].high else None


@lru_cache(64)
def _find(column: str, names: tuple[str, ...]) -> str | None:
    """Case and punctuation do not count. A loss of another name is taken if only one can be meant."""
    words = {name: _words(str(name)) for name in names}
    plain = {"_".join(parts): name for name, parts in words.items()}
    for usual in _USUAL_NAMES[column]:
        if usual in plain:
            return plain[usual]
    if column != "loss":
        return None
    losses = [
        name for name in names if {"loss", "losses"} & {*words[name]} and not _HELD_OUT & {*words[name]}
    ]
    losses = [name for name in losses if _TRAINING & {*words[name]}] or losses
    return losses[0] if len(losses) == 1 else None


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
