"""Constraints that decide who is eligible: blocks, conditions on attributes, gaps and caps."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import ge, le
from typing import Any

import numpy as np

from cohortd.columns import Array, unknown_name
from cohortd.constraints import Where
from cohortd_server.selection import limits
from cohortd_server.selection.filters import Rule
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.request import SelectRequest, version
from cohortd_server.selection.state.arrays import sorted_distinct
from cohortd_server.selection.state.ids import NO_NAME, Ids


def attribute_names(pool: Pool) -> set[str]:
    registered = (key[1] for key in pool.context.population.attributes.values() if key[2] == "u8")
    return {*pool.context.request.candidates.labels, *registered}


def labels(pool: Pool, name: str) -> Array:
    """The key of each client's `region`, or of an attribute of the user's own."""
    keys = pool.reported(name)
    if keys is None or keys.dtype != np.uint64:
        raise unknown_name("attribute", name, attribute_names(pool))
    return keys


def label_texts(pool: Pool, name: str, keys: Array) -> list[str]:
    """The text behind each of these sorted, distinct keys."""
    texts = {key: pool.context.population.catalog.labels.get(key, key) for key in keys.tolist()}
    sent = pool.context.request.candidates.labels.get(name)
    if sent is not None and sent.texts is not None and len(keys):
        example = np.zeros(len(keys), np.intp)
        slots = np.searchsorted(keys, sent.keys).clip(max=len(keys) - 1)
        at = np.flatnonzero(keys[slots] == sent.keys)
        example[slots[at]] = at
        examples = sent.take(example)
        texts |= zip(examples.keys.tolist(), examples.tolist(), strict=True)
    return ["unknown" if key == NO_NAME else str(texts[key]) for key in keys.tolist()]


def among(keys: Array, wanted: Array) -> Array:
    if len(wanted) > 8:
        return np.isin(keys, wanted)
    found = np.zeros(len(keys), bool)
    for key in wanted:
        found |= keys == key
    return found


def _reaches(text: str, bound: float | str | None, compare: Callable[[Any, Any], bool]) -> bool:
    try:
        if isinstance(bound, str):
            return compare(version(text), version(bound))
        return bound is None or compare(float(text), bound)
    except (TypeError, ValueError):  # it is no version, or no number
        return False


@dataclass(frozen=True)
class Condition:
    texts: Callable[[Array], list[str]]
    """Of sorted, distinct keys."""
    where: Where

    def fails(self, keys: Array, _: object) -> Array:
        where = self.where
        failed = among(keys, Ids.of("where.none_of", where.none_of, labels=True).keys)
        if where.one_of is not None:
            failed |= ~among(keys, Ids.of("where.one_of", where.one_of, labels=True).keys)
        if where.at_least is not None or where.at_most is not None:
            distinct = sorted_distinct(keys)
            limits.check(f"distinct values of {where.attribute}", len(distinct), limits.LABELS, "round them")
            texts = self.texts(distinct)
            within = [
                _reaches(text, where.at_least, ge) and _reaches(text, where.at_most, le) for text in texts
            ]
            failed |= among(keys, distinct[~np.array(within, bool)])
        return failed


def _wants(where: Where) -> str:
    terms = []
    for name, value in list(vars(where).items())[1:]:
        if isinstance(value, list | tuple):
            value = ", ".join(map(str, value[:10])) + ", ..." * (len(value) > 10) or None
        if value is not None:
            terms.append(f"{name.replace('_', ' ')} {value}")
    return " and ".join(terms) or "one of nothing"


def _label_text(name: str, pool: Pool, keys: Array) -> list[str]:
    distinct, at = np.unique(keys, return_inverse=True)
    texts = label_texts(pool, name, distinct)
    return [texts[index] for index in at.tolist()]


def _always(text: str) -> Callable[[Pool, Array], list[str]]:
    return lambda _, values: [text] * len(values)


def _is_in(everyone: Pool, name: str) -> Callable[[Pool], Array]:
    """Whether each client is in the request's list of this name."""
    positions, listed = everyone.context.request.positions_of(name), np.zeros(len(everyone), bool)
    listed[positions[positions >= 0]] = True
    return lambda some: some.of_request(listed)


def _rounds_sat_out(pool: Pool) -> Array:
    last = pool.history("last_round")
    return np.where(last == 0, np.inf, pool.job_round - 1 - last.astype(np.float64))


def where_rules(pool: Pool, conditions: Iterable[Where]) -> Iterator[Rule]:
    for where in conditions:
        name, fails = where.attribute, Condition(partial(label_texts, pool, where.attribute), where).fails
        values: Any = partial(labels, name=name)
        yield Rule(f"attribute:{name}", values, fails, None, _wants(where), partial(_label_text, name))


def constraint_rules(pool: Pool, request: SelectRequest) -> Iterator[Rule]:
    """For `pool`, which must hold every candidate."""
    constraints = request.constraints
    if len(constraints.blocked):
        yield Rule("blocked", _is_in(pool, "blocked"), np.equal, True, "no block", _always("a block"))
    if constraints.only is not None:
        shown = _always("no place in constraints.only")
        yield Rule("not_listed", _is_in(pool, "only"), np.equal, False, "a place in it", shown)
    yield from where_rules(pool, constraints.where)
    if gap := constraints.min_gap_rounds:
        yield Rule("too_soon", _rounds_sat_out, np.less, gap, f"at least {gap} rounds sat out")
    if (cap := constraints.max_selections) is not None:
        yield Rule(
            "at_cap", lambda some: some.history("selected"), np.greater_equal, cap, f"under {cap} selections"
        )
