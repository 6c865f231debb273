"""Running each stage of a scan on made-up spectra, which compiles its kernels or loads them.

numba keeps them on disk, so what one worker compiles the others need only load.
"""

import numpy as np

from fiberscope.spectra import Arm


def compile_assessment() -> None:
    from fiberscope.qa.embedding import byte_products
    from fiberscope.qa.embedding.selection import MIN_SPECTRA, embed_flux
    from fiberscope.qa.faults.binning import bin_arm

    arm = Arm.blank(np.linspace(4000, 4200, 256), MIN_SPECTRA)
    arm.flux[:], arm.ivar[:] = np.random.default_rng(0).normal(size=arm.flux.shape), 1
    if byte_products.AVAILABLE:
        byte_products.products(*[byte_products.encode([arm.flux])] * 2)
    embed_flux([arm.flux])
    bin_arm(arm)


def compile_quasars() -> None:
    from fiberscope.quasars.continua import rehearse

    rehearse()
