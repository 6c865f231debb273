"""One record for each column: all that storage, exports, screens and docs/columns.md know of it.

To store a new column, add its record here and have the scan give its values. Results that were
stored without it read as null.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.spectra import KEY


class Column(NamedTuple):
    """A column of a workspace's tables.

    Attributes:
        title: Its name on a screen.
        meaning: Its line in the reference, in Markdown.
        exports: The exports that have it, in the order of the records.
        hidden: Whether it tells what the scan thought, and so is kept from blind inspectors.
        pool: What a map's pixel shows of its points: their "mean"; the "highest", lest a rare bad
            one be lost; or, for a "class", the rarest. None if it cannot colour a map.
        choices: All the values that it can have, so that a filter refuses a misspelt one.
    """

    name: str
    type: pa.DataType
    title: str
    meaning: str
    unit: str = ""
    exports: tuple[str, ...] = ()
    hidden: bool = False
    pool: Literal["mean", "highest", "class"] | None = "mean"
    choices: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """For an axis."""
        return f"{self.title} ({self.unit})" if self.unit else self.title


def _list_of(**fields: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct(fields.items()))


_TEXT, _FLAG, _INT, _F4, _F8 = pa.string(), pa.bool_(), pa.int64(), pa.float32(), pa.float64()
_SPECTRA, _QUASARS, _BOTH = ("spectra",), ("quasars",), ("spectra", "quasars")


def _measured(name: str, title: str, meaning: str, unit: str) -> list[Column]:
    """A quasar's property, and its error."""
    error = Column(f"{name}_ERROR", _F4, f"{title}, error", "1σ", unit, _QUASARS)
    return [Column(name, _F4, title, meaning, unit, _QUASARS), error]


# fmt: off
FROM_FILES = [
    Column("PRODUCTION", _TEXT, "Production", "The header's SPECPROD, else empty",
           exports=_BOTH, pool="class"),
    Column("BATCH", _TEXT, "Batch",
           "What got one embedding: `1000-thru20220101`, `1000-20220101`, `1000-exp00012345`, "
           "`main-dark-9144`, `7102-56666` (an SDSS plate). A `spectra` file's batch starts with "
           "`spectra-`", exports=_BOTH, pool="class"),
    Column("TARGETID", _INT, "TARGETID",
           "For SDSS, PLATE·10⁹ + MJD·10⁴ + FIBER. A file with no IDs gets negative ones from its "
           "name and row", exports=_BOTH, pool=None),
    Column("TILEID", _INT, "Tile", "Null for healpix files and SDSS", exports=_BOTH),
    Column("NIGHT", _INT, "Night", "YYYYMMDD; a cumulative tile's last", exports=_BOTH),
    Column("EXPID", _INT, "Exposure", "Of a single exposure", exports=_SPECTRA),
    Column("FIBER", _INT, "Fiber", "As the instrument numbers it", exports=_BOTH),
    Column("PETAL", _INT, "Petal", "DESI's PETAL_LOC", exports=_SPECTRA, pool="class"),
    Column("SURVEY", _TEXT, "Survey",
           "From the header, else from the production's `tiles-*.csv` or `.fits`",
           exports=_SPECTRA, pool="class"),
    Column("PROGRAM", _TEXT, "Program", "Likewise", exports=_SPECTRA, pool="class"),
    Column("RA", _F8, "RA", "The target's right ascension", "°", _BOTH),
    Column("DEC", _F8, "Dec", "Its declination", "°", _BOTH),
    Column("Z", _F8, "Redshift", "The pipeline's, unless `--redshifts` overrules it",
           exports=_BOTH),
    Column("ZWARN", _INT, "ZWARN", "The pipeline's warning bits", exports=_SPECTRA, pool="class"),
    Column("SPECTYPE", _TEXT, "Class",
           "GALAXY, QSO or STAR: the pipeline's, unless `--redshifts` overrules it",
           exports=_SPECTRA, pool="class"),
    Column("SUBTYPE", _TEXT, "Subclass", "From the redshift file", pool="class"),
    Column("ZERR", _F4, "Redshift error", "From the redshift file"),
    Column("DELTACHI2", _F4, "Δχ²", "The gap to the second-best redshift fit"),
    Column("OBJTYPE", _TEXT, "Fiber's use", "From the FIBERMAP", pool="class"),
    Column("FIBERSTATUS", _INT, "Fiber status", "From the FIBERMAP", pool="class"),
    Column("FIBER_X", _F4, "x", "Place on the focal plane", "mm"),
    Column("FIBER_Y", _F4, "y", "Place on the focal plane", "mm"),
    Column("TARGET_BITS", _INT, "Target bits",
           "The target masks of all surveys, in DESI_TARGET's layout", pool="class"),
    *(Column(f"FLUX_{band.upper()}", _F4, f"{band} flux", "From imaging", "nanomaggies")
      for band in ("g", "r", "z", "W1", "W2")),
    Column("INSTRUMENT", _TEXT, "Instrument", "DESI or SDSS", pool="class"),
    Column("CUT", _FLAG, "Cut", "Fails the QA paper's cuts, and is kept as a quasar on a fiber "
           "that its survey calls good, or because it was listed. It has no score and is "
           "in no rate", pool="class"),
    Column("FILE", _INT, "File", "Which of the batch's files holds the spectrum", pool=None),
    Column("ROW", _INT, "Row", "Its row there", pool=None),
]
# Also from the files, but last in an export.
_LAST = [
    Column("SLOT", _INT, "Slot",
           "Tells apart a TARGETID that repeats within a batch: (EXPID + 1)·10⁸ + (FIBER + 1)·"
           "10⁴ + the count of earlier rows with the same three, a null counting as −1",
           exports=_BOTH, pool=None),
    Column("NAME", _TEXT, "Name", "The file's or object's, for a spectrum with no TARGETID",
           exports=_SPECTRA, pool=None),
    Column("NOISE_ESTIMATED", _FLAG, "Noise estimated",
           "The input had no errors, so they were estimated from the flux",
           exports=_SPECTRA, pool="class"),
]

