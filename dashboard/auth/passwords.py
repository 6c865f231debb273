"""Access by name and password, for the accounts that `fiberscope users` manages."""

import asyncio
import time
from collections import deque

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

from fiberscope.dashboard.auth.gate import Authenticator, Route
from fiberscope.dashboard.auth.pages import here, remember, show
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.database import StoreError

TRIES_A_MINUTE = 10


class PasswordAuthenticator(Authenticator):
    """The form stands in for whichever page was asked for, so a link survives signing in."""

    def __init__(self, accounts: Accounts) -> None:
        self.accounts = accounts
        self._tries: deque[tuple[float, str]] = deque()

    def visitor(self, request: HTTPServerRequest) -> str | None:
        name = self.accounts.signed_in(self.secret_of(request))
        return name and self.accounts.find(name)

    def route(self, request: HTTPServerRequest, visitor: str | None) -> Route | None:
        if request.path == "/logout":
            return SignOut, {"authenticator": self, "accounts": self.accounts}
        if visitor is None or request.method == "POST":
            return _SignIn, {"authenticator": self}
        return None

    def may_try(self, name: str) -> bool:
        """Count an attempt at a name's password, unless there have been too many."""
        now, name = time.monotonic(), " ".join(name.split()).casefold()
        while self._tries and self._tries[0][0] < now - 60:
            self._tries.popleft()
        if sum(tried == name for _, tried in self._tries) >= TRIES_A_MINUTE:
            return False
        self._tries.append((now, name))
        return True


class _SignIn(RequestHandler):
    def initialize(self, authenticator: PasswordAuthenticator) -> None:
        self.authenticator = authenticator

    def get(self) -> None:
        advice = "Your labels will carry this name."
        if not self.authenticator.accounts.names():
            advice = "There are no accounts yet. Make one with: fiberscope users add NAME"
        show(self, 403, "Sign in", advice, "password")

    head = get

    async def post(self) -> None:
        name = self.get_body_argument("name", "")
        password = self.get_body_argument("password", "", strip=False)
        if not self.authenticator.may_try(name):
            show(self, 429, "Sign in", "Too many attempts. Wait a minute.", "password")
            return
        try:
            user = await asyncio.to_thread(self.authenticator.accounts.verify, name, password)
            secret = user and await asyncio.to_thread(self.authenticator.accounts.sign_in, user)
        except StoreError:
            show(self, 503, "Sign in", "The database is not answering. Try again.", "password")
            return
        if secret:
            remember(self, self.authenticator.cookie, secret)
            self.redirect(here(self.request), status=303)
        else:
            show(self, 403, "Sign in", "The name or password is wrong.", "password")


class SignOut(RequestHandler):
    def initialize(self, authenticator: Authenticator, accounts: Accounts) -> None:
        self.authenticator, self.accounts = authenticator, accounts

    def get(self) -> None:
        self.accounts.sign_out(self.authenticator.secret_of(self.request))
        remember(self, self.authenticator.cookie, "", days=-1)
        show(self, 200, "Signed out", "Your labels are saved.", "link")
