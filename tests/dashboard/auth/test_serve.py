"""`serve` as a call: where its link leads, whom it lets in, and when other work may begin."""

import os
import signal
from functools import partial

from fiberscope.dashboard.auth.gate import Authenticator
from fiberscope.dashboard.auth.pages import Refusal
from fiberscope.dashboard.server import serve
from fiberscope.workspace import Workspace
from tests.dashboard.client import visitor
from tests.forked import forks
from tests.serving import PATIENCE


class Polite(Authenticator):
    def visitor(self, request):
        return "ana" if "X-Please" in request.headers else None

    def route(self, request, visitor):
        return None if visitor else (Refusal, {"status": 418, "title": "No", "advice": "Ask."})


def run(folder, pipe):
    own = {"page": "campaigns?new=1", "authenticator": Polite(), "announce": pipe.send}
    serve(Workspace(folder), port=0, open_browser=False, on_ready=partial(pipe.send, None), **own)


def test_a_page_an_authenticator_and_a_call_of_ones_own(workspace):
    ours, theirs = forks().Pipe()
    (server := forks().Process(target=run, args=(workspace.path, theirs), daemon=True)).start()
    theirs.close()
    link = next(iter(ours.recv, None)).split()[-1]
    assert link.endswith("/campaigns?new=1")
    list(iter(ours.recv, None))  # until `on_ready`, which does not wait for a visitor
    assert visitor().get(link).status_code == 418
    assert ">ana<" in visitor().get(link, headers={"X-Please": "yes"}).text
    os.kill(server.pid, signal.SIGTERM)
    server.join(PATIENCE)
    assert server.exitcode == 0