FROM_SCAN = [
    Column("UMAP_X", _F4, "UMAP x", "Place in the batch's map; null if it is too small to embed",
           exports=_SPECTRA, hidden=True),
    Column("UMAP_Y", _F4, "UMAP y", "Likewise", exports=_SPECTRA, hidden=True),
    Column("FOF_SIZE", _INT, "Group size", "Of its friends-of-friends group",
           exports=_SPECTRA, hidden=True),
    Column("FOF_CANDIDATE", _FLAG, "FoF candidate",
           "Whether that is under 5: the QA paper's selection",
           exports=_SPECTRA, hidden=True, pool="class"),
    Column("SCORE", _F4, "Score", "The [fault score](methods/quality.md), higher being worse",
           exports=_SPECTRA, hidden=True, pool="highest"),
    Column("CANDIDATE", _FLAG, "Candidate", "Whether SCORE passes the threshold",
           exports=_SPECTRA, hidden=True, pool="class"),
    Column("KIND", _TEXT, "Fault kind", "The name of a candidate's fault",
           exports=_SPECTRA, hidden=True, pool="class"),
    Column("WAVE_MIN", _F4, "Fault from", "Its observed range", "Å", _SPECTRA, hidden=True),
    Column("WAVE_MAX", _F4, "Fault to", "Its observed range", "Å", _SPECTRA, hidden=True),
    Column("REASON", _TEXT, "Reason", "The fault, in a sentence",
           exports=_SPECTRA, hidden=True, pool=None),
    Column("NOVELTY", _F4, "Novelty", "How unusual the object is, faults aside",
           exports=_SPECTRA, hidden=True, pool="highest"),
    Column("SNR", _F4, "S/N", "Signal to noise of a pixel", exports=_SPECTRA),
    Column("FOF_GROUP", _INT, "Group", "Its friends-of-friends group; 0 is its batch's largest",
           exports=_SPECTRA, hidden=True, pool="class"),
    Column("DESCRIPTION", pa.binary(), "Description",
           "Rest-frame colours and lines, for finding similar objects", pool=None),
    Column("RESIDUAL", pa.binary(), "Residual", "What its model leaves, for finding similar faults",
           hidden=True, pool=None),
    Column("INDEX", _INT, "Index", "Position in the batch", pool=None),
    Column("SIMILAR", pa.list_(pa.int32()), "Most similar",
           "The INDEX of the ten most similar spectra", pool=None),
    Column("CHECKSUM", _INT, "Checksum", "A sum of the flux, checked at each read", pool=None),
]

