"""A visitor without a browser: fetches a page, then speaks to it over its websocket."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

from tests.serving import PATIENCE


def visitor(**options):
    """An HTTP client that keeps cookies and follows redirects, as a browser does."""
    options = {"follow_redirects": True, "headers": {"Accept": "text/html"}} | options
    return httpx.Client(timeout=PATIENCE, trust_env=False, verify=False, **options)


def run(coroutine):
    """On a thread of its own, as Playwright keeps an event loop running on the main one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


async def connect(page, cookies, **headers):
    """The websocket of a fetched page, or None if the server refuses it."""
    session = re.search(r'"token":"([^"]+)"', page.text)[1]
    url = str(page.url.copy_with(scheme="ws", query=None)).rstrip("/") + "/ws"
    headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in dict(cookies).items())
    request = HTTPRequest(url, headers=headers, request_timeout=PATIENCE)
    try:
        socket = await websocket_connect(request, subprotocols=["bokeh", session])
    except HTTPClientError:
        return None
    return socket if "ACK" in (await socket.read_message() or "") else None


def socket_opens(page, cookies, **headers):
    """Whether the server lets the page's session begin."""

    async def attempt():
        if socket := await connect(page, cookies, **headers):
            socket.close()
        return socket is not None

    return run(attempt())


class Channel:
    """What `bridge.js` does: sends a page's actions, and waits for their answers."""

    def __init__(self, socket, page):
        self._socket, self._numbers = socket, count(1)
        self._bridge = re.search(r'data-name="bridge">.*?data-root-id="([^"]+)"', page.text, re.S)[
            1
        ]

    async def ask(self, action, values, shown=None):
        """The updates up to an action's answer, as JSON text; None if the connection ends first."""
        number, received = next(self._numbers), ""
        data = {"action": action, "values": values, "shown": shown, "number": number}
        sent = {"model": {"id": self._bridge}, "attr": "tags", "new": [json.dumps(data)]}
        patch = {"events": [{"kind": "ModelChanged", **sent}]}
        for part in ({"msgid": str(number), "msgtype": "PATCH-DOC"}, {}, patch):
            await self._socket.write_message(json.dumps(part))
        while (reply := await asyncio.wait_for(self._socket.read_message(), PATIENCE)) is not None:
            received += reply if isinstance(reply, str) else ""
            if re.search(rf'\["answers", ?{number}\]', received):
                return received
        return None
