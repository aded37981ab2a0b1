"""The Python SDK, from its signatures and docstrings."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from enum import Enum
from pkgutil import resolve_name
from types import FunctionType, MethodType
from typing import Any

from pdoc import doc

import cohortd
from cohortd.tabular import Tabular
from scripts.reference.markdown import code, paragraphs, table

_FIRST = "Client", "Job", "Population", "Candidates", "Results", "Cohort", "Receipt", "Filters", "Constraints"
_INTERNAL = {"tests", "ids_at", "with_none"}
"""Methods with a public name that only cohortd's own code calls."""
_PLAIN_TYPES = {"~J": "Job", "~F": "Population", "NoneType": "None", "ndarray[Any, Any]": "ndarray"}


def _type(annotation: object) -> str:
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"\b(?:\w+\.)+(\w+)", r"\1", text)
    for internal, plain in _PLAIN_TYPES.items():
        text = text.replace(internal, plain)
    return text


def _signature(name: str, function: Callable[..., Any]) -> str:
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    arguments = inspect.Signature([each for each in parameters if each.name not in ("self", "cls")])
    # A call is declared as the plan of a request, and gives the caller that plan's result.
    returns = re.sub(
        r"^(?:Union\[)?Call\[(.*?)\](?:$|(?:,| \|) \w+\[.*)", r"\1", _type(signature.return_annotation)
    )
    line = f"{name}{arguments}" + ("" if returns in ("None", "_empty", "Self", "Any") else f" -> {returns}")
    return f"```text\n{textwrap.fill(line, 110, subsequent_indent='    ')}\n```"


def _fields(documented: doc.Class) -> str:
    """A table of those that have a docstring, and a line of those whose names say enough."""
    meanings = {}
    for field in dataclasses.fields(documented.obj):
        declared = f"{field.name}: {_type(field.type)}"
        if field.default and field.default is not dataclasses.MISSING:
            declared += f" = {field.default!r}"
        meanings[code(declared)] = documented.members[field.name].docstring
    described = table(("Field", "Meaning"), [row for row in meanings.items() if row[1]])
    rest = ", ".join(field for field, meaning in meanings.items() if not meaning)
    return paragraphs(rest and f"It has {rest}{', and:' if described else '.'}", described)


def _members(documented: doc.Class, level: str) -> Iterator[str]:
    """The public methods and properties that have a docstring, but for a framework's and a table's."""
    frameworks = [base for base in documented.obj.__mro__ if not base.__module__.startswith("cohortd")]
    hidden = _INTERNAL.union(*map(dir, (*frameworks, Tabular)))
    for name in documented.members:
        value = getattr(documented.obj, name, None)
        is_public = not name.startswith("_") and name not in hidden
        if is_public and isinstance(value, FunctionType | MethodType | property) and value.__doc__:
            yield f"{level} {code(f'{documented.name}.{name}')}"
            yield _signature(name, value) if callable(value) else ""
            yield inspect.cleandoc(value.__doc__)


def _class(cls: Any, level: str) -> str:
    name = cls.__name__
    documented = doc.Class(cls.__module__, name, cls, (cls.__module__, name))
    parts = [f"{level} {code(name)}", documented.docstring]
    if name.startswith("Async"):  # its methods are those of its blocking twin
        return paragraphs(*parts)
    if issubclass(cls, Enum):
        return paragraphs(*parts, f"One of {', '.join(code(member.name) for member in cls)}.")
    if "__dataclass_fields__" in vars(cls):
        parts.append(_fields(documented))
    elif isinstance(cls.__init__, FunctionType) and cls.__init__.__doc__:
        parts += [_signature(name, cls.__init__), inspect.cleandoc(cls.__init__.__doc__)]
    if issubclass(cls, Tabular):
        conversions = ", ".join(code(f"{method}()") for method in vars(Tabular) if not method.startswith("_"))
        parts.append(f"It converts to [a data frame](inputs.md) with {conversions}.")
    return paragraphs(*parts, *_members(documented, f"{level}#"))


def show(*names: str) -> str:
    """These classes and functions, each given with its module."""
    parts = []
    for item in map(resolve_name, names):
        if inspect.isclass(item):
            parts.append(_class(item, "###"))
        else:
            name = item.__name__
            parts += [f"### {code(name)}", _signature(name, item), inspect.getdoc(item) or ""]
    return paragraphs(*parts)


def reference() -> str:
    """All that the package exports: the most used classes, the others by name, and then the errors."""
    exported = (getattr(cohortd, name) for name in dict.fromkeys((*_FIRST, *cohortd.__all__)))
    classes = list(filter(inspect.isclass, exported))
    errors = [cls for cls in classes if issubclass(cls, cohortd.CohortdError)]
    others = [cls for cls in classes if cls not in errors]
    rows = [(code(error.__name__), code(error.status), inspect.getdoc(error) or "") for error in errors]
    return paragraphs(
        ", ".join(f"[{cls.__name__}](#{cls.__name__.lower()})" for cls in others) + ", [errors](#errors)",
        *(_class(cls, "##") for cls in others),
        "## Errors",
        table(("Error", "gRPC status", "Meaning"), rows),
    )
