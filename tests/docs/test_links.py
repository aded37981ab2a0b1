import itertools
import re
import subprocess
from functools import cache

import pytest

from tests.deploy.programs import ROOT
from tests.docs.pages import PAGES, tokens


@cache
def anchors(page):
    """As GitHub makes them from the headings."""
    headings = [
        text.content for start, text in itertools.pairwise(tokens(page)) if start.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link or image within the repository."""
    for token in itertools.chain.from_iterable(each.children or () for each in tokens(page)):
        address = token.attrs.get("href") or token.attrs.get("src")
        if address and not address.startswith("http"):
            path, _, anchor = address.partition("#")
            yield ((ROOT / page).parent / path).resolve() if path else ROOT / page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in set(links(page)):
        assert file.exists(), f"{file} does not exist"
        assert not anchor or anchor in anchors(file), f"{file} has no heading for #{anchor}"


def test_the_contents_list_every_page():
    listed = {file for file, _ in links("docs/README.md")} | {ROOT / "docs/README.md"}
    assert set(ROOT.glob("docs/**/*.md")) <= listed


def test_every_image_is_shown():
    shown = {file for page in PAGES for file, _ in links(page)}
    assert set(ROOT.glob("docs/images/*")) <= shown


def test_pages_that_other_files_name_exist():
    command = ["git", "grep", "-IhoE", r"\bdocs/[a-z/-]+\.md", "--", ":!*.md"]
    named = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert [page for page in named if not (ROOT / page).exists()] == []
