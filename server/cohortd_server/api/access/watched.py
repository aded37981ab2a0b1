"""A value that follows its files while the replica runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import structlog

from cohortd.errors import CohortdError

T = TypeVar("T")

_log = structlog.get_logger()


class Watched(Generic[T]):
    """Compares contents, not times, so it follows renames and Kubernetes' swapped links alike."""

    def __init__(self, parse: Callable[..., T], *paths: Path) -> None:
        self._parse, self._paths = parse, paths
        self._contents = self._read()
        self.value = parse(*self._contents)
        self.problem: str | None = None
        """Why the files cannot be used now. `value` is then the last good one."""

    def _read(self) -> list[bytes]:
        return [path.read_bytes() for path in self._paths]

    def refresh(self) -> None:
        files = list(map(str, self._paths))
        try:
            if (contents := self._read()) != self._contents:
                self.value, self._contents = self._parse(*contents), contents
                _log.info("credentials_reloaded", files=files)
            self.problem = None
        except (CohortdError, OSError) as error:
            if self.problem != str(error):
                _log.error("credentials_stale", files=files, error=str(error))
            self.problem = str(error)
