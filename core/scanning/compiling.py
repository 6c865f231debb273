"""Running each stage of a scan on made-up spectra, which compiles its kernels or loads them.

numba keeps them on disk, so what one worker compiles the others need only load.
"""

from pathlib import Path

import numpy as np

from fiberscope.spectra import Spectra
from fiberscope.workspace import Workspace


def compile_assessment() -> None:
    from fiberscope.qa.embedding import byte_products
    from fiberscope.qa.embedding.selection import MIN_SPECTRA, embed_flux
    from fiberscope.qa.faults.binning import bin_arm

    [arm] = _made_up(MIN_SPECTRA).arms.values()
    if byte_products.AVAILABLE:
        byte_products.products(*[byte_products.encode([arm.flux])] * 2)
    embed_flux([arm.flux])
    bin_arm(arm)


def compile_quasars(folder: Path, model: str) -> None:
    from fiberscope.quasars.continua import describe_quasars

    describe_quasars(Workspace(folder), model, _made_up(2))


def _made_up(count: int) -> Spectra:
    flux = np.random.default_rng(0).normal(5, 1, (count, 4000))
    return Spectra.from_arrays(np.linspace(3600, 7600, 4000), flux, np.ones_like(flux), Z=2.5)
