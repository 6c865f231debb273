"""Every column that fiberscope stores, with its type. docs/columns.md says what each means."""

import pandas as pd
import pyarrow as pa

from fiberscope.spectra import KEY


def _fields(kind: pa.DataType, names: str) -> list[pa.Field]:
    return [pa.field(name, kind) for name in names.split()]


TARGET_SCHEMA = pa.schema(
    _fields(pa.string(), "PRODUCTION BATCH SURVEY PROGRAM SPECTYPE SUBTYPE OBJTYPE")
    + _fields(pa.int64(), "TARGETID SLOT FILE ROW TILEID NIGHT EXPID FIBER PETAL")
    + _fields(pa.int64(), "ZWARN FIBERSTATUS TARGET_BITS")
    + _fields(pa.float64(), "RA DEC Z")
    + _fields(pa.float32(), "ZERR DELTACHI2 FIBER_X FIBER_Y FLUX_G FLUX_R FLUX_Z FLUX_W1 FLUX_W2")
)

_TROUGH = pa.struct(_fields(pa.float32(), "v_min v_max"))
_ABSORBER = pa.struct(
    _fields(pa.string(), "species")
    + _fields(pa.float64(), "z")
    + _fields(pa.float32(), "ew ew_error significance")
)

STORED_SCHEMA = pa.schema(
    list(TARGET_SCHEMA)
    + _fields(pa.int64(), "INDEX CHECKSUM FOF_SIZE")
    + _fields(pa.float32(), "UMAP_X UMAP_Y SCORE WAVE_MIN WAVE_MAX NOVELTY SNR")
    + _fields(pa.bool_(), "FOF_CANDIDATE CANDIDATE FIT_OK")
    + _fields(pa.string(), "KIND REASON MODEL")
    + _fields(pa.list_(pa.int32()), "SIMILAR")
    + _fields(pa.list_(pa.float32()), "LATENT FIT_STATE")
    + _fields(pa.float64(), "QSO_Z")
    + _fields(pa.float32(), "LATENT_OUTLIER BAL_PROBABILITY FIT_CHI2 QSO_SNR BI AI TRANSMISSION")
    + _fields(pa.list_(_TROUGH), "TROUGHS")
    + _fields(pa.list_(_ABSORBER), "ABSORBERS")
)

SPECTRA_COLUMNS = [
    *("PRODUCTION", "BATCH", "TARGETID", "TILEID", "NIGHT", "EXPID", "FIBER", "PETAL"),
    *("SURVEY", "PROGRAM", "RA", "DEC", "Z", "ZWARN", "SPECTYPE"),
    *("UMAP_X", "UMAP_Y", "FOF_SIZE", "FOF_CANDIDATE", "SCORE", "CANDIDATE", "KIND"),
    *("WAVE_MIN", "WAVE_MAX", "REASON", "NOVELTY", "SNR", "BAL_PROBABILITY", "FIT_OK", "SLOT"),
]

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def to_frame(table: pa.Table) -> pd.DataFrame:
    """As pandas, without the detour through floats that would round a column with nulls."""
    frame = table.to_pandas(types_mapper=_NULLABLE.get)
    for name in KEY[2:]:
        if name in frame and not table[name].null_count:
            frame[name] = frame[name].astype("int64")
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
