"""Taking a round's profile. This is on the request path, so it only notes what cannot be found later."""

import math

import numpy as np

from cohortd.columns import Array
from cohortd_server.selection.constraints.eligibility import label_texts
from cohortd_server.selection.filters import Screening
from cohortd_server.selection.pool import Context, Pool
from cohortd_server.selection.rounds.profile import Census, Counts, Profile
from cohortd_server.selection.state.arrays import sorted_distinct
from cohortd_server.selection.summary import speed_bins
from cohortd_server.selection.summary.record import MOST_GROUPS, NETWORK, UNKNOWN_KEY

CENSUS_CANDIDATES = 1_000
FIRST_ROUNDS = 100
QUICK_MS, QUICK_ROUNDS_PER_CENSUS = 50, 32

_LARGE_COHORT = 256
_GOLDEN_RATIO = 0.6180339887  # its multiples spread evenly over [0, 1), and never repeat
_JITTER = np.random.default_rng(0).random(CENSUS_CANDIDATES)


def profile(screening: Screening, members: Pool, speeds: tuple[Array, Array] | None = None) -> Profile:
    """`speeds` saves looking them up again."""
    noted, pool = groups_of(members, speeds), screening.eligible
    noted.eligible = len(pool) if pool.stands_for() is None else pool.represented()
    if rounds := _rounds_counted(members.context):
        noted.census = _census(screening, list(noted.keys), rounds, noted)
    return noted


def groups_of(members: Pool, speeds: tuple[Array, Array] | None = None) -> Profile:
    """A profile of these clients alone, with nothing of the candidates."""
    noted = Profile(0, *(speeds or _speeds(members)), {}, {}, {})
    for name in _attributes(members.context):
        keys = _keys(members, name, noted)
        if len(keys) > _LARGE_COHORT:
            keys, codes = np.unique(keys, return_inverse=True)
            noted.codes[name] = codes.astype(np.min_scalar_type(len(keys)))
        noted.keys[name] = keys
    return noted


def _speeds(pool: Pool) -> tuple[Array, Array]:
    return pool.known_seconds(), pool.history("timed") > 0


def _attributes(context: Context) -> list[str]:
    sent, population = context.request.candidates, context.population
    names = list(sent.labels | population.named_attributes() if population.attributes else sent.labels)
    return [*names, NETWORK] if NETWORK in sent.columns or NETWORK in population.attributes else names


def _keys(pool: Pool, attribute: str, noted: Profile) -> Array:
    """These clients' values. Those that are new to the summary get their text in `noted`."""
    keys = pool.reported(attribute)
    assert keys is not None
    if attribute == NETWORK:
        return keys
    summary = pool.context.population.summaries.get(pool.context.request.job)
    known = grouping.names if summary and (grouping := summary.groupings.get(attribute)) else {}
    if len(known) < MOST_GROUPS and not all(map(known.__contains__, keys.tolist())):
        new = set(keys.tolist()).difference(known)
        new.discard(UNKNOWN_KEY)
        if named := sorted(new)[:MOST_GROUPS]:
            texts = label_texts(pool, attribute, np.array(named, np.uint64))
            noted.names.setdefault(attribute, {}).update(zip(named, texts, strict=True))
    return keys


def _rounds_counted(context: Context) -> int:
    """How many rounds this one's census stands for, or 0 if it takes none.

    A census takes a tenth of a millisecond or so. Where rounds follow so quickly that this would show, one in
    each run of them takes it, at a place that varies so that no cycle in the candidates is missed.
    """
    job = context.job
    if job.rounds < FIRST_ROUNDS or context.population.now_ms - job.latest_round_ms >= QUICK_MS:
        return 1
    run, place = divmod(job.rounds - FIRST_ROUNDS, QUICK_ROUNDS_PER_CENSUS)
    return QUICK_ROUNDS_PER_CENSUS * (place == int(run * _GOLDEN_RATIO % 1 * QUICK_ROUNDS_PER_CENSUS))


def _census(screening: Screening, attributes: list[str], rounds: int, noted: Profile) -> Census:
    sample = screening.everyone
    positions: Array | slice = slice(None)
    if len(sample) > CENSUS_CANDIDATES or sample.stands_for() is not None:
        positions = _one_from_each_stretch(sample)
        sample = sample.subset(positions)
    reasons = list(dict.fromkeys(rule.reason for rule, _ in screening.failed))
    verdicts = np.zeros(len(sample), np.intp)
    for rule, failed in screening.failed:
        verdicts[failed[positions]] = 1 + reasons.index(rule.reason)
    seconds, timed = _speeds(sample)
    speeds = _counts((speed_bins.of(seconds) + speed_bins.TIMED * timed).astype(np.uint16), verdicts, reasons)
    by_attribute = {name: _counts(_keys(sample, name, noted), verdicts, reasons) for name in attributes}
    return Census(rounds, len(sample), int(speeds.eligible.sum()), speeds, by_attribute)


def _one_from_each_stretch(everyone: Pool) -> Array:
    """Every client has the same chance. It draws on no salt of the pool, which would change the cohorts."""
    places = np.arange(CENSUS_CANDIDATES) + (_JITTER + everyone.job_round * _GOLDEN_RATIO) % 1
    if (weights := everyone.stands_for()) is None:
        positions = (places * (len(everyone) / CENSUS_CANDIDATES)).astype(np.intp)
    else:
        positions = np.cumsum(weights).searchsorted(places * (weights.sum() / CENSUS_CANDIDATES), "right")
    return positions.clip(max=len(everyone) - 1)


def _counts(keys: Array, verdicts: Array, reasons: list[str]) -> Counts:
    """A verdict is 0 for the eligible, or else counts the `reasons` from 1."""
    if keys.itemsize <= 2:  # such small keys are counted sooner than sorted
        present = np.bincount(keys) > 0
        distinct, at = present.nonzero()[0].astype(keys.dtype), present.cumsum().take(keys) - 1
    else:
        at = (distinct := sorted_distinct(keys)).searchsorted(keys)
    shape, cells = (1 + len(reasons), len(distinct)), verdicts * len(distinct) + at
    counts = np.bincount(cells, minlength=math.prod(shape)).astype(np.uint16).reshape(shape)
    return Counts(distinct, counts.sum(0, np.uint16), counts[0], dict(zip(reasons, counts[1:], strict=True)))
