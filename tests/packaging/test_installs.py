"""Each way to install, into an environment that cannot see the checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cohortd_server.cli.demo import FIRST_ROUND

ROOT = Path(__file__).parents[2]
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments)], check=True)


def dependencies(requirements, extras=()):
    """The installed distributions that these requirements pull in, however indirectly."""
    for requirement in map(Requirement, requirements or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": e}) for e in ("", *extras)):
            found = distribution(requirement.name)
            yield found
            yield from dependencies(found.requires, requirement.extras)


def install(project, source, folder):
    """The `bin` of a new environment with `source` and, linked from this one, what `project` declares."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    declared = tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]
    for found in {each.name: each for each in dependencies(declared)}.values():
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(found.locate_file(top))
    pip("--python", folder / "bin" / "python", "install", *OFFLINE, "--no-compile", source)
    return folder / "bin"


def wheel(source, folder):
    pip("wheel", *OFFLINE, "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def run(*command, cwd):
    """With nothing on the path, and so no Redis."""
    return subprocess.run(
        command, cwd=cwd, env={"PATH": ""}, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def image_context(folder):
    """Only what the Dockerfile copies, each of which .dockerignore must let through."""
    allowed = (ROOT / ".dockerignore").read_text().split()
    for line in re.findall(r"^COPY (\w.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE):
        *sources, target = line.split()
        for source in sources:
            assert f"!{source}" in allowed
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, folder / target)
    return folder


def git_url(_):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git repository")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("find_source", [image_context, git_url])
def test_the_demo_runs_without_the_checkout_or_any_extra(find_source, tmp_path, tmp_path_factory):
    source = find_source(tmp_path_factory.mktemp("source"))
    programs = install(ROOT, wheel(source, tmp_path), tmp_path / "env")

    lines = run(programs / "cohortd", "demo", "--rounds", "10", cwd=tmp_path).splitlines()

    random, *coordinated = (line.split() for line in lines if " s " in line)
    assert float(random[-3]) > 0
    assert [row[-3] for row in coordinated] == ["0.00", "0.00"]
    assert any("job.select(" in line for line in lines)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    run(programs / "python", "-c", example, cwd=tmp_path)


@pytest.mark.parametrize("from_git", [False, True])
def test_the_sdk_alone_runs_the_code_that_the_demo_shows(from_git, replicas, tmp_path):
    sdk = ROOT / "client_sdk"
    source = f"{git_url(tmp_path)}#subdirectory=client_sdk" if from_git else sdk
    python = install(sdk, wheel(source, tmp_path), tmp_path / "env") / "python"
    code = FIRST_ROUND.replace(":memory:", replicas[0].address)
    alone = (
        "import importlib.util; assert not any(map(importlib.util.find_spec, ['cohortd_server', 'redis']))"
    )

    assert run(python, "-c", f"{alone}\n{code}", cwd=tmp_path).startswith("train on ['")
    refused = subprocess.run(
        [python, "-Ic", FIRST_ROUND], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert "install the package cohortd" in refused.stderr


def test_the_declared_pythons_agree():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    allowed = SpecifierSet(project["requires-python"]).filter(f"3.{minor}" for minor in range(8, 20))
    listed = [classifier.rpartition(" :: ")[2] for classifier in project["classifiers"]]
    assert list(allowed) == listed
    assert f"{listed[0]} to {listed[-1]}" in (ROOT / "docs/reference/install.md").read_text()
