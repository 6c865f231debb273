"""The pages shown outside the dashboard: signing in, and being turned away."""

from typing import Any
from urllib.parse import urlencode

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.dashboard.runtime.session import THEME_COOKIE
from fiberscope.dashboard.runtime.theme import LIGHT, THEMES
from fiberscope.labels.accounts import SIGN_IN_DAYS


def show(handler: RequestHandler, status: int, title: str, advice: str, form: str = "") -> None:
    """Answer with a small page. `form` is "token", "name", "password", "link" or none."""
    theme = THEMES.get(handler.get_cookie(THEME_COOKIE) or "", LIGHT)
    page = render(
        asset("shell/login.html"),
        title=title,
        advice=advice,
        form=form,
        failed=handler.request.method == "POST",
        name=handler.get_body_argument("name", ""),
        theme=theme,
        logo=asset("shell/logo.svg"),
    )
    handler.set_status(status)
    handler.set_header("Cache-Control", "no-store")
    handler.finish(str(page))


def here(request: HTTPServerRequest, without: str = "") -> str:
    """The request's own address, relative, because a proxy may have put a prefix before it."""
    query = [
        (name, value)
        for name, values in request.query_arguments.items()
        for value in values
        if name != without
    ]
    return f"./{request.path.rpartition('/')[2]}?{urlencode(query)}".rstrip("?")


def remember(handler: RequestHandler, name: str, value: str, days: int = SIGN_IN_DAYS) -> None:
    """Set the cookie that lets a browser in.

    With no path, the browser scopes it to the prefix under which it sees us.
    """
    secure = handler.request.protocol == "https"
    handler.set_cookie(
        name, value, expires_days=days, path="", httponly=True, samesite="Lax", secure=secure
    )


class Refusal(RequestHandler):
    """Answers any request with one message."""

    def initialize(self, **message: Any) -> None:
        self._message = message

    def prepare(self) -> None:
        show(self, **self._message)
