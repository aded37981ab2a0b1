"""Edge servers with overlapping coverage, their clients and radio channels, and rivals outside the service.

The paper gives the radius, the numbers of clients, the bandwidth and the time limit. The rest is chosen here.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohortd.columns import Array
from cohortd.errors import InvalidRequest

RADIUS_KM = 1.0
BANDWIDTH_HZ = 100e6
MODEL_BITS = 40e6

_RING_KM = 0.5  # the servers stand evenly on a circle of this radius
_SNR_AT_1_KM = 10**-0.41  # 23 dBm over 20 MHz, noise of -174 dBm/Hz, path loss of 128.1 dB
_PATH_LOSS_EXPONENT = 3.76
_UPLOAD_SECONDS = 10.0  # a client asks for the bandwidth that uploads in this time...
_DEMAND_HZ = (10e6, 40e6)  # ...within these bounds
_BURST_ROUNDS = 20
_BUSY_IN_BURST = 0.9


@dataclass(frozen=True)
class Conditions:
    """One round. Matrices are servers x clients."""

    snr: Array
    demand_hz: Array
    expected_seconds: Array
    """Training and upload, as the server can tell before it selects."""
    seconds: Array
    """What they really take."""
    with_rival: Array
    """By client: busy with a coordinator that does not use the service."""


class World:
    """Clients are numbered from 0, and the first `covered` of them are in range of some server.

    `rivals` is the mean share of clients that outside rivals are using. A world is fixed by its arguments:
    every strategy meets the same channels and the same rivals.
    """

    def __init__(
        self,
        seed: int = 0,
        servers: int = 2,
        *,
        rivals: float = 0.0,
        clients: int = 50,
        covered: int = 40,
        count: int = 5,
    ) -> None:
        if not 1 <= servers <= 8:
            raise InvalidRequest(f"servers is {servers}: give a number from 1 to 8")
        if not 0 <= rivals <= 0.4:
            raise InvalidRequest(f"rivals is {rivals:g}: give a share from 0 to 0.4")
        if not 1 <= count <= covered <= clients:
            raise InvalidRequest(f"need 1 <= count <= covered <= clients, not {count}, {covered}, {clients}")
        self.seed, self.servers, self.clients, self.covered, self.count = (
            seed,
            servers,
            clients,
            covered,
            count,
        )
        rng = np.random.default_rng((seed, 0))
        # Positions are complex numbers, in km.
        self.server_positions = _RING_KM * np.exp(2j * np.pi * np.arange(servers) / servers)
        spots = rng.uniform(-1.6, 1.6, (20 * clients + 200, 2)) @ np.array([1, 1j])
        in_range = np.abs(spots - self.server_positions[:, None]).min(axis=0) <= RADIUS_KM
        self.client_positions = np.append(spots[in_range][:covered], spots[~in_range][: clients - covered])
        self.distance_km = np.abs(self.client_positions - self.server_positions[:, None])
        self.coverage = self.distance_km <= RADIUS_KM
        self.training_seconds = np.clip(rng.lognormal(np.log(12), 0.4, clients), 5, 25)
        self._burst_share = rng.uniform(0, 2 * rivals, clients)

    def conditions(self) -> Iterator[Conditions]:
        """Rounds without end: Rayleigh fading, a varying load on each device, and bursts of rival use."""
        rng = np.random.default_rng((self.seed, 1))
        mean_snr = _SNR_AT_1_KM * np.maximum(self.distance_km, 0.01) ** -_PATH_LOSS_EXPONENT
        starts = self._burst_share / (1 - self._burst_share) / _BURST_ROUNDS
        in_burst = rng.random(self.clients) < self._burst_share
        while True:
            snr = mean_snr * rng.exponential(size=mean_snr.shape)
            bits_per_hz = np.log2(1 + snr)
            demand = np.clip(MODEL_BITS / (_UPLOAD_SECONDS * bits_per_hz), *_DEMAND_HZ)
            training = self.training_seconds * rng.lognormal(0, 0.2, self.clients)
            expected = training + MODEL_BITS / (demand * bits_per_hz)
            yield Conditions(
                snr=snr,
                demand_hz=demand,
                expected_seconds=expected,
                seconds=expected * rng.lognormal(0, 0.05, self.clients),
                with_rival=in_burst & (rng.random(self.clients) < _BUSY_IN_BURST),
            )
            in_burst = rng.random(self.clients) < np.where(in_burst, 1 - 1 / _BURST_ROUNDS, starts)
