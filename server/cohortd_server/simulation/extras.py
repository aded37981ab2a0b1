"""Optional dependencies, and the extra that installs each."""

from collections.abc import Iterator
from contextlib import contextmanager

from cohortd.errors import Unsupported


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports: a missing package becomes an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as missing:
        raise Unsupported(
            f"{missing.name} is not installed: pip install '.[{extra}]' in a checkout"
        ) from missing
