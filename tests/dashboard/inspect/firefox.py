"""Firefox over WebDriver BiDi, with the few calls of Playwright's page that `Screen` needs.

Firefox speaks the protocol itself, so there is no driver to download.
"""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

from websockets.sync.client import connect

from tests.serving import PATIENCE, wait_until

# With no DNS it can reach nothing but the test's server, which is at a bare address.
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
_KEYS = {"Tab": "\ue004", "Enter": "\ue006", "Shift": "\ue008", "Escape": "\ue00c", "Space": " "}


@contextmanager
def firefox(program, profile):
    """A running Firefox, with its settings in the empty folder `profile`."""
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with (profile / "log").open("w") as log:
        process = subprocess.Popen([*command, "about:blank"], stdout=log, stderr=log)
    try:
        announced = r"listening on (ws://\S+)"
        found = wait_until(lambda: re.search(announced, (profile / "log").read_text()), "Firefox")
        with connect(f"{found[1]}/session", proxy=None, ping_interval=None) as socket:
            yield Browser(socket)
    finally:
        process.terminate()
        process.wait(PATIENCE)


class Browser:
    def __init__(self, socket):
        self._socket, self._numbers, self.errors = socket, count(1), []
        self.ask("session.new", capabilities={})
        self.ask("session.subscribe", events=["log.entryAdded"])

    def ask(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(PATIENCE))).get("id") != number:
            if reply["params"].get("type") == "javascript" and reply["params"]["level"] == "error":
                self.errors.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    @contextmanager
    def page(self):
        """A page with cookies of its own. The test fails if it throws."""
        user = self.ask("browser.createUserContext")
        yield Page(self, user, self.ask("browsingContext.create", type="window", **user)["context"])
        self.ask("browser.removeUserContext", **user)
        errors, self.errors = self.errors, []
        assert not errors


class Page:
    def __init__(self, browser, user, context):
        self._browser, self._user, self._id = browser, user, context
        self.keyboard = SimpleNamespace(press=self._press, type=self._type)
        self.mouse = SimpleNamespace(click=self._click)
        self.context = SimpleNamespace(add_cookies=self._add_cookies)
        self._ask("browsingContext.setViewport", viewport={"width": 1440, "height": 900})

    def goto(self, url):
        self._ask("browsingContext.navigate", url=url, wait="complete")

    def evaluate(self, script, argument=None):
        """The value of an expression or, if that is a function, of its call."""
        call = f"""async () => {{
            const value = ({script});
            const result = typeof value === "function" ? value({json.dumps(argument)}) : value;
            return JSON.stringify((await result) ?? null);
        }}"""
        options = {"functionDeclaration": call, "awaitPromise": True}
        reply = self._browser.ask("script.callFunction", target={"context": self._id}, **options)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def wait_for_function(self, script, polling):
        wait_until(lambda: self.evaluate(script), script)

    def wait_for_timeout(self, milliseconds):
        time.sleep(milliseconds / 1000)

    def _ask(self, method, **params):
        return self._browser.ask(method, context=self._id, **params)

    def _add_cookies(self, cookies):
        for cookie in cookies:
            cookie = cookie | {"value": {"type": "string", "value": cookie["value"]}}
            partition = {"type": "storageKey", **self._user}
            self._browser.ask("storage.setCookie", cookie=cookie, partition=partition)

    def _perform(self, kind, actions):
        self._ask("input.performActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    def _press(self, chord):
        keys = [_KEYS.get(key, key) for key in re.split(r"(?<=\w)\+", chord)]
        down = [{"type": "keyDown", "value": key} for key in keys]
        self._perform("key", down + [{"type": "keyUp", "value": key} for key in reversed(keys)])

    def _type(self, text, delay=0):
        for letter in text:
            self._press(letter)
            self.wait_for_timeout(delay)

    def _click(self, x, y):
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [{"type": "pointerMove", "x": round(x), "y": round(y)}, *presses])
