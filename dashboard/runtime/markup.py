"""HTML from templates that escape every value, and the pieces that pages are built from."""

from functools import cache
from typing import Any

import jinja2
import panel as pn
from markupsafe import Markup

from fiberscope.assets import ASSETS

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(ASSETS),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["thousands"] = "{:,}".format
_TEMPLATES.filters["percent"] = lambda share, digits=1: f"{share:.{digits}%}"
_NOTICE = """<div class="empty"><strong>{{ title }}</strong><span>
{%- for part in advice.split("`") %}
{% if loop.index is even %}<code>{{ part }}</code>{% else %}{{ part }}{% endif %}
{% endfor %}</span></div>"""
_compile = cache(_TEMPLATES.from_string)


@cache
def asset(name: str) -> Markup:
    """The text of one of our own style sheets, scripts or templates."""
    return Markup((ASSETS / name).read_text(encoding="utf-8"))


def render(template: str, /, **values: Any) -> Markup:
    """Fill in a Jinja template. Values are escaped, so users' text stays text."""
    return Markup(_compile(template).render(values))


def html(template: str, /, **values: Any) -> pn.pane.HTML:
    """A pane of `render`'s output. The classes of `controls.css` apply inside it."""
    text = str(render(template, **values))
    return pn.pane.HTML(text, sizing_mode="stretch_width", margin=0, disable_math=True)


def notice(title: str, advice: str) -> Markup:
    """An empty or failed state: what is the matter, and what to do next, with `commands`."""
    return render(_NOTICE, title=title, advice=advice)
