import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import cohortd
import cohortd_server
from cohortd.adapters.nvflare import CohortdFedAvg
from tests.integrations.flower_nodes import Federation, LegacyApi, MessageApi

UNDER_TEST = [Path(package.__file__).parents[1] for package in (cohortd, cohortd_server)]


@pytest.fixture
def federation():
    with Federation() as federation:
        yield federation


@pytest.fixture(params=[MessageApi, LegacyApi])
def api(request):
    return request.param


@pytest.fixture
def fedavg(replicas, population):
    def make(kind=CohortdFedAvg, **settings):
        usual = {"num_clients": 3, "num_rounds": 1, "persistor_id": "", "task_check_period": 0.005}
        where = {"job": "job", "target": replicas[0].address, "population": population}
        return kind(model={"w": np.zeros(1)}, **usual | where | settings)

    return make


@pytest.fixture
def gate():
    """A client that waits on it trains until the test lets it finish."""
    yield (gate := threading.Event())
    gate.set()


@pytest.fixture
def closed_address():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{closed.getsockname()[1]}"


@pytest.fixture
def spawn(tmp_path):
    """Starts a framework's program, confined to loopback and this test's folder, and ends it afterwards."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("COHORTD_")} | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(map(str, [Path(__file__).with_name("loopback"), *UNDER_TEST])),
        "PYTHONUNBUFFERED": "1",
        "HOME": str(tmp_path),
        "TMPDIR": str(tmp_path),
        "NO_PROXY": "127.0.0.1,localhost",
        "FLWR_HOME": str(tmp_path / "flwr"),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.25",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on loopback
        "RAY_TMPDIR": (short := tempfile.mkdtemp()),  # the path of a socket must be short
    }
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # else Ray asks clouds' metadata servers
    started = []

    def start(*command):
        log = tmp_path / f"{len(started)}-{Path(command[0]).name}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command, cwd=tmp_path, env=env, stdout=output, stderr=subprocess.STDOUT
            )
        process.output = log.read_text
        started.append(process)
        return process

    yield start
    for process in reversed(started):
        if process.poll() is None:
            parent = psutil.Process(process.pid)
            for member in [parent, *parent.children(recursive=True)]:  # both frameworks detach their workers
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()
        print(f"--- {process.args}\n{process.output()[-4000:]}")
    shutil.rmtree(short)
