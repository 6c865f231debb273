"""What is taken out of a forest before it becomes deltas."""

import numpy as np
import pandas as pd

from fiberscope.io.masks import Masks
from fiberscope.spectra import Arm
from fiberscope.spenderq.absorption.damped_systems import damped_transmission
from fiberscope.spenderq.absorption.trough_masks import (
    carbon_troughs,
    in_ranges,
    in_troughs,
    listed,
)

COLUMNS = ["QSO_Z", "BAL_PROBABILITY", "BAL_TYPE", "TROUGHS", "OUTFLOWS", "DLAS"]
SKY_LINES = [(4357.0, 4362.5), (5459.5, 5465.0), (5570.5, 5586.5)]  # observed Å: Hg, Hg and [O I]
_WING = 0.8  # of a damped system's transmission: below this a pixel is masked, above it corrected
_SAME_SYSTEM = 0.005  # of 1 + z: 1,500 km/s


def mask_forests(
    arm: Arm, continuum: np.ndarray, rows: pd.DataFrame, masks: Masks, own: bool
) -> None:
    """Zero the weight of what is masked, and put damping wings into the continuum; both in place.

    Args:
        arm: N spectra.
        continuum: (N, n) on its pixels.
        rows: Their TARGETID and `COLUMNS`.
        masks: The user's.
        own: Whether to mask sky lines, and the damped systems and BAL troughs that the scan found.
    """
    arm.ivar[:, in_ranges(arm.wave, np.array(masks.ranges["OBS"] + own * SKY_LINES))] = 0
    for number, row in enumerate(rows.to_dict("records")):
        z, theirs = row["QSO_Z"], masks.damped.get(row["TARGETID"], [])
        # A system that both know of has its wings corrected once, by the user's column.
        ours = [
            system
            for system in own * listed(row["DLAS"])
            if system["probability"] > 0.5
            and all(abs(system["z"] - other["z"]) > _SAME_SYSTEM * (1 + z) for other in theirs)
        ]
        masked = in_ranges(arm.wave, (1 + z) * np.array(masks.ranges["RF"]))
        if systems := ours + theirs:
            through = np.prod([damped_transmission(arm.wave, s["z"], s["nhi"]) for s in systems], 0)
            continuum[number] *= through.clip(_WING)
            masked |= through < _WING
        is_bal = bool(own and row["BAL_PROBABILITY"] > 0.5)
        if troughs := is_bal * carbon_troughs(row) + masks.troughs.get(row["TARGETID"], []):
            masked |= in_troughs(arm.wave, z, troughs, row["BAL_TYPE"])
        arm.ivar[number, masked] = 0
