"""picca's delta files, in their image layout."""

from pathlib import Path

import numpy as np
import pandas as pd

from fiberscope.io import fits

_FIRST_BLINDED_NIGHT = 20240410


def last_night(path: Path, targetids: np.ndarray) -> int:
    """The last night on which a DESI file's targets were observed; 0 if it does not say."""
    nights = [0]
    with fits.opened(path) as hdus:
        for name in filter(hdus.__contains__, ("FIBERMAP", "EXP_FIBERMAP")):
            columns = fits.read_columns(hdus[name], ["TARGETID", "NIGHT", "LASTNIGHT"])
            wanted = np.isin(columns.pop("TARGETID", []), targetids)
            nights += [column[wanted].max() for column in columns.values() if wanted.any()]
    return int(max(nights))


def blinding(last_night: int) -> str:
    """The BLINDING under which picca hides the BAO peak of DESI data that are not yet released."""
    return "desi_dr3" if last_night >= _FIRST_BLINDED_NIGHT else "none"


def write_deltas(
    path: Path,
    wave: np.ndarray,
    quasars: pd.DataFrame,
    images: dict[str, np.ndarray],
    blinding: str,
) -> None:
    """Write one file of forests.

    Args:
        path: In a folder that holds nothing but such files.
        wave: (m,) observed Å, evenly spaced.
        quasars: TARGETID (distinct), RA and DEC (degrees), Z and MEANSNR, a row for each forest.
        images: DELTA, WEIGHT and CONT, each (N, m); NaN outside the forest.
        blinding: Under any but "none", picca wants DELTA named DELTA_BLIND.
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
        hdus.write(columns, extname="METADATA", header={"BLINDING": blinding})
        for name, image in images.items():
            blind = name == "DELTA" and blinding != "none"
            hdus.write(image.astype("f8"), extname="DELTA_BLIND" if blind else name)


def write_attributes(path: Path, wave: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
    """Write `delta_attributes`, with the mean transmission and the deltas' own variance."""
    order = {"FITORDER": 0}  # picca's gentlest projection; older versions look in the second HDU
    stack = {"LOGLAM": np.log10(wave), "STACK": mean, "VAR_LSS": variance}
    path.parent.mkdir(parents=True, exist_ok=True)
    with fits.created(path) as hdus:
        hdus.write(None)
        hdus.write(np.zeros(1, "i2"), extname="FIT_METADATA", header=order)
        hdus.write(stack, extname="STACK_DELTAS", header=order)
