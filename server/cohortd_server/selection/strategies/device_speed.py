from cohortd.columns import Array
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.strategies.base import ScoredStrategy


class DeviceSpeed(ScoredStrategy):
    """Takes the fastest clients, by the mean of their last 10 durations.

    A reported `latency_seconds` comes before that mean. A device with neither ranks at the median.
    """

    name = "device_speed"

    def score(self, pool: Pool) -> Array:
        return -pool.expected_seconds()
