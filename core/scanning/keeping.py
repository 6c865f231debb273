"""Spectra that came with no file: the workspace keeps them, and scans them as any other file."""

import hashlib
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from fiberscope.columns import COLUMNS, TARGET_SCHEMA, conform, to_frame
from fiberscope.errors import InputError
from fiberscope.io import kept
from fiberscope.io.conversion import joined
from fiberscope.io.reading import MAX_BATCH
from fiberscope.io.target_lists import TargetList, own_columns, read_targets
from fiberscope.spectra import Spectra, exact_ids, fingerprint, invented_ids
from fiberscope.workspace import Workspace


def keep_spectra(
    parts: list[Spectra], workspace: Workspace, prefix: str = "arrays"
) -> tuple[list[Path], list[TargetList]]:
    """Write a file for each instrument and production, named by its spectra.

    Returns:
        The files; and the user's own columns, as lists that are named as the batches are.
    """

    def origin(part: Spectra) -> tuple[str, str]:
        return part.instrument.name, str(part.targets.get("PRODUCTION", {}).get(0) or "")

    files, lists = [], []
    for (_, production), same in groupby(sorted(filter(len, parts), key=origin), origin):
        spectra = _storable(given := joined(list(same)))
        # By what labels depend on, so that they stay when the same spectra come with new redshifts.
        content = f"{fingerprint(spectra.arms.values())}{spectra.targets['TARGETID'].tolist()}"
        name = f"{prefix}-{hashlib.sha256(content.encode()).hexdigest()[:10]}"
        if spectra.targets["TARGETID"].isna().all():
            spectra.targets["TARGETID"] = invented_ids(name, len(spectra))
        files.append(workspace.path / "spectra" / f"{name}.fits")
        kept.write(files[-1], spectra, production)
        ours = COLUMNS if "BATCH" in given.targets else TARGET_SCHEMA.names  # if from a workspace
        if own := {str(k): v for k, v in given.targets.items() if k not in ours}:
            listed = read_targets(spectra.targets["TARGETID"], name)
            lists.append(listed._replace(columns=own_columns(own, listed.table.index)))
    return files, lists


def _storable(spectra: Spectra) -> Spectra:
    if len(spectra) > MAX_BATCH:
        raise InputError(f"{len(spectra):,} spectra; a batch may hold {MAX_BATCH:,}")
    targets = spectra.targets.assign(INSTRUMENT=spectra.instruments())
    targets = targets[targets.columns.intersection(TARGET_SCHEMA.names)]
    if "TARGETID" in targets:
        targets["TARGETID"] = exact_ids(targets["TARGETID"])
    try:
        table = conform(pa.Table.from_pandas(targets, preserve_index=False), TARGET_SCHEMA)
    except pa.ArrowException as error:
        raise InputError(f"A column of the spectra has the wrong type: {error}") from error
    return Spectra(spectra.arms, to_frame(table))
