"""The mirrors that one replica holds."""

import threading
from collections import OrderedDict

from cohortd_server.store.connection import Connection
from cohortd_server.store.mirror import Mirror

MAX_MIRRORS = 256


class Mirrors:
    """Drops the least recently used mirror when full. A call still using it is safe, like another replica."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._mirrors: OrderedDict[str, Mirror] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, population: str) -> Mirror:
        with self._lock:
            if population not in self._mirrors:
                self._mirrors[population] = Mirror(self.connection, population)
                if len(self._mirrors) > MAX_MIRRORS:
                    self._mirrors.popitem(last=False)
            self._mirrors.move_to_end(population)
            return self._mirrors[population]

    def held(self) -> list[Mirror]:
        with self._lock:
            return list(self._mirrors.values())
