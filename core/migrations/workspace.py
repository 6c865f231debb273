"""The workspace's format. A step takes the record in one result file's metadata.

A new column needs no step: files without it read as null. Where old rows hold something else than
they would today, `UPGRADED_COLUMNS` has the SQL that every query reads them through.
"""

import re
from typing import Any

from fiberscope.migrations import Format

_FIRST_BUNDLED_MODEL = "2c925fa60fbc350c"
_PLATE = r"\d{3,5}-\d{5}"  # version 1 knew two instruments, and this is the name of an SDSS batch


def _to_version_2(record: dict[str, Any]) -> dict[str, Any]:
    """Version 1 named neither its instrument nor its algorithms, nor whose model it used."""
    old, instrument = record["settings"], "DESI"
    if re.fullmatch(_PLATE, record["summary"]["BATCH"]):
        instrument = "SDSS"
    own_model = None if old.get("model") == _FIRST_BUNDLED_MODEL else old.get("model")
    files = {"model_file": own_model, "redshifts_file": old.get("redshifts")}
    part = "quasars" if old.get("quasars_only") else None
    return record | {
        "settings": old | files | {"algorithms": 1},
        "summary": record["summary"] | {"INSTRUMENT": instrument, "ALGORITHMS": 1, "PART": part},
    }


WORKSPACE: Format[dict[str, Any]] = Format([_to_version_2])

# Version 1, whose rows have no INSTRUMENT, gave 0 for indices that it could not measure.
_UNMEASURED = "AI = 0 AND BI = 0 AND (QSO_SNR < 1 OR BAL_PROBABILITY > 0.5)"
UPGRADED_COLUMNS = {
    "INSTRUMENT": f"coalesce(INSTRUMENT, if(BATCH SIMILAR TO '{_PLATE}', 'SDSS', 'DESI'))",
    **{name: f"if(INSTRUMENT IS NULL AND {_UNMEASURED}, NULL, {name})" for name in ("BI", "AI")},
}


def needs_upgrade(rows: Any) -> bool:
    """Whether `UPGRADED_COLUMNS` could change an Arrow table of stored rows."""
    return bool(rows["INSTRUMENT"].null_count)
