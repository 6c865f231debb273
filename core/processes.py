"""What a process of our own does first. A program that imports fiberscope is left as it is."""

import atexit
import gc
import os


def collect_seldom() -> None:
    """Python's collector would walk the libraries again and again as they load, and on leaving.

    That is a fifth of a command's start and most of its end.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def use_small_pages() -> None:
    """For a server, before numpy and Arrow are imported. It touches a large map's memory once.

    A virtual machine that hands its free memory back can take five times as long over huge pages.
    """
    for name in ("NUMPY_MADVISE_HUGEPAGE", "MIMALLOC_ALLOW_THP"):
        os.environ.setdefault(name, "0")
