"""Options that several commands take are declared once, as the parameters of what they make."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Command = Callable[..., None]


def first_from(make: Callable[..., object]) -> Callable[[Command], Command]:
    """A decorator. It replaces a command's first parameter with those of `make`, whose result it passes.

    Where several are stacked, the lowest makes the first parameter.
    """
    shared = inspect.signature(make).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*made: Any, **options: Any) -> None:
            first = make(**{name: options.pop(name) for name in shared})
            command(first, *made, **options)

        _, *own = inspect.signature(command).parameters.values()
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
