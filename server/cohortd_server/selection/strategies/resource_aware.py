import numpy as np
from pydantic import Field

from cohortd.columns import Array, Flag, Network
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies.base import ScoredStrategy

_NEUTRAL = np.float32(0.5)


class ResourceAware(ScoredStrategy):
    """Takes the clients with the most battery, the best network and the idlest CPU.

    An unknown value scores midway. A client that is charging and reports no battery is on mains power.
    """

    name = "resource_aware"

    battery_weight: float = Field(0.4, ge=0, le=1e6, description="Weight of the battery level.")
    network_weight: float = Field(0.4, ge=0, le=1e6, description="Weight of the network.")
    cpu_weight: float = Field(0.2, ge=0, le=1e6, description="Weight of the idle share of the CPU.")
    unplugged_factor: float = Field(0.5, ge=0, le=1, description="Scales the battery level off the charger.")
    metered_score: float = Field(0.3, ge=0, le=1, description="Score of any network but Wi-Fi and Ethernet.")

    def score(self, pool: Pool) -> Array:
        busy = pool.numbers("cpu_usage")
        score: Array = self.cpu_weight * (1 - np.where(np.isnan(busy), _NEUTRAL, busy))
        score += self.battery_weight * self._battery(pool)
        score += self.network_weight * self._network(pool)
        return score

    def _battery(self, pool: Pool) -> Array:
        level, charging = pool.numbers("battery_level"), pool.reported("charging")
        if charging is None:
            charging = np.zeros(1, np.uint8)
        factor = np.full(len(Flag), (1 + self.unplugged_factor) / 2, np.float32)
        factor[[Flag.NO, Flag.YES]] = self.unplugged_factor, 1
        unknown = np.isnan(level)
        if unknown.any():
            level = np.where(unknown, np.where(charging == int(Flag.YES), np.float32(1), _NEUTRAL), level)
        battery: Array = level * factor.take(charging, mode="clip")
        return battery

    def _network(self, pool: Pool) -> Array:
        scores = np.full(len(Network), self.metered_score, np.float32)
        scores[[Network.WIFI, Network.ETHERNET, Network.UNKNOWN]] = 1, 1, (1 + self.metered_score) / 2
        network = pool.reported("network")
        return scores.take([Network.UNKNOWN] if network is None else network, mode="clip")
