"""Filling HTML templates. Every value is escaped, and pictures are embedded as images, in which no script can run."""

from base64 import b64encode
from functools import cache
from math import isfinite
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from metaid import __version__

_HEAD_BYTES = 1 << 16  # a page gives the digest of its recipe within this many bytes


def render(template: str, **values: Any) -> str:
    """Fill a template of `metaid/report/templates`. Most extend `base.html`."""
    return _environment().get_template(template).render(values)


def head_contains(page: Path, text: str) -> bool:
    """Whether a page exists, and has this text near its start."""
    if not page.is_file():
        return False
    with page.open("rb") as stream:
        return text.encode() in stream.read(_HEAD_BYTES)


def svg_uri(svg: str) -> str:
    """Encode an SVG as a data URI, for the `src` of an image. Templates have this as a filter."""
    return "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()


def number(value: float | None, spec: str = ".3g") -> str:
    """Format a number for a page, with a dash for an unknown one. Templates have this as a filter."""
    if value is None or not isfinite(value):
        return "\N{EN DASH}"
    text = format(value, spec)
    return "\N{MINUS SIGN}" + text[1:] if text.startswith("-") else text


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("metaid.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "svg_uri": svg_uri}
    environment.globals["version"] = __version__
    return environment
