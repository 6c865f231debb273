"""Running numerical code on one thread."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _pools(modules: int) -> ThreadpoolController:
    """Finding the pools takes longer than a small batch, and only an import can add one."""
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Most operations are small: on a busy machine, threads would mostly wait for each other.

    Sums in another order would also make a result depend on the machine's size.
    """
    with ExitStack() as stack:
        if "torch" in sys.modules:  # only training and the paper's network import it
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(_pools(len(sys.modules)).limit(limits=1))
        yield
