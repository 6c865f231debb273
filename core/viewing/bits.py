"""Bit masks and fluxes, in words."""

import math
from collections.abc import Mapping

from fiberscope.instruments import Instrument


def bit_names(value: int, meanings: Mapping[int, str]) -> list[str]:
    """What each set bit of `value` means. An unknown bit is given by its number."""
    return [meanings.get(bit, f"bit {bit}") for bit in range(64) if int(value) >> bit & 1]


def target_classes(bits: int, instrument: Instrument) -> list[str]:
    """The classes for which an object was targeted, from its TARGET_BITS."""
    return [name for bit, name in instrument.target_classes.items() if int(bits) >> bit & 1]


def magnitude(nanomaggies: float) -> float:
    """The AB magnitude of a flux; NaN unless the flux is positive."""
    return 22.5 - 2.5 * math.log10(nanomaggies) if nanomaggies > 0 else math.nan
