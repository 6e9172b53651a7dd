"""Templates to pages. Every value is escaped, and pictures are embedded as images, in which no script can run."""

from base64 import b64encode
from functools import cache
from math import isfinite
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from metaid import __version__


def render(template: str, **values: Any) -> str:
    """Fill a template of `metaid/report/templates`. Most extend `base.html`."""
    return _environment().get_template(template).render(values)


def svg_uri(svg: str) -> str:
    """For the `src` of an image. Also a filter in templates."""
    return "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()


def number(value: float | None, spec: str = ".3g") -> str:
    """A dash for what is unknown. Also a filter in templates."""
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
