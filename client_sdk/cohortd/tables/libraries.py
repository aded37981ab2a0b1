"""The optional libraries."""

import importlib
from typing import Any

from cohortd.errors import Unsupported


def narwhals() -> Any:
    return needed(
        "narwhals.stable.v2",
        "data frames need narwhals: `pip install 'narwhals>=2'`, or install the SDK with its extra `frames`",
    )


def needed(module: str, advice: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not module.startswith(error.name or ""):
            raise
        raise Unsupported(advice) from None
