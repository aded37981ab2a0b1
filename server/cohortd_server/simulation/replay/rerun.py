"""Running a strategy from scratch through a log's rounds, on one fleet that could have given the log."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cohortd.columns import Array, Flag
from cohortd.errors import NotEnoughClients
from cohortd_server.selection.columns import ClientColumns
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.request import ReportRequest, SelectRequest
from cohortd_server.selection.rounds.opening import open_round
from cohortd_server.selection.rounds.results import report
from cohortd_server.selection.shadow.fleets import Fleet
from cohortd_server.selection.shadow.history import History, Waiting
from cohortd_server.selection.signals import registry as signals
from cohortd_server.selection.stages.choose import choose
from cohortd_server.selection.stages.screen import screen
from cohortd_server.selection.stages.size import size
from cohortd_server.selection.state.population import Population
from cohortd_server.selection.strategies import registry


@dataclass(frozen=True)
class Setting:
    """What every run of a replay shares."""

    candidates: ClientColumns
    rounds: Array
    """The log's rounds to run."""
    sizes: Array
    waiting: Waiting
    spans: tuple[Array, Array]
    available: float
    losses: tuple[Array, Array] | None
    fleet_doubt: float
    """The standard error of the number of clients, as a share of it."""

    def present(self, round_: int, rng: np.random.Generator) -> ClientColumns:
        here = (self.spans[0] <= round_) & (round_ <= self.spans[1])
        if self.available < 1:
            here &= rng.random(len(here)) < self.available
        if here.all():
            return self.candidates
        flags = np.where(here, np.uint8(Flag.YES), np.uint8(Flag.NO))
        return replace(self.candidates, columns=self.candidates.columns | {"available": flags})

    def results(self, seen: History, round_: int) -> ClientColumns:
        columns: dict[str, Array] = {
            "outcome": seen.outcome.astype(np.uint8),
            "duration_seconds": seen.seconds.astype(np.float32),
        }
        if self.losses:
            loss = self.losses[0][round_] * self.losses[1][seen.client]
            columns["loss"] = np.where(seen.completed, loss, np.nan).astype(np.float32)
        return ClientColumns(self.candidates.ids.take(seen.client), columns=columns)


def rerun(setting: Setting, strategy: str, fleet: Fleet, seed: int) -> History:
    """The strategy learns only from its own rounds. It is the service's code, less what no strategy reads."""
    population, rng, rounds = Population(signals.layouts()), np.random.default_rng(seed), []
    chooser, quorums = registry.create(strategy), setting.waiting.quorums(setting.sizes).tolist()
    if "rate" in type(chooser).model_fields and chooser.sizes_itself:
        rate = setting.sizes.mean() / (len(setting.candidates.ids) * setting.available)
        chooser = registry.create(strategy, {"rate": min(float(rate), 1)})
    for round_, count, quorum in zip(setting.rounds.tolist(), setting.sizes.tolist(), quorums, strict=True):
        sizing: dict[str, Any] = (
            {} if chooser.sizes_itself else {"count": count, "quorum": quorum, "seed": seed, "backups": 0}
        )
        request = SelectRequest(
            job="replay",
            server="replay",
            strategy=chooser,
            candidates=setting.present(round_, rng),
            min_count=0,
            entropy=seed,
            **sizing,
        )
        screening = screen(Pool.of(population, request), [])
        draft = choose(screening, size(screening, []))
        if not len(picks := draft.pool.positions(draft.primary)):
            continue
        members = draft.pool.subset(draft.primary)
        changes = open_round(members, len(picks), len(picks), draft.choice, {}, None, picks[:0], None)
        population.apply(changes)
        seen = setting.waiting.applied(fleet.attempts(np.full(len(picks), round_), picks, rng))
        results = ReportRequest(round_id="", results=setting.results(seen, round_))
        population.now_ms += round(1000 * np.fmax.reduce(seen.seconds, initial=0))
        population.apply(report(population, changes.opened[0], results)[1])
        rounds.append(seen)
    if not rounds:
        raise NotEnoughClients("it found nobody to choose")
    return History(
        np.repeat(np.arange(len(rounds)), [len(it.client) for it in rounds]),
        *(np.concatenate([getattr(it, name) for it in rounds]) for name in ("client", "outcome", "seconds")),
    )
