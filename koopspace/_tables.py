"""Short tables, as text for a terminal and as HTML for a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

from attrs import evolve, frozen


@frozen
class Table:
    """A title over rows of cells. Numbers are shown to four digits, and long tables are cut."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    max_rows: int | None = 20

    def text(self) -> str:
        """Right-aligned columns."""
        lines, note = self._cells()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ["  ".join(map(str.rjust, line, widths)) for line in lines]
        return "\n".join(filter(None, [self.title, *body, note]))

    def html(self) -> str:
        """An HTML table in which every cell is escaped."""
        lines, note = self._cells()
        body = "".join(
            f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in line)}</tr>"
            for index, line in enumerate(lines)
            for tag in ["td" if index else "th"]
        )
        return f"<table><caption>{escape(self.title)}</caption>{body}</table>{escape(note)}"

    def _cells(self) -> tuple[list[Sequence[str]], str]:
        shown = self.rows[: self.max_rows]
        cells = [[f"{x + 0:.4g}" if isinstance(x, float) else str(x) for x in row] for row in shown]
        hidden = len(self.rows) - len(shown)
        return [self.header, *cells] if cells else [], f"... and {hidden} more" if hidden else ""


class PrintsAsTable(ABC):
    """Base of objects that `print`, and a notebook, show as a table."""

    __slots__ = ()

    @abstractmethod
    def _table(self) -> Table: ...

    def __str__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def table_of(source: PrintsAsTable, *, title: str) -> Table:
    """The table of `source`, under another title."""
    return evolve(source._table(), title=title)
