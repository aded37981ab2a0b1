"""Running the same tasks in an earlier release and in this one, each with its own SDK and service."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

_HERE = Path(__file__).parent

Earlier = Annotated[
    Path, typer.Argument(exists=True, file_okay=False, help="A checkout of the earlier release.")
]


class Tree:
    def __init__(self, worker: subprocess.Popen) -> None:
        self._worker = worker

    def start(self, task: str, *arguments: Any) -> None:
        """A function of the worker."""
        self._worker.stdin.write(msgspec.json.encode((task, arguments)) + b"\n")
        self._worker.stdin.flush()

    def result(self) -> Any:
        return msgspec.json.decode(self._worker.stdout.readline())

    def run(self, task: str, *arguments: Any) -> Any:
        self.start(task, *arguments)
        return self.result()


@contextmanager
def trees(earlier: Path, worker: str) -> Iterator[list[Tree]]:
    """The earlier release, then this one. `worker` is a script in this folder."""
    with ExitStack() as stack:
        workers = []
        for root in (earlier.resolve(), _HERE.parent):
            path = os.pathsep.join(map(str, (root, root / "client_sdk", root / "server")))
            env = os.environ | {"PYTHONPATH": path, "FLWR_TELEMETRY_ENABLED": "0"}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            command = [sys.executable, "-P", _HERE / worker]
            workers.append(stack.enter_context(subprocess.Popen(command, env=env, **pipes)))
        yield list(map(Tree, workers))
