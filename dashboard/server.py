"""Serving the dashboard, to those who may see it."""

import asyncio
import errno
import hashlib
import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any
from urllib.parse import quote, urlsplit

import panel as pn
from bokeh.server.server import Server
from bokeh.settings import settings
from tornado.ioloop import IOLoop, PeriodicCallback
from tornado.websocket import WebSocketClosedError

from fiberscope.dashboard.app import Pages
from fiberscope.dashboard.auth.browser import opened_in_browser
from fiberscope.dashboard.auth.gate import Authenticator, Gate, GateAuth
from fiberscope.dashboard.auth.oauth import OAuthAuthenticator, read_allowed
from fiberscope.dashboard.auth.passwords import PasswordAuthenticator
from fiberscope.dashboard.auth.tokens import TokenAuthenticator
from fiberscope.dashboard.runtime.session import INSPECTOR_COOKIE, THEME_COOKIE
from fiberscope.errors import InputError
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace

DEFAULT_PORTS = range(5006, 5056)
MAX_MESSAGE_BYTES = 32 * 2**20  # room for the largest upload, in base64
MAX_FORM_BYTES = 2**16


def serve(
    workspace: Workspace,
    *,
    port: int | None = None,
    address: str | None = None,
    open_browser: bool = True,
    url: str | None = None,
    allow: str | None = None,
    hosted: bool = False,
    announce: Callable[[str], None] = print,
    page: str = "",
    on_ready: Callable[[], object] = lambda: None,
    authenticator: Authenticator | None = None,
) -> None:
    """Serve the dashboard until interrupted: from a script, as a notebook has its own event loop.

    Visitors sign in through OAuth if `allow` is given, else with a password if there are
    accounts, else they need the token in the announced URL.

    Args:
        workspace: What to show.
        port: By default the first free one from 5006.
        address: To listen on. By default loopback, or every interface if `hosted`.
        open_browser: Open the page, if this machine has a desktop.
        url: The address in the browser, where a proxy hides it or passes on a prefix.
        allow: Who may sign in through OAuth: names separated by commas, or @FILE.
        hosted: On a host that wipes its disk: require DATABASE_URL, and accounts or OAuth.
        announce: Takes each line to show the user, the URL among them.
        page: Where the URL leads, relative to the dashboard: "survey", or "?tile=1000".
        on_ready: Called on another thread once the first page is drawn, or none has been asked
            for within two seconds: the time to begin other work.
        authenticator: A way of letting visitors in, in place of those above.
    """
    if hosted and not os.environ.get("DATABASE_URL"):
        raise InputError(
            "Labels would be lost when this host wipes its disk: set DATABASE_URL to a "
            "PostgreSQL database, or to sqlite:////PATH on a volume that lasts"
        )
    url = url and url.rstrip("/") + "/"
    public = urlsplit(url or "")
    if url and (public.scheme not in ("http", "https") or not public.netloc):
        raise InputError(f"--url {url} must be a whole address, as https://example.org/fiberscope/")
    address = address or ("0.0.0.0" if hosted else "127.0.0.1")
    store = LabelStore(workspace)
    guard = authenticator or _choose_authenticator(store, allow, url, hosted)

    # It warns each time that someone closes a tab while the page is being updated.
    logging.getLogger("bokeh.server.views.ws").setLevel(logging.ERROR)
    logging.getLogger("tornado.application").addFilter(_is_not_of_stopping)
    # Each frame of a reply waits this long for a busy thread to yield; the default is 5 ms.
    sys.setswitchinterval(0.0005)
    settings.perform_document_validation = False  # a fifth of the time to build a page

    async def run() -> None:
        pages = Pages(store)
        server = _listen(pages, address, port)
        # Browsers share cookies between the ports of a host, so each server needs its own name.
        own = "" if hosted else f"{socket.gethostname()} {server.port}"
        guard.cookie = f"fiberscope_{hashlib.sha256(own.encode()).hexdigest()[:8]}"
        gate = Gate(server._tornado, guard, public.netloc, public.path.rstrip("/"))
        # Bokeh wants a fixed list of origins; the gate compares with the host that was asked for.
        server._tornado.websocket_origins.add("*")
        PeriodicCallback(gate.drop_departed, 5000).start()
        server.start()

        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        loop.set_exception_handler(_log_unless_page_left)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        query = page
        if isinstance(guard, TokenAuthenticator):
            query += f"{'&' if '?' in page else '?'}token={quote(guard.token, safe='')}"
        link = (url or _own_url(address, server.port)) + query
        announce(f"fiberscope is at {link}")
        if hub := os.environ.get("JUPYTERHUB_SERVICE_PREFIX"):
            announce(f"On JupyterHub, after the hub's address: {hub}proxy/{server.port}/{query}")
        announce("Press Ctrl-C to stop. Labels are saved as they are made.")
        threading.Thread(target=pages.warm_up, args=[on_ready], daemon=True).start()
        with opened_in_browser(link, workspace.path) if open_browser else nullcontext():
            await stop.wait()

    asyncio.run(run())


def _log_unless_page_left(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """An update that was on its way to a page that has just been left is no error."""
    if not isinstance(context.get("exception"), WebSocketClosedError):
        loop.default_exception_handler(context)


def _is_not_of_stopping(record: logging.LogRecord) -> bool:
    """Nor is an answer that Ctrl-C cuts short."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def _choose_authenticator(
    store: LabelStore, allow: str | None, url: str | None, hosted: bool
) -> Authenticator:
    accounts = Accounts(store.database)
    if allow or pn.config.oauth_provider:
        return OAuthAuthenticator(accounts, read_allowed(allow or ""), url)
    if hosted or accounts.names():
        return PasswordAuthenticator(accounts)
    return TokenAuthenticator(store)


def _listen(pages: Pages, address: str, port: int | None) -> Server:
    for candidate in DEFAULT_PORTS if port is None else [port]:
        try:
            return pn.io.server.get_server(
                pages.routes,
                port=candidate,
                address=address,
                loop=IOLoop.current(),
                location=False,
                auth_provider=GateAuth(),
                sign_sessions=True,
                secret_key=secrets.token_bytes(32),
                cookie_secret=secrets.token_hex(32),
                # A page embeds its session's cookies and headers, where scripts can read them.
                include_cookies=[THEME_COOKIE, INSPECTOR_COOKIE],
                include_headers=[],
                use_xheaders=True,
                # A slow link may take a while to fetch the scripts before the page connects.
                unused_session_lifetime_milliseconds=60_000,
                keep_alive_milliseconds=25_000,  # under the idle limits of common proxies
                websocket_max_message_size=MAX_MESSAGE_BYTES,
                http_server_kwargs={"max_body_size": MAX_FORM_BYTES},
                log_function=lambda handler: None,  # the default would log tokens in URLs
            )
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise InputError(f"Cannot listen on {address}: {error.strerror}") from error
    raise InputError(f"Port {port or DEFAULT_PORTS[0]} is in use: choose another with --port")


def _own_url(address: str, port: int | None) -> str:
    host = socket.gethostname() if address in ("0.0.0.0", "::") else address
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
