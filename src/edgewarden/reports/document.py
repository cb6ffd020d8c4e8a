"""A study's results: one self-contained page, and each of its tables as CSV."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
from markupsafe import Markup

from edgewarden.output import whole_folder
from edgewarden.reports.pages import render
from edgewarden.tables import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_NAME = "report.html"


def new_figure(width_in: float = 9, height_in: float = 3.4) -> "Figure":
    """A Matplotlib figure that needs no display and leaves no global state."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width_in, height_in), layout="constrained")


class Document:
    """Parts appear in the order in which they are added."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._parts: list[tuple[str, str, object, str]] = []
        self._tables: dict[str, pl.DataFrame] = {}

    def heading(self, words: str) -> None:
        self._parts.append(("heading", words, None, ""))

    def text(self, paragraph: str) -> None:
        self._parts.append(("text", paragraph, None, ""))

    def table(self, name: str, caption: str, frame: pl.DataFrame, note: str = "") -> None:
        """Show a table, and write it as `name`.csv."""
        self._parts.append(("table", caption, frame, note))
        self.data(name, frame)

    def data(self, name: str, frame: pl.DataFrame) -> None:
        """Write `name`.csv without showing it."""
        self._tables[name] = frame

    def figure(self, caption: str, figure: "Figure", note: str = "") -> None:
        drawing = io.BytesIO()
        figure.savefig(drawing, format="svg", metadata={"Date": None})
        self._parts.append(("figure", caption, drawing.getvalue(), note))

    def chart(self, caption: str, svg: Markup, note: str = "") -> None:
        self._parts.append(("chart", caption, svg, note))

    def page(self) -> str:
        return render("document.html", title=self.title, parts=self._parts)

    def write(self, folder: Path) -> Path:
        """Returns the page's path."""
        with whole_folder(folder) as draft:
            (draft / REPORT_NAME).write_text(self.page(), encoding="utf-8")
            for name, frame in self._tables.items():
                write_table(frame, draft / f"{name}.csv")
        return folder / REPORT_NAME
