"""Which built-in column a heading stands for, in a file or a data frame."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from cohortd.errors import InvalidRequest

_CLASS = re.compile(r"(label|class)(_counts?)?_\d+")
_OUTCOME = re.compile(r"status|state|result|ok|success(ful)?|succeeded|completed|failed|error")


@lru_cache(4096)
def heading(text: str) -> str:
    return re.sub(r"[\s_.-]+", "_", text.strip(" \t\xa0#").lower())


def spelt(name: str, known: Collection[str]) -> str:
    """The built-in column that a `heading` like "numsamples" or "duration_(s)" spells, or else `name`."""
    if name in known:
        return name
    letters = re.sub(r"[\W_]", "", re.sub(r"[_([]+s(ecs?)?\W?$", "seconds", name))
    return next((each for each in known if each.replace("_", "") == letters), name)


def classes(names: Iterable[str]) -> list[str]:
    """The headings that each count one class, such as "label_0", in the classes' order."""
    return sorted(filter(_CLASS.fullmatch, names), key=lambda name: int(name.rpartition("_")[2]))


def distinct(pairs: Sequence[tuple[str, Any]], what: str = "columns") -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(twice, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidRequest(f"two {what} are both {twice!r}; remove or rename one")
    return found


def refuse_misspelt(names: Iterable[str], absent: Collection[str]) -> None:
    """If one misspells, shortens or gives a unit to one of the `absent` built-in columns."""
    for name in names:
        if meant := _meant(heading(name), frozenset(absent)):
            raise InvalidRequest(f"unknown column {name!r} looks like {meant!r}: check it and rename it")


@lru_cache(4096)
def _meant(name: str, absent: frozenset[str]) -> str | None:
    if "outcome" in absent and _OUTCOME.fullmatch(name):  # left out, it would turn failures into successes
        return "outcome"
    bare = re.sub(r"_?[([].*|_(%|pct|percent|ms|min|minutes|hours)$", "", name)
    alike = [n for n in absent if sorted(bare) == sorted(n) or bare == n.removeprefix("num_").split("_")[0]]
    return next(iter(alike or difflib.get_close_matches(bare, absent, 1, 0.8)), None)
