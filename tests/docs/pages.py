"""The manual's pages, as a Markdown parser sees them."""

from markdown_it import MarkdownIt

from tests.deploy.programs import ROOT

_FILES = [*ROOT.glob("*.md"), ROOT / "client_sdk/README.md", *ROOT.glob("docs/**/*.md")]
PAGES = sorted(str(file.relative_to(ROOT)) for file in _FILES)


def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page, *kinds):
    """The kind and the text of each code block of these kinds, such as "sh" or "python excerpt"."""
    return [(each.info, each.content) for each in tokens(page) if each.type == "fence" and each.info in kinds]


def pages_with(*kinds):
    return [page for page in PAGES if blocks(page, *kinds)]
