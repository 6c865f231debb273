"""What `forked` does once for all its servers. None of it starts a thread."""

import pyarrow.dataset  # noqa: F401
import pytest  # noqa: F401 (each fork imports the main script again)

import fiberscope.cli  # noqa: F401
from fiberscope.dashboard import app, server  # noqa: F401
from fiberscope.processes import collect_seldom

collect_seldom()
app.load_libraries()
