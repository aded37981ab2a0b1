"""A program that runs a SuperLink, its SuperNodes and one Flower run on loopback.

It must lead a process group, and it kills that group when its standard input closes or a program ends. So
nothing outlives the race, however the race ends.

Flower starts an interpreter for every message, and two for every node, each of which spends over a second on
imports. One machine could not do that for many nodes without slowing them all. So Flower is imported once,
and its programs are forks.
"""

import gc
import json
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.metadata import distribution
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import SimpleNamespace

from flwr.supercore.superexec.executor import subprocess_executor

_APP = Path(__file__).with_name("app")
_HOST = "127.0.0.1"
_SHARED_MODULES = (
    "flwr.supernode.cli",
    "flwr.supernode.main",
    "flwr.supercore.cli",
    "httpcore",
    "sklearn.neural_network",
)
_PROGRAMS = {it.name: it for it in distribution("flwr").entry_points}


def main(folder: Path, run_config: Path, link_port: int, nodes: dict[int, str]) -> None:
    """`nodes` has each node's port and config. Each program writes a log in `folder`."""
    for name in _SHARED_MODULES:
        import_module(name)
    gc.freeze()  # else the collector would copy the shared memory into every fork

    def start(name: str, *command: str) -> BaseProcess:
        home = folder / name
        home.mkdir(exist_ok=True)
        return _fork(command, home)

    def serve(name: str, program: str, port: int, *options: str) -> BaseProcess:
        local = "--insecure", "--host", _HOST, "--port", str(port)
        return start(name, program, *local, "--isolation", "process", *options)

    link = f"{_HOST}:{link_port}"
    started = [serve("link", "flower-superlink", link_port, "--disable-runtime-dependency-installation")]
    _await_port(link_port, started)
    for port, config in nodes.items():
        started.append(
            serve(f"node-{port}", "flower-supernode", port, "--superlink", link, "--node-config", config)
        )
    for port in link_port, *nodes:
        _await_port(port, started)
        runtime = "--runtime-api-address", f"{_HOST}:{port}"
        started.append(start(f"apps-{port}", "flower-superexec", "--insecure", *runtime))
    (folder / "run").mkdir()
    (folder / "run" / "config.toml").write_text(f'[superlink.race]\naddress = "{link}"\ninsecure = true\n')
    started.append(
        start("run", "flwr", "run", str(_APP), "race", "--stream", "--run-config", str(run_config))
    )
    _watch(started, None)


def _await_port(port: int, started: list[BaseProcess]) -> None:
    while True:
        with socket.socket() as probe:
            if not probe.connect_ex((_HOST, port)):
                return
        _watch(started, 0.1)


def _watch(started: list[BaseProcess], seconds: float | None) -> None:
    if wait([sys.stdin.fileno(), *(process.sentinel for process in started)], seconds):
        ended = [process.name for process in started if not process.is_alive()]
        raise SystemExit(f"{', '.join(ended) or 'the race'} ended")


def _fork(command: Sequence[str], home: Path | None = None, **_: object) -> BaseProcess:
    process = multiprocessing.get_context("fork").Process(
        target=partial(_become, command, home), name=command[0]
    )
    process.start()  # which also reaps those that have ended
    return process


def _become(command: Sequence[str], home: Path | None) -> None:
    if home:
        os.environ["FLWR_HOME"] = str(home)
        with (home / "log.txt").open("a") as log:
            os.dup2(log.fileno(), 1), os.dup2(log.fileno(), 2)
    if command[0] == "flower-superexec":  # the program that starts a process for each task
        vars(subprocess_executor)["subprocess"] = SimpleNamespace(Popen=_fork, DEVNULL=None)
    sys.argv = list(command)
    _PROGRAMS[command[0]].load()()


if __name__ == "__main__":
    try:
        folder, run_config, link_port, nodes = json.loads(sys.argv[1])
        main(Path(folder), Path(run_config), link_port, dict(nodes))
    except BaseException as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
