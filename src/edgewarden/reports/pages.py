"""Render a page from its template. Every value is escaped."""

import base64
import re
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from edgewarden.incidents import format_time

STYLE_PATH = Path(__file__).with_name("style.css")
CONSOLE = Path(__file__).with_name("console")  # its scripts and its style sheet
_IMPORT = re.compile(r'^import .* from "\./(.*)";\n', re.MULTILINE)


def console_script(entry: str) -> str:
    """The console's modules as one, each after its imports. Their top-level names must differ."""
    sources: dict[str, str] = {}
    wanted = [entry]
    while wanted:
        if (name := wanted.pop()) not in sources:
            sources[name] = (CONSOLE / name).read_text("utf-8")
            wanted += _IMPORT.findall(sources[name])
    needs = {name: _IMPORT.findall(source) for name, source in sources.items()}
    order = TopologicalSorter(needs).static_order()
    return "\n".join(_IMPORT.sub("", sources[name]) for name in order)


def _cells(column: pl.Series) -> tuple[str, list[str]]:
    """A column's class and its cells. Its numbers all have the same decimals, so they line up."""
    values = [None if value != value else value for value in column]  # NaN
    known = [value for value in values if value is not None]
    if column.dtype.is_numeric():
        rounded = (np.format_float_positional(float(v), 5, fractional=False) for v in known)
        digits = min(max((len(text.partition(".")[2]) for text in rounded), default=0), 6)
        return "number", ["–" if v is None else f"{v:,.{digits}f}" for v in values]
    if column.dtype == pl.Boolean:
        return "words", [{None: "–", True: "yes", False: "no"}[value] for value in values]
    cells = ["–" if value is None else str(value) for value in values]
    if not all(str(value)[:1].isdigit() and len(str(value)) < 30 for value in known):
        return "words", cells
    # Such as "92.1 ± 0.1". Figure spaces line up the first decimal point.
    lengths = [len(cell) - len(cell.lstrip("0123456789,")) for cell in cells]
    return "figures", [
        "\N{FIGURE SPACE}" * (max(lengths) - length) + cell
        for length, cell in zip(lengths, cells, strict=True)
    ]


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


_templates = Environment(
    loader=PackageLoader("edgewarden.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "cells": _cells,
    "data_url": data_url,
    "time": format_time,
}
_templates.globals["style"] = Markup(STYLE_PATH.read_text(encoding="utf-8"))


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(values))
