"""What `forked` does once for all its servers. None of it starts a thread."""

import gc

import pyarrow.dataset  # noqa: F401
import pytest  # noqa: F401 (each fork imports the main script again)

import fiberscope.cli  # noqa: F401
from fiberscope.dashboard import app, server  # noqa: F401
from fiberscope.processes import collect_seldom

collect_seldom()
app.load_libraries()
gc.freeze()  # or a fork's first collection copies all of this memory
