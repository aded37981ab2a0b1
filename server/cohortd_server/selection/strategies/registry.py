"""Strategies by name: the modules of this package, and the entry points in the group `cohortd.strategies`."""

import importlib
import inspect
import pkgutil
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.metadata import entry_points
from typing import Any

from pydantic import ValidationError

from cohortd.columns import unknown_name
from cohortd.errors import InvalidRequest
from cohortd_server.selection import strategies
from cohortd_server.selection.strategies.base import Strategy

DEFAULT = "adaptive"


@cache
def strategy_classes() -> dict[str, type[Strategy]]:
    classes = [entry.load() for entry in entry_points(group="cohortd.strategies")]
    for found in pkgutil.iter_modules(strategies.__path__, f"{strategies.__name__}."):
        classes += [
            member for _, member in inspect.getmembers(importlib.import_module(found.name), inspect.isclass)
        ]
    named = (cls for cls in classes if issubclass(cls, Strategy) and "name" in vars(cls))
    return {cls.name: cls for cls in sorted(named, key=lambda cls: cls.name)}


def create(name: str | None, params: Mapping[str, Any] | None = None) -> Strategy:
    """The named strategy, or the default. Parameter values may be given as text."""
    return _create(name or DEFAULT, tuple(sorted((params or {}).items())))


@lru_cache(maxsize=256)
def _create(name: str, params: tuple[tuple[str, Any], ...]) -> Strategy:
    classes = strategy_classes()
    if name not in classes:
        raise unknown_name("strategy", name, classes)
    try:
        return classes[name].model_validate(dict(params))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        field = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden":
            raise unknown_name(f"{name} parameter", field, classes[name].model_fields) from None
        raise InvalidRequest(f"{name} parameter {field} is {error['input']!r}: {error['msg']}") from None
