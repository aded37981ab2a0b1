"""The pieces of Markdown that the pages share."""

from collections.abc import Iterable, Sequence


def code(text: object) -> str:
    return f"`{text}`" if text != "" else ""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty, and nothing at all without rows."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    columns = [(name, "---", *column) for name, *column in zip(header, *cells, strict=True) if any(column)]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
