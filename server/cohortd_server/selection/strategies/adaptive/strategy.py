import math

import numpy as np
from pydantic import Field

from cohortd.columns import Array
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies.adaptive import balance, ledger, worth
from cohortd_server.selection.strategies.adaptive.balance import ANY_TIER, Mix
from cohortd_server.selection.strategies.adaptive.evidence import Evidence
from cohortd_server.selection.strategies.adaptive.ledger import Ledger
from cohortd_server.selection.strategies.adaptive.sample import Sample
from cohortd_server.selection.strategies.base import NOBODY, Choice, Strategy

_PATIENCE = 7  # a client is overdue once it has waited this many times as long as taking turns would make it
_FEW_SPARES = 0.85  # a round whose quorum is a larger part of it waits for slow clients as if it had none
_CLEAR_MIXING = 6  # with a clear gap and no spares, nearly every round holds some of the slowest sixth
_BUFFERS = 3  # an asynchronous job is taken to move its model this often for all the clients in flight
_LIKELY_GAP = 0.7  # the chance of a gap in loss above which fast clients must not do more of the work
_NEAR_CAP = 4.0  # what a spare's priority loses for each e-fold between its duration and the round's


class Adaptive(Strategy):
    """Takes the cohort that adds most to the model each second, unless slower clients are owed updates.

    A round's progress is the sum of its updates' worth, and its time is that of its slowest counted member.
    Every speed tier is owed its share of the updates, less what the losses show that the model can spare.
    """

    name = "adaptive"
    takes_sample = True

    wear: float = Field(
        25.0,
        ge=0,
        le=1e4,
        description="How fast turns use up a client's worth, where clients' losses differ.",
    )
    size_power: float = Field(0.4, ge=0, le=4, description="Worth grows with size to this power.")
    discovery: float = Field(20.0, ge=0, le=1e6, description="Rounds in which timing a client must pay off.")
    coverage: float = Field(
        8.0, ge=0, le=64, description="Progress falls with missing classes to this power."
    )
    balance: float = Field(5.0, ge=0, le=1e3, description="The weight of a cohort's balance of classes.")
    noise: float = Field(0.2, ge=0, le=10, description="The weight of luck.")
    tolerance: float = Field(
        0.25, ge=0, le=1e3, description="The gap in log loss at which slow clients get their whole share."
    )
    warm_up: float = Field(
        35.0, ge=0, le=1e6, description="Rounds until they have had half of their share so far."
    )

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        request, memory = pool.context.request, dict(pool.memory)
        quorum, in_flight = min(request.quorum or count, count), max(count, request.concurrency or 0)
        usual_rank = quorum / (count + 1)
        last_round = pool.history("last_round")
        overdue = _overdue(pool, last_round, count)
        sample = Sample.of(pool, last_round > 0, overdue, count + spare, usual_rank)
        free = ~np.isin(sample.indexes, overdue) if len(overdue) else np.ones(len(sample), bool)
        overdue, untimed = np.flatnonzero(~free), sample.untimed

        # What each client would add, whatever its size.
        sizes, turns = worth.sizes(sample.pool), worth.turns(sample)
        mix, work_power = Mix.of(sample, sizes), worth.work_power(sample, sizes)
        evidence = Evidence.of(sample, mix, work_power, memory)
        log_worth = np.log(worth.finishing(sample.pool))
        log_worth -= self.wear * worth.cost_of_reuse(sample, turns, evidence.variance, mix, quorum)

        # What each speed tier is owed.
        age = pool.job_round * min(_BUFFERS * count / in_flight, 1)
        need = ledger.need(sample, evidence.need(self.tolerance), age, self.warm_up, usual_rank)
        debts = Ledger.of(sample, sizes, quorum, need, _mixing(pool, evidence, quorum / count), memory)

        # How long the round may take: it chooses among the first `end` of the sample.
        places = np.full(max(quorum - len(overdue), 0), ANY_TIER)
        least, owed = max(count, int(overdue.max(initial=0)) + 1), debts.places(len(places))
        scouting = debts.owed_to_untimed >= 1 and np.count_nonzero(free & untimed) >= count
        paying = bool(scouting) or owed is not None
        # Size may be tied to speed, so it must not steer a pick of the untimed.
        log_worth += self._size_power(evidence, work_power, paying) * np.log(sizes) * ~untimed
        if scouting:
            free &= untimed
        elif owed is not None:
            least, places = max(int(np.searchsorted(sample.tiers, owed[0], side="right")), least), owed
        else:
            timed = pool.represented() * (1 - sample.untimed_share)
            log_worth += untimed * math.log1p(self.discovery * in_flight / (timed + 1))
        end = len(sample) if scouting else worth.best_cap(sample, log_worth, mix, self.coverage, count, least)
        if paying and np.count_nonzero((free & ~untimed)[:end]) >= count:
            free &= ~untimed  # they may not be of the tier that they stand in

        # Who is in it: first those that it counts on, then the spares.
        priority = log_worth - self.noise * np.log(-np.log(sample.pool.noise().clip(1e-7, 1 - 1e-7)))
        if request.concurrency:  # nobody waits for anyone, so each costs its own time
            priority -= np.log(sample.seconds)
        among = np.flatnonzero(free[:end])
        counted = balance.fill(sample, mix, sizes, priority, overdue, among, places, self.balance, memory)
        picks = np.append(counted, _spares(sample, priority, free, counted, count + spare - len(counted)))

        memory |= debts.settle(counted, quorum / count, ahead=paying)
        newcomers = picks[sample.pool.history("selected")[picks] == 0]
        entry_level = int(turns[newcomers].sum() / max(len(newcomers), 1))
        return Choice.from_ranking(
            sample.indexes[picks],
            count,
            memory=memory,
            entry_level=entry_level,
            for_speed=not paying and not len(overdue),
            equal_work=evidence.chance > _LIKELY_GAP,
        )

    def _size_power(self, evidence: Evidence, work_power: float, paying: bool) -> float:
        """Zero once speed is tied to data, when favouring size would shift weight among the tiers.

        Where duration grows with size, a tier's large clients are its fast devices, which must not be all
        that the tier gives.
        """
        if evidence.clear:
            return 0
        if paying:
            return max(self.size_power - 2 * work_power, 0)
        return max(min(self.size_power + work_power, 1), self.size_power)


