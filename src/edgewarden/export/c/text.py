"""Python values as C text. A user's names reach C only through `string` and `identifiers`."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

C_TYPES = {
    np.dtype(np.float32): "float",
    np.dtype(np.int32): "int32_t",
    np.dtype(np.uint32): "uint32_t",
    np.dtype(np.uint16): "uint16_t",
}
# With its prefix, an identifier stays near the 63 characters that C99 tells apart.
LONGEST_IDENTIFIER = 40


def string(text: str) -> str:
    """A string literal. Octal escapes end after three digits, and rule out trigraphs and `*/`."""
    escaped = re.sub(
        rb"[^A-Za-z0-9_ .,:+()-]", lambda found: b"\\%03o" % found[0][0], text.encode()
    )
    return f'"{escaped.decode()}"'


def identifiers(names: Sequence[str]) -> list[str]:
    """A distinct upper-case identifier ending for each name."""
    endings: list[str] = []
    for index, name in enumerate(names):
        ending = "_".join(re.findall("[A-Za-z0-9]+", name))[:LONGEST_IDENTIFIER].upper()
        ending = ending.rstrip("_") or str(index)
        while ending in endings:
            ending += f"_{index}"
        endings.append(ending)
    return endings


def number(value: Any) -> str:
    """A literal that reads back as exactly this float32 or integer."""
    if isinstance(value, np.float32):
        return f"{value:.9g}f" if value % 1 else f"{value:.8e}f"
    # The minus sign is not part of a C literal, and 2147483648 is not an int32_t.
    return "INT32_MIN" if value == -(2**31) else str(int(value))


def table(values: Iterable[Any]) -> str:
    """The inside of an array's initialiser."""
    text = ", ".join(map(number, values))
    return textwrap.indent("\n".join(re.findall(r"\S.{0,93}(?:,|$)", text)), "    ")


def render(template: str, **values: Any) -> str:
    """Fill one of this package's templates."""
    return environment().get_template(template).render(**values)


@cache
def environment() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(string=string, number=number, table=table)
    return templates
