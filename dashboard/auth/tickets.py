"""Access from a notebook's cell. Its output is saved and passed on, so it may hold no token."""

import hmac
import re
import secrets
import time

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

from fiberscope.dashboard.auth.gate import Authenticator, Route
from fiberscope.dashboard.auth.names import NamePage, needs_name
from fiberscope.dashboard.auth.pages import here, remember, show
from fiberscope.labels.store import LabelStore

TICKET_SECONDS = 600
_ORIGIN = re.compile(r"https?://[\w.:\[\]-]+", re.ASCII)


class TicketAuthenticator(Authenticator):
    """A ticket lets one browser in, once and soon. The page that brought it may frame ours."""

    framers: set[str]

    def __init__(self, store: LabelStore) -> None:
        self._store = store
        self._expiries: dict[str, float] = {}
        self.proof = secrets.token_hex(24)
        self.framers = set()

    def issue(self) -> str:
        ticket = secrets.token_hex(24)
        self._expiries[ticket] = time.monotonic() + TICKET_SECONDS
        return ticket

    def redeem(self, ticket: str) -> bool:
        return self._expiries.pop(ticket, 0) > time.monotonic()

    def visitor(self, request: HTTPServerRequest) -> str | None:
        known = hmac.compare_digest(self.secret_of(request).encode(), self.proof.encode())
        return "" if known else None

    def route(self, request: HTTPServerRequest, visitor: str | None) -> Route | None:
        if visitor is None or "ticket" in request.query_arguments:
            return _TicketPage, {"authenticator": self}
        return (NamePage, {}) if needs_name(request, self._store) else None


class _TicketPage(RequestHandler):
    def initialize(self, authenticator: TicketAuthenticator) -> None:
        self.authenticator = authenticator

    def get(self) -> None:
        authenticator = self.authenticator
        if authenticator.redeem(self.get_argument("ticket", "")):
            remember(self, authenticator.cookie, authenticator.proof, days=7)
            if framer := _ORIGIN.match(self.request.headers.get("Referer", "")):
                authenticator.framers.add(framer[0])
        elif authenticator.visitor(self.request) is None:
            show(
                self, 403, "This dashboard belongs to a notebook", "Run its cell again to open it."
            )
            return
        self.redirect(here(self.request, without="ticket"), status=303)

    head = post = get
