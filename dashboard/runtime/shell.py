"""The frame around every page: header, navigation, help and the connection banner."""

from dataclasses import dataclass
from typing import ClassVar

import panel as pn
from bokeh.models import CustomJS, LayoutDOM
from bokeh.server.views.static_handler import StaticHandler
from markupsafe import Markup
from panel.io.resources import parse_template
from panel.theme import Design, Inherit
from panel.viewable import Viewable

from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.dashboard.runtime.session import Session

PAGES = ("survey", "inspect", "quasars", "campaigns")
_BOKEH = "js/bokeh.min.js"
_TEMPLATE = parse_template(str(asset("shell/shell.html")))


@dataclass(frozen=True)
class Layout:
    """A page laid out in HTML of its own, for when Panel's rows and columns are too slow.

    Attributes:
        body: The HTML. An element with `data-root="NAME"` receives `roots[NAME]`. If all of
            those are Bokeh's own, the page loads none of Panel's scripts.
        assets: Names of the style sheets and scripts that the page needs.
    """

    body: Markup
    roots: dict[str, Viewable | LayoutDOM]
    assets: tuple[str, ...] = ()


class _Design(Design):
    """Carries our styles into the shadow DOM of every Panel component."""

    modifiers: ClassVar = {
        Viewable: {
            "stylesheets": [Inherit, str(asset("shell/controls.css") + asset("shell/widgets.css"))]
        }
    }


def show(session: Session, name: str, content: Viewable | Layout) -> None:
    """Fill the visitor's document with the whole page called `name`, around `content`."""
    if not isinstance(content, Layout):
        body = Markup('<div class="scrolling" data-root="page"></div>')
        content = Layout(body, {"page": content})
    names = (
        "shell/controls.css",
        "shell/shell.css",
        "shell/shell.js",
        "shell/keys.js",
        *content.assets,
    )
    frame = render(
        asset("shell/header.html"), session=session, page=name, pages=PAGES, body=content.body
    )
    panels = {key: root for key, root in content.roots.items() if isinstance(root, Viewable)}
    variables = {
        "page_title": f"{name.title()} · fiberscope",
        "page_theme": session.theme.name,
        "page_frame": frame,
        "page_styles": [session.theme.css_variables()]
        + [asset(name) for name in names if name.endswith(".css")],
        "page_scripts": [asset(name) for name in names if name.endswith(".js")],
        "page_icon": asset("shell/logo.svg"),
        "only_script": "" if panels else f"static/{StaticHandler.append_version(_BOKEH)}",
    }
    document = pn.state.curdoc
    assert document is not None
    # A reload restores the view from the URL, even from a server that has restarted.
    document.config.update(reconnect_session=False, notify_connection_status=False)
    document.js_on_event("connection_lost", CustomJS(code="fiberscope.connectionLost()"))
    with document.models.freeze():  # or Bokeh walks every model again for each root
        for key, root in content.roots.items():
            if isinstance(root, LayoutDOM):
                root.name = key
                document.add_root(root)
        document.title = str(variables["page_title"])
        if panels:
            template = pn.Template(str(asset("shell/shell.html")), items=panels)
            if "page" in panels:
                template.design = _Design
            template.server_doc(document, title=document.title, location=False)
        else:
            document.template = _TEMPLATE
        document.template_variables.update(variables)
