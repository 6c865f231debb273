"""One server for many tests, which shows each a workspace and labels of its own.

As a script, it is the real server, but for where a new page looks: in the folder that the link
given points to at that moment. A page that is still open keeps what it had.
"""

import sys
from functools import lru_cache
from pathlib import Path

from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.server import serve
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace

if __name__ == "__main__":
    link, store_in, of_request = Path(sys.argv[1]), lru_cache(1)(LabelStore), Session.of_request

    def switched(*_):
        store = store_in(link.resolve())
        return of_request(store.workspace, store)

    Session.of_request = switched
    serve(Workspace(link.resolve()), port=0, open_browser=False)
