"""Simulated phones: how fast each computes and uploads, and when it is online."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from cohortd.columns import Array
from cohortd.errors import InvalidRequest

_TRAINING_PASSES = 3  # a forward and a backward pass cost about three inferences
_COMPUTE_JITTER = 0.1


@dataclass(frozen=True)
class Trace:
    """The seconds at which a device came online and left, repeating with `period`."""

    arrivals: Array
    departures: Array
    period: float


@dataclass(frozen=True)
class Devices:
    """The values that a fleet draws from, each independently of the others."""

    name: str
    ms_per_sample: Array
    kbit_per_second: Array
    bandwidth_variation: Array
    """From round to round, as deviation over mean."""
    traces: list[Trace]

    @classmethod
    def generated(cls) -> Self:
        """Log-normal speeds and exponential sessions, near the medians and spreads of the measured ones."""
        rng = np.random.default_rng(0)
        edges = np.cumsum(rng.exponential((2_400, 7_200), (100, 60, 2)).reshape(100, -1), axis=1)
        return cls(
            "generated",
            63 * rng.lognormal(0, 0.7, 1_000),
            5_400 * rng.lognormal(0, 1.1, 1_000),
            rng.uniform(0.15, 0.6, 20),
            [Trace(row[0::2], row[1::2], row[-1]) for row in edges],
        )

    @classmethod
    def measured(cls, folder: Path) -> Self:
        """Speeds from Propius, bandwidth and availability from FLOAT, bandwidth's variation from FLASH."""

        def column(name: str, field: str) -> Array:
            return np.array(
                [row[field] for row in csv.DictReader((folder / name).read_text().splitlines())], float
            )

        try:
            links = json.loads((folder / "flash_bandwidth.json").read_bytes()).values()
            traces = json.loads((folder / "float_availability.json").read_bytes()).values()
            return cls(
                "measured",
                column("propius_device_specs.csv", "speed"),
                column("float_device_capacity.csv", "communication"),
                np.array([link["up_sigma"] / link["up_u"] for link in links]),
                [Trace(np.array(t["active"]), np.array(t["inactive"]), t["finish_time"]) for t in traces],
            )
        except (OSError, KeyError, TypeError, ValueError, AttributeError) as error:
            raise InvalidRequest(f"cannot read the device data in {folder}: {error!r}") from error


class Fleet:
    def __init__(
        self, devices: Devices, clients: int, samples: int, model_megabytes: float, rng: np.random.Generator
    ) -> None:
        """Each client trains on `samples` images a round, and downloads and uploads the model."""
        self._compute = rng.choice(devices.ms_per_sample, clients) * samples * _TRAINING_PASSES / 1000
        self._transfer = 2 * 8_000 * model_megabytes / rng.choice(devices.kbit_per_second, clients)
        self._transfer_jitter = np.sqrt(np.log1p(rng.choice(devices.bandwidth_variation, clients) ** 2))
        self.expected_seconds: Array = self._compute + self._transfer

        # All traces lie end to end on one axis, so that one search serves every client.
        periods = np.array([trace.period for trace in devices.traces], float)
        starts = np.cumsum(periods) - periods
        self._edges = np.concatenate(
            [
                start + np.column_stack((trace.arrivals, trace.departures)).ravel().clip(0, trace.period)
                for start, trace in zip(starts, devices.traces, strict=True)
            ]
        )
        own = rng.integers(len(periods), size=clients)
        self._start, self._period = starts[own], periods[own]
        self._phase = rng.random(clients) * self._period

    def seconds_left_online(self, now: float) -> Array:
        """For each client; 0 for one that is offline."""
        moment = self._start + (self._phase + now) % self._period
        passed = np.searchsorted(self._edges, moment, side="right")
        left: Array = (self._edges.take(passed, mode="clip") - moment) * (passed % 2)
        return left

    def draw_seconds(self, clients: Array, rng: np.random.Generator) -> Array:
        """How long these clients would take this time."""
        spread = self._transfer_jitter[clients]
        compute = self._compute[clients] * rng.lognormal(
            -(_COMPUTE_JITTER**2) / 2, _COMPUTE_JITTER, len(clients)
        )
        seconds: Array = compute + self._transfer[clients] * rng.lognormal(-(spread**2) / 2, spread)
        return seconds
