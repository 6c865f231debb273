"""The one check that every request passes: pages, websockets and static files alike."""

import asyncio
import logging
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

from bokeh.server.auth_provider import AuthProvider
from tornado.httputil import HTTPHeaders, HTTPMessageDelegate, HTTPServerRequest
from tornado.iostream import IOStream
from tornado.web import Application, OutputTransform, RedirectHandler, RequestHandler

from fiberscope.dashboard.auth.origins import from_other_origin
from fiberscope.dashboard.auth.pages import Refusal
from fiberscope.dashboard.runtime.session import VISITOR
from fiberscope.labels.database import StoreError

Route = tuple[type[RequestHandler], dict[str, Any]]

log = logging.getLogger(__name__)


class Authenticator(ABC):
    """A way of proving who one is.

    Attributes:
        framers: The other origins that may put our pages in a frame; None if there never are any.
    """

    cookie = "fiberscope"
    framers: set[str] | None = None

    @abstractmethod
    def visitor(self, request: HTTPServerRequest) -> str | None:
        """The visitor's name, "" for one who may enter without a name, or None for a stranger."""

    @abstractmethod
    def route(self, request: HTTPServerRequest, visitor: str | None) -> Route | None:
        """The authenticator's own answer, if any. A stranger always gets one."""

    def secret_of(self, request: HTTPServerRequest) -> str:
        cookie = request.cookies.get(self.cookie)
        return cookie.value if cookie else ""


class Gate:
    """Takes over an application's routing, so that no handler can be reached unchecked.

    Args:
        application: What to guard.
        authenticator: How visitors prove who they are.
        public_host: The host and port in the browser's address, if a proxy hides them.
        prefix: The path in that address, as /fiberscope, if the proxy passes it on.
    """

    def __init__(
        self,
        application: Application,
        authenticator: Authenticator,
        public_host: str = "",
        prefix: str = "",
    ) -> None:
        self._application = application
        self._authenticator = authenticator
        self._public_host = public_host
        self._prefix = prefix
        self._sockets: dict[IOStream, HTTPServerRequest] = {}
        self._find_inside = application.find_handler
        application.find_handler = self._find_handler  # type: ignore[method-assign, assignment]
        application.add_transform(partial(_ProtectiveHeaders, authenticator))  # type: ignore[arg-type]

    async def drop_departed(self) -> None:
        """Close the open pages of those who have signed out or lost their account."""
        self._sockets = {s: request for s, request in self._sockets.items() if not s.closed()}
        try:
            for stream, request in list(self._sockets.items()):
                if await asyncio.to_thread(self._authenticator.visitor, request) is None:
                    stream.close()
        except StoreError:
            return  # each open page reports this itself

    def _find_handler(self, request: HTTPServerRequest, **options: Any) -> HTTPMessageDelegate:
        if route := self._route(request):
            return self._application.get_handler_delegate(request, *route)
        if request.path.endswith("/ws"):
            self._sockets[request.connection.stream] = request  # type: ignore[union-attr]
        return self._find_inside(request, **options)

    def _route(self, request: HTTPServerRequest) -> Route | None:
        if self._prefix and request.path == self._prefix:
            return RedirectHandler, {"url": f"{self._prefix}/", "permanent": False}
        if self._prefix and request.path.startswith(f"{self._prefix}/"):
            request.path = request.path.removeprefix(self._prefix)
        # Where frames are allowed at all, the browser holds them to `framers`.
        framed = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "iframe"
        excused = framed and self._authenticator.framers is not None
        foreign = not excused and from_other_origin(request, self._public_host)
        if foreign or request.path.endswith("autoload.js"):  # how another site would embed a page
            log.warning(
                "Refused a request from a page of %r. If that is this dashboard behind a proxy, "
                "have the proxy pass on the Host header, or give serve its address with --url.",
                request.headers.get("Origin", "another origin"),
            )
            return _refusal(403, "Refused", "Other sites may not use this dashboard.")
        try:
            visitor = self._authenticator.visitor(request)
            setattr(request, VISITOR, visitor)
            return self._authenticator.route(request, visitor)
        except StoreError as error:
            log.warning("%s", error)
            return _refusal(503, "The database is not answering", "Reload in a moment.")


def _refusal(status: int, title: str, advice: str) -> Route:
    return Refusal, {"status": status, "title": title, "advice": advice}


class GateAuth(AuthProvider):
    """Tells Panel whom the gate let in, so that it keeps each session to its owner."""

    @property
    def get_user(self) -> Any:
        return lambda handler: getattr(handler.request, VISITOR) or "token"

    @property
    def login_url(self) -> str:
        return "/"


class _ProtectiveHeaders(OutputTransform):
    def __init__(self, authenticator: Authenticator, request: HTTPServerRequest) -> None:
        self._authenticator = authenticator

    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        framers = ["'self'", *sorted(self._authenticator.framers or ())]
        headers["Content-Security-Policy"] = f"frame-ancestors {' '.join(framers)}"
        headers["Referrer-Policy"] = "same-origin"
        headers["X-Content-Type-Options"] = "nosniff"
        return status_code, headers, chunk
