"""What a process of our own does first. A program that imports fiberscope is left as it is."""

import atexit
import gc


def collect_seldom() -> None:
    """Python's collector would walk the libraries again and again as they load, and on leaving.

    That is a fifth of a command's start and most of its end.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
