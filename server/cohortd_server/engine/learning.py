"""Where learning meets the engine."""

from typing import Any

from cohortd_server.selection.population import Changes
from cohortd_server.selection.request import SelectRequest
from cohortd_server.store.mirror import Mirror
from cohortd_server.store.mirrors import Mirrors


class Learning:
    def __init__(self, mirrors: Mirrors) -> None:
        self._mirrors = mirrors

    def policy(self, mirror: Mirror, request: SelectRequest) -> Any:
        """The weights for this request's strategy. Called before each selection, without the mirror's lock."""
        return None

    def committed(self, mirror: Mirror, changes: Changes) -> None:
        """Called once for each selection and report that this replica commits, without the mirror's lock."""

    def tend(self, mirror: Mirror) -> None:
        """Called about once a second for each mirror, off the request path and without the mirror's lock."""
