"""Tiny DESI files, and workspaces that hold chosen values without the cost of a scan."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.columns import STORED_SCHEMA, conform
from fiberscope.io.batches import find_batches
from fiberscope.io.desi_writer import write_coadd, write_redrock
from fiberscope.io.reading import read_batch
from fiberscope.spectra import Arm, Spectra
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import Record, identify, summarise, write_result

FORMATS = Path(__file__).with_name("formats")  # what past releases wrote: never make it anew
FIRST_ID = 39627939372861215  # odd and above 2**53: a float cannot hold it
GRIDS = {"B": (3600, 2751), "R": (5760, 2326), "Z": (7520, 2881)}


def make_spectra(count, *, tile=1000, petal=0, seed=0, **columns):
    """Noisy sloping galaxies on DESI's grids. `columns` overrule the targets' own."""
    rng = np.random.default_rng([tile, petal, seed])
    level, slope = rng.uniform(2, 6, (count, 1)), rng.uniform(-1, 1, (count, 1))
    arms = {}
    for name, (start, pixels) in GRIDS.items():
        arm = arms[name] = Arm.blank(start + 0.8 * np.arange(pixels), count)
        arm.flux[:] = level * (arm.wave / 6000) ** slope + rng.normal(0, 0.5, arm.flux.shape)
        arm.ivar[:] = 4
    fiber = 500 * petal + np.arange(count)
    targets = {
        "TARGETID": FIRST_ID + 10_000 * tile + 2 * fiber,
        "TILEID": tile,
        "FIBER": fiber,
        "PETAL": petal,
        "FIBERSTATUS": 0,
        "OBJTYPE": "TGT",
        "RA": rng.uniform(150, 152, count),
        "DEC": rng.uniform(1, 3, count),
        "Z": rng.uniform(0.1, 1, count),
        "ZWARN": 0,
        "SPECTYPE": "GALAXY",
    }
    return Spectra(arms, pd.DataFrame(targets | columns))


def write_petal(root, spectra, *, night=20220101, program="dark", production="test"):
    """Write one petal's coadd and redrock files into a production; return the coadd's path."""
    tile, petal = spectra.targets[["TILEID", "PETAL"]].iloc[0]
    folder, name = root / f"tiles/cumulative/{tile}/{night}", f"{petal}-{tile}-thru{night}.fits"
    header = {"SPECPROD": production, "SURVEY": "main", "PROGRAM": program}
    write_coadd(folder / f"coadd-{name}", spectra, header)
    write_redrock(folder / f"redrock-{name}", spectra.targets)
    return folder / f"coadd-{name}"


def write_tile(root, tile=1000, *, count=6, petals=(0, 1), seed=0, **where):
    """Write a tile of `count` spectra a petal; return its folder."""
    for petal in petals:
        path = write_petal(root, make_spectra(count, tile=tile, petal=petal, seed=seed), **where)
    return path.parent


def store_rows(workspace, batch, rows, *, production="test", files=(), findings=()):
    """Store a frame (at least TARGETID) as one batch. With no `files`, it cannot be viewed."""
    defaults = {"SLOT": 0, "INDEX": np.arange(len(rows)), "CANDIDATE": False, "SCORE": 0.0}
    defaults |= {"FILE": 0, "ROW": 0, "CHECKSUM": 0, "SNR": 1.0}
    files = files or [workspace.path / "absent.fits"]
    rows = rows.assign(PRODUCTION=production, BATCH=batch)
    rows = rows.assign(**{name: value for name, value in defaults.items() if name not in rows})
    table = conform(pa.Table.from_pandas(rows, preserve_index=False), STORED_SCHEMA)
    summary = summarise(table) | {
        "PRODUCTION": production,
        "BATCH": batch,
        "INSTRUMENT": next(iter(table["INSTRUMENT"].drop_null().to_pylist()), "DESI"),
        "SECONDS": 1.0,
        "SIMULATED": False,
        "FINDINGS": json.dumps(list(findings)),
    }
    record = Record([str(file) for file in files], identify(files), {}, {}, [], summary)
    write_result(workspace.result_path(production, batch), table, record)


def quick_workspace(path, data):
    """A workspace over the files under `data`, with random map positions and scores."""
    workspace, rng = Workspace(path, create=True), np.random.default_rng(0)
    for batch in find_batches(data)[0]:
        spectra = read_batch(batch)
        x, y, score = rng.random((3, len(spectra)))
        rows = spectra.targets.assign(UMAP_X=x, UMAP_Y=y, SCORE=score, CANDIDATE=score > 0.7)
        store_rows(workspace, batch.name, rows, production=batch.production, files=batch.files)
    return workspace
