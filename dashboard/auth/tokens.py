"""Access for whoever holds the random token that `serve` prints."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler

from fiberscope.dashboard.auth.gate import Authenticator, Route
from fiberscope.dashboard.auth.names import NamePage, needs_name
from fiberscope.dashboard.auth.pages import here, remember, show
from fiberscope.errors import InputError
from fiberscope.files import atomic
from fiberscope.labels.store import LabelStore

MIN_TOKEN = 16
TOKEN_FILE = "token"  # in the workspace


def kept_token(path: Path) -> str:
    """The token stored at `path`, or a new one, which is stored if that can be done privately.

    A file that others could have read or written is never trusted.
    """
    with suppress(OSError, UnicodeError):
        if _is_private(path) and len(kept := path.read_text().strip()) >= MIN_TOKEN:
            return kept
    token = secrets.token_hex(24)
    with suppress(OSError):  # a read-only workspace is still served
        if not path.exists() or path.stat().st_uid == os.getuid():  # leave a colleague's alone
            with atomic(path) as partial:
                partial.touch(0o600, exist_ok=False)
                if _is_private(partial):  # some file systems have no permissions
                    partial.write_text(token)
    return token


def _is_private(path: Path) -> bool:
    status = path.lstat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o077


class TokenAuthenticator(Authenticator):
    """The token is FIBERSCOPE_TOKEN, or else the workspace's own, which outlasts a restart."""

    def __init__(self, store: LabelStore) -> None:
        self._store = store
        given = os.environ.get("FIBERSCOPE_TOKEN")
        self.token = given or kept_token(store.workspace.path / TOKEN_FILE)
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
        if visitor is None or trades:
            return _TokenPage, {"authenticator": self}
        return (NamePage, {}) if needs_name(request, self._store) else None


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
                advice = "That is not this server's token. Use the one that it printed."
            show(self, 403, "This dashboard needs its token", advice, "token")

    head = post = get
