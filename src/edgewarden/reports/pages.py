"""Render a self-contained page. Every value is escaped, and no script may run."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from edgewarden.incidents import format_duration, format_time

STYLE_PATH = Path(__file__).with_name("style.css")


def _cell(value: Any) -> str:
    if value is None or value != value:  # NaN
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:,.5g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


_templates = Environment(
    loader=PackageLoader("edgewarden.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "cell": _cell,
    "data_url": _data_url,
    "time": format_time,
    "duration": format_duration,
}
_templates.globals["style"] = Markup(STYLE_PATH.read_text(encoding="utf-8"))


def render(template: str, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(values))
