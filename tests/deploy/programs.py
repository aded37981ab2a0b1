"""The outside programs that these tests drive, as `make programs` installs them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), os.environ["PATH"], str(ROOT / ".tools/programs/bin")]
)


def program(name):
    """Where it is. Without it the test is skipped, except in CI."""
    found = shutil.which(name, path=PATH)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed: run make programs")
    return found


def environment(variables):
    """This process's, without any setting that could point at a real deployment."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("COHORTD_")}
    return inherited | {"PATH": PATH} | variables


def output(name, *arguments, **variables):
    """What a program prints. It must succeed."""
    command = [program(name), *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment(variables), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