FROM_QUASARS = [
    Column("QSO_Z", _F8, "Continuum's redshift", "That of the continuum's rest frame",
           exports=_QUASARS),
    Column("QSO_SNR", _F4, "Continuum S/N",
           "Median S/N of a pixel at rest 1600–1800 Å, or in the 200 Å nearest to that",
           exports=_QUASARS),
    Column("BAL_PROBABILITY", _F4, "BAL probability", "That it has broad absorption lines",
           exports=_BOTH, hidden=True, pool="highest"),
    Column("FIT_OK", _FLAG, "Fitted", "False if the model does not describe the spectrum",
           exports=_BOTH, hidden=True, pool="class"),
    Column("FIT_CHI2", _F4, "Fit χ²", "Reduced χ² redward of Lyα",
           exports=_QUASARS, hidden=True, pool="highest"),
    Column("BI", _F4, "BI", "[Balnicity index](methods/absorption.md) of C IV; null where it "
           "cannot be measured", "km/s", _QUASARS, hidden=True, pool="highest"),
    Column("AI", _F4, "AI", "Absorption index of C IV, likewise", "km/s", _QUASARS,
           hidden=True, pool="highest"),
    Column("LATENT_OUTLIER", _F4, "Outlier score",
           "Distance of its latents from those of the training quasars",
           exports=_QUASARS, hidden=True, pool="highest"),
    Column("TRANSMISSION", _F4, "Transmission", "Mean flux over continuum at rest 1040–1205 Å",
           exports=_QUASARS),
    Column("BAL_TYPE", _TEXT, "BAL type",
           "HiBAL, LoBAL or FeLoBAL; null unless BAL_PROBABILITY is above one half",
           exports=_QUASARS, hidden=True, pool="class", choices=("HiBAL", "LoBAL", "FeLoBAL")),
    Column("BAL_LINE", _TEXT, "BAL line",
           "Where the troughs were measured: CIV or, if that is out of range, MgII",
           exports=_QUASARS, hidden=True, pool="class"),
    Column("BAL_SPEED", _F4, "BAL speed", "The troughs' absorption-weighted mean speed",
           "km/s", _QUASARS, hidden=True),
    Column("BAL_WIDTH", _F4, "BAL width", "Their equivalent width", "km/s", _QUASARS, hidden=True),
    *_measured("CIV_EW", "C IV equivalent width", "At rest, on the unabsorbed continuum", "Å"),
    *_measured("CIV_FWHM", "C IV FWHM", "Full width at half maximum", "km/s"),
    *_measured("CIV_BLUESHIFT", "C IV blueshift",
               "Of the wavelength that halves the line's flux, from 1549.48 Å", "km/s"),
    *_measured("HEII_EW", "He II equivalent width", "Over rest 1620–1650 Å", "Å"),
    *_measured("MGII_EW", "Mg II equivalent width", "At rest, on the unabsorbed continuum", "Å"),
    *_measured("MGII_FWHM", "Mg II FWHM", "Full width at half maximum", "km/s"),
    *_measured("SLOPE", "Slope", "α in f_λ ∝ λ^α, between the lines", ""),
    *_measured("LOG_L1450", "log λL at 1450 Å",
               "log₁₀ of λL_λ, not corrected for Galactic extinction", "erg/s"),
    *_measured("LOG_L3000", "log λL at 3000 Å", "Likewise", "erg/s"),
    Column("Z_SUGGESTED", _F8, "Suggested redshift",
           "One at which the model fits, where the catalogue's does not",
           exports=_QUASARS, hidden=True),
    Column("OUTFLOWS", _list_of(line=_TEXT, v_min=_F4, v_max=_F4), "Outflows",
           "The fitted BAL troughs: each one's `line` (CIV or MgII), `v_min` and `v_max`",
           "km/s", hidden=True, pool=None),
    Column("DLAS", _list_of(z=_F8, z_error=_F4, nhi=_F4, nhi_error=_F4, probability=_F4),
           "Damped systems", "As in `export dlas`", pool=None),
    Column("TROUGHS", _list_of(v_min=_F4, v_max=_F4), "Troughs", "AI's: each `v_min` and `v_max`",
           "km/s", hidden=True, pool=None),
    Column("ABSORBERS", _list_of(species=_TEXT, z=_F8, ew=_F4, ew_error=_F4, significance=_F4),
           "Absorbers", "The doublets, as in `export absorbers`", pool=None),
    Column("MODEL", _TEXT, "Model", "The SpenderQ model used; null for all but quasars",
           exports=_QUASARS, pool=None),
    Column("LATENT", pa.list_(_F4), "Latents", "As in `export continua`", pool=None),
    Column("FIT_STATE", pa.list_(_F4), "Fit state", "What decodes the continuum", pool=None),
    Column("BAL_STATE", pa.list_(_F4), "BAL state", "What decodes a BAL's absorption model",
           hidden=True, pool=None),
]

