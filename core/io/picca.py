"""picca's delta files, in their image layout."""

from pathlib import Path

import numpy as np
import pandas as pd

from fiberscope.io import fits


def write_deltas(
    path: Path, wave: np.ndarray, quasars: pd.DataFrame, images: dict[str, np.ndarray]
) -> None:
    """Write one file of forests.

    Args:
        path: In a folder that holds nothing but such files.
        wave: (m,) observed Å, evenly spaced.
        quasars: TARGETID (distinct), RA and DEC (degrees), Z and MEANSNR, a row for each forest.
        images: DELTA, WEIGHT and CONT, each (N, m); NaN outside the forest.
    """
    metadata = {
        "LOS_ID": quasars["TARGETID"],
        "RA": np.radians(quasars["RA"]),
        "DEC": np.radians(quasars["DEC"]),
    } | {name: quasars[name] for name in ("Z", "MEANSNR", "TARGETID")}
    grid = {"WAVE_SOLUTION": "lin", "DELTA_LAMBDA": round(float(wave[1] - wave[0]), 6)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with fits.created(path) as hdus:
        hdus.write(None)
        hdus.write(wave, extname="LAMBDA", header=grid)
        columns = {name: np.array(column) for name, column in metadata.items()}
        hdus.write(columns, extname="METADATA", header={"BLINDING": "none"})
        for name, image in images.items():
            hdus.write(image.astype("f8"), extname=name)


def write_attributes(path: Path, wave: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
    """Write `delta_attributes`, with the mean transmission and the deltas' own variance."""
    order = {"FITORDER": 0}  # picca's gentlest projection; older versions look in the second HDU
    stack = {"LOGLAM": np.log10(wave), "STACK": mean, "VAR_LSS": variance}
    path.parent.mkdir(parents=True, exist_ok=True)
    with fits.created(path) as hdus:
        hdus.write(None)
        hdus.write(np.zeros(1, "i2"), extname="FIT_METADATA", header=order)
        hdus.write(stack, extname="STACK_DELTAS", header=order)
