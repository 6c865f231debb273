"""Access through one of Panel's OAuth providers, for the people on a list."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import panel as pn
from panel.auth import AUTH_COOKIES, AUTH_PROVIDERS
from tornado.httputil import HTTPServerRequest
from tornado.web import Finish, RequestHandler

from fiberscope.dashboard.auth.gate import Authenticator, Route
from fiberscope.dashboard.auth.pages import here, remember, show
from fiberscope.dashboard.auth.passwords import SignOut
from fiberscope.errors import InputError
from fiberscope.labels.accounts import Accounts

# Panel's other providers show a password form of their own, or check no password at all.
PROVIDERS = ("auth0", "azure", "azurev2", "generic", "github", "gitlab", "google", "okta")


def read_allowed(allow: str) -> list[str]:
    """Names separated by commas, or after an @ the file that lists them, one a line."""
    text = Path(allow[1:]).read_text(encoding="utf-8-sig") if allow.startswith("@") else allow
    names = [name.strip() for name in re.split(r"[,;\n]", re.sub(r"#.*", "", text))]
    if wordy := [name for name in names if len(name.split()) > 1]:  # each word would be let in
        raise InputError(f"--allow takes logins or addresses alone, not {wordy[0][:60]!r}")
    return list(filter(None, names))


class OAuthAuthenticator(Authenticator):
    """The provider says who the visitor is; the list says whether they may come in."""

    def __init__(self, accounts: Accounts, allowed: list[str], url: str | None) -> None:
        provider = pn.config.oauth_provider
        if provider not in PROVIDERS or not (pn.config.oauth_key and pn.config.oauth_secret):
            raise InputError(
                "OAuth needs PANEL_OAUTH_KEY, PANEL_OAUTH_SECRET and PANEL_OAUTH_PROVIDER, "
                f"one of {', '.join(PROVIDERS)}"
            )
        if not allowed:
            raise InputError(
                f"Anyone with a {provider} account could sign in: list who may with --allow"
            )
        self.accounts = accounts
        self.allowed = {name.casefold(): name for name in allowed}
        self.url = url
        self._login = type("Login", (_Login, AUTH_PROVIDERS[provider]), {})

    def visitor(self, request: HTTPServerRequest) -> str | None:
        name = self.accounts.signed_in(self.secret_of(request))
        return self.allowed.get(name.casefold()) if name else None

    def route(self, request: HTTPServerRequest, visitor: str | None) -> Route | None:
        if request.path == "/logout":
            return SignOut, {"authenticator": self, "accounts": self.accounts}
        if request.path == "/login":
            return self._login, {"authenticator": self}
        return (_ToLogin, {}) if visitor is None else None


class _ToLogin(RequestHandler):
    def prepare(self) -> None:
        if "html" in self.request.headers.get("Accept", ""):
            self.redirect("./login?" + urlencode({"next": here(self.request)}))
        else:
            show(self, 403, "Sign in", "This dashboard is for its team.", "link")


class _Login(RequestHandler):
    """Goes before one of Panel's login handlers, to apply the list and keep our own cookie."""

    def initialize(self, authenticator: OAuthAuthenticator) -> None:
        self.authenticator = authenticator

    @property
    def _redirect_uri(self) -> str:
        return (
            self.authenticator.url or f"{self.request.protocol}://{self.request.host}/"
        ) + "login"

    async def get_authenticated_user(self, **parameters: Any) -> str | None:
        user = await super().get_authenticated_user(**parameters)  # type: ignore[misc]
        if user is None:
            return None
        for cookie in AUTH_COOKIES:  # the provider's tokens, for which we have no further use
            self.clear_cookie(cookie)
        if user.casefold() not in self.authenticator.allowed:
            advice = f"{user} is not on this dashboard's list. Ask whoever runs it to add you."
            show(self, 403, "Not allowed", advice)
            raise Finish
        remember(self, self.authenticator.cookie, self.authenticator.accounts.sign_in(user))
        return user

    def write_error(self, status_code: int, **details: Any) -> None:
        advice = "The provider did not confirm who you are. The server's log has its answer."
        show(self, status_code, "Signing in failed", advice, "link")
