"""Asking a token's holder for their name, where it decides what they may see."""

from urllib.parse import quote

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

from fiberscope.dashboard.auth.pages import here, show
from fiberscope.dashboard.runtime.session import INSPECTOR_COOKIE, given_name
from fiberscope.errors import InputError
from fiberscope.labels.label import clean_name
from fiberscope.labels.store import LabelStore

_TITLE = "Who is inspecting?"
_ADVICE = (
    "This workspace has a labelling campaign. Give your name as its lead wrote it: your queue "
    "and your labels go by it."
)


def needs_name(request: HTTPServerRequest, store: LabelStore) -> bool:
    """Whether to ask before answering, as a nameless visitor would pass for whoever serves."""
    if request.method == "POST":  # the form, perhaps from a second tab
        return True
    if request.path.startswith(("/static/", "/components/")) or request.path.endswith("/ws"):
        return False
    cookie = request.cookies.get(INSPECTOR_COOKIE)
    return not given_name(cookie.value if cookie else "") and bool(store.campaigns())


class NamePage(RequestHandler):
    """Stands in for whichever page was asked for, so a link survives the question."""

    def get(self) -> None:
        show(self, 200, _TITLE, _ADVICE, "name")

    head = get

    def post(self) -> None:
        try:
            name = clean_name(self.get_body_argument("name", ""), "name")
        except InputError as error:
            show(self, 400, _TITLE, f"{error}.", "name")
            return
        # The same cookie as the header's field sets, so scripts must be able to replace it.
        value = quote(name, safe="")
        self.set_cookie(INSPECTOR_COOKIE, value, expires_days=365, path="", samesite="Lax")
        self.redirect(here(self.request), status=303)