def _mixing(pool: Pool, evidence: Evidence, counted: float) -> float:
    """Whole rounds of one tier waste no waiting, but swing the model if the tiers' data differs.

    So rounds mix speeds as far as that is likely. Random rounds with spares are quick, and set a lower limit.
    """
    if counted <= _FEW_SPARES:
        return 1 + evidence.chance
    if evidence.clear:
        return _CLEAR_MIXING
    return 1 + 2 * (evidence.chance if pool.context.job.typical_loss else 1)


def _overdue(pool: Pool, last_round: Array, count: int) -> Array:
    """Those who have waited longest, if too long. Of equals the fastest, so like speeds share a round."""
    patience = math.ceil(_PATIENCE * pool.represented() / count * pool.job_round / pool.server_round)
    if pool.job_round <= patience:
        return NOBODY
    late, job = last_round < pool.job_round - patience, pool.context.job
    if job.participants >= job.most_candidates:  # so the fleet has changed, and the unused may be newcomers
        late &= last_round > 0
    at = np.flatnonzero(late)
    waiting = pool.subset(at)
    return at[waiting.top(0.5 / (1 + waiting.expected_seconds().astype(np.float64)) - last_round[at], count)]


def _spares(sample: Sample, priority: Array, free: Array, counted: Array, places: int) -> Array:
    """Clients about as slow as the slowest counted one. Faster ones would push it out of the quorum."""
    if not places:
        return NOBODY
    slower = np.log(sample.seconds) - np.log(sample.seconds[counted.max()])
    score = priority - _NEAR_CAP * np.where(slower < 0, 0.2 - slower, slower) - 1e6 * ~free
    score[counted] = -np.inf
    return np.argsort(-score)[:places]
