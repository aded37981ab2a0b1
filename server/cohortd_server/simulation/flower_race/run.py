"""One arm's run on a federation of its own, and what it recorded."""

import csv
import json
import os
import random
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cohortd.errors import Unavailable
from cohortd_server.simulation.flower_race.course import Course

ALONE, WITH_COHORTD = ARMS = "Flower alone", "with cohortd"
_LONGEST_START_SECONDS = 600
_PORTS = range(20_000, 32_768)  # below those that systems hand to outgoing connections
_ENVIRONMENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "NO_PROXY": "*",
    "no_proxy": "*",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
}


@dataclass(frozen=True)
class Task:
    round: int
    node: int
    kind: str
    device_seconds: float
    ended: float


@dataclass(frozen=True)
class Run:
    """Times count from the start of the first round."""

    arm: str
    seed: int
    seconds: list[float]
    """0, and when each round ended."""
    accuracy: list[float]
    tasks: list[Task]


def free_ports() -> Iterator[int]:
    for port in random.sample(_PORTS, len(_PORTS)):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port


class Running:
    """`data` is where the course was laid out for this seed. `folder` is new, and gets the logs."""

    def __init__(
        self, course: Course, arm: str, seed: int, data: Path, folder: Path, ports: Iterator[int]
    ) -> None:
        self._arm, self._seed, self._folder = arm, seed, folder
        folder.mkdir()
        run_config = {
            "cohortd": ":memory:" if arm == WITH_COHORTD else "",
            "nodes": course.nodes,
            "fraction-train": course.fraction_train,
            "fraction-evaluate": course.fraction_evaluate,
            "seed": seed,
            "test-data": str(data / "test.npz"),
            "accuracy-log": str(folder / "accuracy.csv"),
        }
        (folder / "run.toml").write_text(_config(run_config, "\n"), "utf-8")
        shared = {"task-log": str(folder / "tasks.csv")}
        nodes = [
            (next(ports), _config({"partition-id": node, "data": str(data / f"{node}.npz"), **shared}, " "))
            for node in range(course.nodes)
        ]
        arguments = json.dumps([str(folder), str(folder / "run.toml"), next(ports), nodes])
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
        with (folder / "log.txt").open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.federation", arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=inherited | _ENVIRONMENT | {"FLWR_HOME": str(folder)},
                start_new_session=True,
            )
        self._launched = time.time()

    def elapsed(self) -> float:
        """Seconds since the first round began, or 0 before that. Raises if the run has broken down."""
        if self._process.poll() is not None:
            raise self._failure("stopped early")
        if scores := self._rows("accuracy.csv"):
            return time.time() - float(scores[0][0])
        if time.time() - self._launched > _LONGEST_START_SECONDS:
            raise self._failure(f"did not start in {_LONGEST_START_SECONDS} seconds")
        return 0.0

    def result(self, seconds: float) -> Run:
        """What happened in the first so many seconds."""
        scores = [(float(at), float(accuracy)) for at, accuracy in self._rows("accuracy.csv")]
        start = scores[0][0]
        scores = [(at - start, accuracy) for at, accuracy in scores if at - start <= seconds]
        tasks = [
            Task(int(number), int(node), kind, float(needed), float(ended) - start)
            for number, node, kind, needed, ended in self._rows("tasks.csv")
        ]
        if len(scores) > 1 and not tasks:
            raise self._failure("had no node finish its training")
        return Run(self._arm, self._seed, [at for at, _ in scores], [it for _, it in scores], tasks)

    def close(self) -> None:
        self._process.communicate()  # closes its input

    def _rows(self, name: str) -> list[list[str]]:
        path = self._folder / name
        return list(csv.reader(path.read_text().splitlines())) if path.exists() else []

    def _failure(self, what: str) -> Unavailable:
        logs = {path: path.read_text(errors="replace") for path in sorted(self._folder.glob("*/log.txt"))}
        told = [text for text in logs.values() if "Traceback" in text or "ERROR" in text][:1]
        told = told or [logs.get(self._folder / "run" / "log.txt", "")]
        ending = (self._folder / "log.txt").read_text(errors="replace")
        return Unavailable(
            f"the run of {self._arm!r} {what}. Its logs end:\n{told[0][-2000:]}{ending[-2000:]}"
        )


def _config(values: Mapping[str, object], separator: str) -> str:
    return separator.join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