# These are not stored with a batch, as they depend on all the workspace's quasars.
FROM_LATENT_MAP = [
    Column("LATENT_X", _F4, "Latent x", "Place in the latent map", exports=_QUASARS, hidden=True),
    Column("LATENT_Y", _F4, "Latent y", "Place in the latent map", exports=_QUASARS, hidden=True),
    Column("CLUSTER", _INT, "Cluster", "Its cluster there; −1 for none",
           exports=_QUASARS, hidden=True, pool="class"),
]
# fmt: on

_STORED = [*FROM_FILES, *FROM_SCAN, *FROM_QUASARS, *_LAST]
COLUMNS = {column.name: column for column in [*_STORED, *FROM_LATENT_MAP]}
TARGET_SCHEMA = pa.schema(column[:2] for column in [*FROM_FILES, *_LAST])
STORED_SCHEMA = pa.schema(column[:2] for column in _STORED)

HIDDEN_COLUMNS = [column.name for column in COLUMNS.values() if column.hidden]
SPECTRA_COLUMNS = [column.name for column in _STORED if "spectra" in column.exports]
QUASAR_COLUMNS = [*KEY, *(c.name for c in _STORED if "quasars" in c.exports and c.name not in KEY)]
KEY_TYPES = {name: "str" if COLUMNS[name].type == _TEXT else "int64" for name in KEY}

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def to_frame(table: pa.Table) -> pd.DataFrame:
    """As pandas, without the detour through floats that would round a column with nulls."""
    names = table.column_names
    plain = [name for name in names if name in KEY[2:] and not table[name].null_count]
    frame = table.drop_columns(plain).to_pandas(types_mapper=_NULLABLE.get)
    for name in plain:
        values = np.require(table[name].to_numpy(), "i8", "W")
        frame.insert(names.index(name), name, pd.Series(values, frame.index, copy=False))
    return frame


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Exactly the schema's columns, null where the table lacks one."""
    present = set(table.column_names)
    columns = [
        table[field.name].cast(field.type, safe=False)
        if field.name in present and table[field.name].null_count < len(table)
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def withhold(rows: pd.DataFrame, targetids: Collection[int]) -> pd.DataFrame:
    """`rows`, with `HIDDEN_COLUMNS` null in every observation of those targets, a list's too."""
    if not targetids:
        return rows
    hidden = rows["TARGETID"].isin(targetids)
    columns = rows[[name for name in rows if name.removeprefix("LIST_") in HIDDEN_COLUMNS]]
    columns = columns.astype(
        {
            n: _NULLABLE.get(COLUMNS[n].type, kind)
            for n, kind in columns.dtypes.items()
            if n in COLUMNS
        }
    )
    return rows.assign(**{name: column.mask(hidden) for name, column in columns.items()})
