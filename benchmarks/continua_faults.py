"""How often a fault, or a wrong redshift, makes a BAL or hides one."""

import numpy as np
import pandas as pd

from fiberscope.assets import BUNDLED_MODEL
from fiberscope.simulate.faults import FAULTS, Victim
from fiberscope.simulate.instrument import ARMS, WAVE, observe
from fiberscope.simulate.quasars import quasar_flux
from fiberscope.spectra import Spectra
from fiberscope.spenderq.inference import reconstruct
from fiberscope.spenderq.model import load_model


def with_faults(flux, z, faults, rng):
    """Observe noiseless quasars, and give each one of the `faults`, if there are any."""
    arms = observe(flux, rng)
    for row in range(len(z) if faults else 0):
        seen = {name: arm.flux[row] for name, arm in arms.items()}
        sigma = {name: arm.ivar[row] ** -0.5 for name, arm in arms.items()}
        true = {name: flux[row, pixels] for name, pixels in ARMS.items()}
        faults[row % len(faults)](Victim(seen, sigma, true, rng))
    return Spectra(arms, pd.DataFrame({"Z": z}))


def false_bals(count: int) -> dict:
    """The shares with a BAL_PROBABILITY above 0.5 and above 0.99."""
    model, rng, figures = load_model(BUNDLED_MODEL), np.random.default_rng(4711), {}
    z = rng.uniform(0.7, 3.6, count)
    for name, share in (("no BAL", 0), ("BAL", 1)):
        flux = quasar_flux(WAVE, z, rng, bal_fraction=share)[0] * rng.lognormal(
            0.8, 0.8, (count, 1)
        )
        cases = {"sound": (z, []), "with a fault": (z, list(FAULTS.values()))}
        cases |= {} if share else {"at a wrong redshift": (rng.permutation(z), [])}
        for case, (given, faults) in cases.items():
            found = reconstruct(model, with_faults(flux, given, faults, rng))["BAL_PROBABILITY"]
            figures[f"{name}, {case}"] = [round((found > p).mean(), 3) for p in (0.5, 0.99)]
    return figures
