"""Runs the manual's examples, each page's in order, against a service of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import cohortd
from cohortd import Client
from cohortd.client import DEFAULT_TARGET
from cohortd_server.cli.local import local_service

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert found, f"{page} has no {language} example"
    return "\n".join(found)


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
            for job in client.jobs(population).items:
                client.job(job.name, population=population).delete()


@pytest.mark.parametrize(
    "page", ["README.md", "docs/concepts.md", "docs/api.md", "docs/constraints.md", "docs/privacy.md"]
)
def test_python_examples(address, page):
    code = blocks(page, "python").replace(DEFAULT_TARGET, address)
    exec(compile(code, page, "exec"), {})
    with Client(address) as client:
        assert client.populations().items


@pytest.mark.parametrize("page", ["docs/strategies.md", "docs/conflicts.md"])
def test_fragments_that_assume_a_client_and_candidates(address, page):
    ids = list(range(200))
    with Client(address) as client:
        names = {
            **vars(cohortd),
            "client": client,
            "candidates": cohortd.Candidates(ids, channel_quality=100),
            "ids": ids,
            "expected": ids,
            "outcomes": ["conflict", *["completed"] * 4],
            "seconds": 5,
        }
        exec(compile(blocks(page, "python"), page, "exec"), names)
    assert names["cohort"].primary


def test_command_line_example(address, tmp_path):
    env = os.environ | {
        "COHORTD_ADDRESS": address,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    output = subprocess.check_output(
        ["sh", "-ec", blocks("docs/cli.md", "sh")], cwd=tmp_path, env=env, text=True
    )
    assert "Excluded as low battery: it had 0.1; wanted: at least 0.2" in output
    assert '"id":"007"' in (tmp_path / "rounds.jsonl").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), f"{path} does not exist"
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
