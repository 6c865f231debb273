"""What every page knows about its visitor."""

import getpass
from dataclasses import dataclass
from urllib.parse import unquote

import panel as pn

from fiberscope.dashboard.runtime.theme import LIGHT, THEMES, Theme
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace

THEME_COOKIE = "fiberscope_theme"
INSPECTOR_COOKIE = "fiberscope_inspector"
# The gate writes the visitor on each request that it lets in: a name, or "" for a token's holder.
VISITOR = "fiberscope_visitor"


def signed_in_user() -> str | None:
    """The name that an account or OAuth vouches for; None when access is by token."""
    context = pn.state.curdoc and pn.state.curdoc.session_context
    return getattr(getattr(context, "request", None), VISITOR, None) or None


def given_name(cookie: str) -> str:
    """The name in the value of `INSPECTOR_COOKIE`; "" if there is none."""
    return " ".join(unquote(cookie).split())


@dataclass(frozen=True)
class Session:
    """One open page.

    Attributes:
        inspector: Who labels: the signed-in user, else the name that this browser was given,
            else the account that runs the server. A URL never says, as links are passed on.
        arguments: The URL's query.
    """

    workspace: Workspace
    store: LabelStore
    inspector: str
    signed_in: bool
    arguments: dict[str, str]
    theme: Theme

    @classmethod
    def of_request(cls, workspace: Workspace, store: LabelStore) -> "Session":
        """The session of the request that Panel is serving."""
        query = pn.state.session_args.items()
        arguments = {name: values[-1].decode(errors="replace") for name, values in query}
        cookies = pn.state.cookies
        user = signed_in_user()
        inspector = user or given_name(cookies.get(INSPECTOR_COOKIE, "")) or getpass.getuser()
        theme = THEMES.get(arguments.get("theme") or cookies.get(THEME_COOKIE, ""), LIGHT)
        return cls(workspace, store, inspector, user is not None, arguments, theme)
