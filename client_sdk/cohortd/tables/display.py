"""A layout as text for a terminal, or as HTML for a notebook."""

import html
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cohortd.tables import text

SHOWN_ROWS = 20
"""Of a table, outside the command line."""


@dataclass
class Rows:
    """Cells that are text already, of which the first row holds the headings."""

    cells: Sequence[Sequence[str]]
    left_out: int = 0

    @classmethod
    def of(cls, columns: Mapping[str, Sequence[Any]], size: int) -> "Rows":
        """From the first values of columns that have `size`."""
        cells = text.table_rows(columns)
        return cls(cells, size + 1 - len(cells))


Block = Mapping[str, object] | Rows | str
"""Named values, a table or a sentence."""


def as_text(layout: Iterable[Block]) -> str:
    return "\n\n".join(map(_text, layout))


def as_html(layout: Iterable[Block]) -> str:
    # The classes keep a notebook from typesetting what stands between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, layout))}</div>'


def _text(block: Block) -> str:
    if isinstance(block, Rows):
        return text.aligned(block.cells) + (f"\n{_more(block)}" if block.left_out else "")
    return text.cell("", block) if isinstance(block, str) else text.aligned(text.field_rows(block))


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{html.escape(text.cell('', block))}</p>"
    if isinstance(block, Rows):
        head = _row([name.lower().replace("_", " ") for name in block.cells[0]], "th")
        body, more = "".join(map(_row, block.cells[1:])), _html(_more(block)) if block.left_out else ""
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{more}"
    return f"<table><tbody>{''.join(map(_row, text.field_rows(block)))}</tbody></table>"


def _row(cells: Sequence[str], tag: str = "td") -> str:
    row = "".join(f'<{tag} style="text-align: left">{html.escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{row}</tr>"


def _more(rows: Rows) -> str:
    return f"and {rows.left_out:,} more"
