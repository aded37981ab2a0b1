"""Runs the manual's examples, each page's in order, against a service of their own."""

import re
import shlex
import subprocess

import pytest
from typer.main import get_command

from cohortd import Client
from cohortd.client import DEFAULT_TARGET
from cohortd_server.cli.local import local_service
from cohortd_server.cli.main import app
from tests.deploy.programs import ROOT, environment
from tests.docs.pages import blocks, pages_with

PRODUCTION = "docs/guides/production.md"
RUN_ELSEWHERE = {PRODUCTION, "docs/reference/grpc.md"}  # below, and in tests/deploy

PRINTED = {
    "docs/guides/hospitals.md": ["America/Lima", "Excluded as attribute:scanner", "failed"],
    "docs/guides/own-coordinator.md": ["{'low_battery': 100}"],
    "docs/guides/phone-fleet.md": ["eu-1", "speech", "npu"],
    "docs/reference/shadow.md": ["tier low"],
}


def commands(script):
    """The arguments of each line that starts with `cohortd`."""
    lines = re.findall(r"^cohortd (.*)", script.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def shell(script, folder, **variables):
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=environment(variables), text=True)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service("--data-dir", str(tmp_path_factory.mktemp("docs"))) as service:
        yield service


@pytest.fixture
def address(service):
    """An empty service, as a reader would have."""
    yield service.address
    with Client(service.address) as client:
        for population in client.populations().items:
            client.delete_population(population)


@pytest.mark.parametrize("page", [page for page in pages_with("python", "sh") if page not in RUN_ELSEWHERE])
def test_examples_run(address, page, tmp_path, capsys):
    names, exported = {}, {}
    for kind, code in blocks(page, "python", "sh"):
        if kind == "python":
            exec(compile(code.replace(DEFAULT_TARGET, address), page, "exec"), names)
        else:
            print(shell(code, tmp_path, COHORTD_ADDRESS=address, COLUMNS="200", **exported))
            exported |= dict(re.findall(r"^export (\w+)=(\S+)$", code, re.MULTILINE))
    printed = capsys.readouterr().out
    for expected in PRINTED.get(page, ()):
        assert expected in printed


def test_the_production_guide_secures_a_service_and_backs_it_up(tmp_path, monkeypatch):
    prepare, serve, select, back_up = (code for _, code in blocks(PRODUCTION, "python", "sh"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COHORTD_TOKEN", shell(prepare, tmp_path).split()[-1])
    ((_, *flags),) = commands(serve.replace("0.0.0.0:50051", "127.0.0.1:0"))
    names = {}
    with local_service(*flags, "--data-dir", "data") as service:
        exec(compile(select.replace("cohortd.example.org:50051", service.address), PRODUCTION, "exec"), names)

        shell(back_up, tmp_path, COHORTD_DATA_DIR="data")

        token = (tmp_path / "secrets/client/read-only.token").read_text().strip()
        with Client(service.address, token=token, tls=names["tls"]) as client:
            for population in ("ward-a", "copy"):
                (stats,) = client.job("x-ray", population=population).stats(names["cohort"].primary)
                assert stats.completed == 1


def test_the_first_simulator_example_writes_a_report(tmp_path):
    (_, example), *_ = blocks("docs/reference/simulator.md", "sh not-run")
    shell(example.strip() + " --rounds 3 --worlds 1 --training-worlds 0", tmp_path)
    assert "rl_crp" in (tmp_path / "cohortd-report/report.html").read_text()


@pytest.mark.parametrize("page", pages_with("sh not-run"))
def test_commands_that_are_not_run_are_accepted(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "FOLDER").mkdir()
    (tmp_path / "cifar-10-binary.tar.gz").touch()
    for arguments in commands("".join(code for _, code in blocks(page, "sh not-run"))):
        command = get_command(app)
        while arguments and arguments[0] in getattr(command, "commands", ()):
            command = command.commands[arguments.pop(0)]
        command.make_context("cohortd", arguments)  # parses and checks them, and runs nothing


@pytest.mark.parametrize("page", pages_with("python excerpt", "toml excerpt"))
def test_excerpts_come_from_the_examples(page):
    """Other tests run those. An excerpt's imports may be fewer than its source's, so they are run here."""
    files = [*ROOT.glob("examples/**/*.py"), *ROOT.glob("examples/*/pyproject.toml")]
    sources = [set(map(str.strip, file.read_text().splitlines())) for file in files]
    for _, excerpt in blocks(page, "python excerpt", "toml excerpt"):
        imports = [line for line in excerpt.splitlines() if line.startswith("from ")]
        exec("\n".join(imports), {})
        rest = {line.strip() for line in excerpt.splitlines() if line not in imports}
        assert any(rest <= source for source in sources), excerpt
