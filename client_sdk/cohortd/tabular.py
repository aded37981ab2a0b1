"""What the answers that are tables share. The modules that do the work load on first use."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cohortd.tables.display import Block
    from cohortd.tables.export import Table


class Tabular:
    """Prints as a table of its first rows, in a terminal or a notebook, and converts to a data frame."""

    __slots__ = ()

    def to_pandas(self) -> Any:
        """As a pandas DataFrame, with nulls for what is unknown and times in UTC."""
        return self._to_frame("pandas")

    def to_polars(self) -> Any:
        """As a polars DataFrame, with nulls for what is unknown and times in UTC."""
        return self._to_frame("polars")

    def to_arrow(self) -> Any:
        """As an Arrow table, with nulls for what is unknown and times in UTC."""
        return self._to_frame("pyarrow")

    def _table(self) -> "Table":
        raise NotImplementedError

    def _layout(self, limit: int) -> "list[Block]":
        raise NotImplementedError

    def _to_frame(self, library: str) -> Any:
        from cohortd.tables.export import to_frame

        return to_frame(self._table(), library)

    def __repr__(self) -> str:
        from cohortd.tables import display

        return display.as_text(self._layout(display.SHOWN_ROWS))

    def _repr_html_(self) -> str:
        from cohortd.tables import display

        return display.as_html(self._layout(display.SHOWN_ROWS))
