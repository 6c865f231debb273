"""Access for whoever holds the random token that `serve` prints."""

import hmac
import os
import secrets

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

from fiberscope.dashboard.auth.gate import Authenticator, Route
from fiberscope.dashboard.auth.pages import here, remember, show
from fiberscope.errors import InputError

MIN_TOKEN = 16


class TokenAuthenticator(Authenticator):
    """The token is new at each start, unless FIBERSCOPE_TOKEN fixes it."""

    def __init__(self) -> None:
        self.token = os.environ.get("FIBERSCOPE_TOKEN") or secrets.token_hex(24)
        if len(self.token) < MIN_TOKEN:
            raise InputError(f"FIBERSCOPE_TOKEN needs at least {MIN_TOKEN} characters")
        self.proof = hmac.new(self.token.encode(), b"cookie", "sha256").hexdigest()

    def accepts(self, token: bytes) -> bool:
        return hmac.compare_digest(token.strip(), self.token.encode())

    def visitor(self, request: HTTPServerRequest) -> str | None:
        offered = request.query_arguments.get("token", [b""])[-1]
        by_cookie = hmac.compare_digest(self.secret_of(request).encode(), self.proof.encode())
        return "" if by_cookie or self.accepts(offered) else None

    def route(self, request: HTTPServerRequest, visitor: str | None) -> Route | None:
        # A browser trades the token for a cookie, so that a link sent on does not carry it.
        trades = "token" in request.query_arguments and "html" in request.headers.get("Accept", "")
        return (_TokenPage, {"authenticator": self}) if visitor is None or trades else None


class _TokenPage(RequestHandler):
    def initialize(self, authenticator: TokenAuthenticator) -> None:
        self.authenticator = authenticator

    def get(self) -> None:
        offered = self.get_argument("token", "").encode()
        if (
            self.authenticator.accepts(offered)
            or self.authenticator.visitor(self.request) is not None
        ):
            remember(self, self.authenticator.cookie, self.authenticator.proof)
            self.redirect(here(self.request, without="token"), status=303)
        else:
            advice = "Open the link that fiberscope serve printed, or paste its token here."
            if offered:
                advice = "That is not this server's token, which changes each time it starts."
            show(self, 403, "This dashboard needs its token", advice, "token")

    head = post = get
