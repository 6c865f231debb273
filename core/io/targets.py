"""The table of targets in some batches' files, each row with its key."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fiberscope.columns import TARGET_SCHEMA, conform
from fiberscope.errors import InputError
from fiberscope.instruments import instrument_with_arms
from fiberscope.io import loose
from fiberscope.io.batches import Batch, Problem, reader_of
from fiberscope.io.pixels import flux_scale
from fiberscope.resampling import Grids, common_grids, widen


class Targets(NamedTuple):
    """The rows of the readable files.

    Attributes:
        rows: The `TARGET_SCHEMA` columns, and SOURCE, which counts into `files`.
        files: Those of all the batches.
        grids: That hold all their pixels.
        remarks: By SOURCE, the keys of the account under which its rows count.
    """

    rows: pa.Table
    files: list[Path]
    grids: Grids
    remarks: dict[int, set[str]]


def read_target_rows(
    batches: Sequence[Batch],
    problems: list[Problem] | None,
    only: Sequence[Collection[int]] | None = None,
) -> Targets:
    """Every row; or, of each batch, `only` those of some TARGETIDs. See `read_batch`."""
    tables, failures, remarks, all_grids = [], [], {}, []
    files: list[Path] = []
    for index, batch in enumerate(batches):
        shared: Grids = {}
        first_names = dict(batch.first_names)
        for number, path in enumerate(batch.files):
            try:
                table, grids, remarks[len(files)] = _read_file(path)
                if reader_of(path) is loose:
                    all_grids.append(grids)
                else:
                    shared = widen(shared, grids, path)
            except InputError as error:
                failures.append(str(error))
            else:
                ids = located = table["TARGETID"].to_numpy()
                if reader_of(path) is loose:  # it or its folder may have been renamed
                    ids = loose.ids_in(batch.name, first_names.get(path.name, path.name), located)
                    column = table.schema.get_field_index("TARGETID")
                    table = table.set_column(column, "TARGETID", pa.array(ids))
                if only is not None:
                    table = table.filter(np.isin([ids, located], list(only[index])).any(axis=0))
                place = {"PRODUCTION": batch.production, "BATCH": batch.name, "FILE": number}
                for name, value in (place | {"SOURCE": len(files)}).items():
                    table = table.append_column(name, pa.repeat(value, len(table)))
                tables.append(table)
            files.append(path)
        all_grids.append(shared)
    if problems is not None:
        problems += failures if tables else failures[:-1]
    if failures and (problems is None or not tables):
        raise InputError(failures[-1])
    rows = pa.concat_tables(tables)
    rows = rows.set_column(rows.column_names.index("SLOT"), "SLOT", _slots(rows))
    return Targets(
        rows.select([*TARGET_SCHEMA.names, "SOURCE"]), files, common_grids(all_grids), remarks
    )


_OF_A_FILE = pa.schema(f for f in TARGET_SCHEMA if f.name not in ("PRODUCTION", "BATCH", "FILE"))


def _read_file(path: Path) -> tuple[pa.Table, Grids, set[str]]:
    reader = reader_of(path)
    with reader.opened(path) as hdus:
        grids = reader.read_grids(hdus, path)
        scales = [flux_scale(hdus, path, arm, wave) for arm, wave in grids.items()]
        columns = reader.read_targets(hdus, path, grids)
        instrument, count = instrument_with_arms(grids, reader.INSTRUMENT), len(columns["TARGETID"])
        if "FIBER" in columns and instrument.fibers_per_petal:
            columns.setdefault("PETAL", np.asarray(columns["FIBER"]) // instrument.fibers_per_petal)
        columns["ROW"] = np.arange(count)
        table = pa.table({"INSTRUMENT": pa.repeat(instrument.name, count)} | columns)
        remarks = {
            "rescaled": any(scale is not None for scale in scales),
            "arm_missing": set(grids) < set(instrument.arms),
            "no_fit_file": "Z" not in columns,
        }
        return conform(table, _OF_A_FILE), grids, {key for key in remarks if remarks[key]}


def _slots(rows: pa.Table) -> pa.Array:
    """They are set before the cuts, so that no setting can shift them."""
    exposure, fiber = (rows[name].fill_null(-1).to_numpy() + 1 for name in ("EXPID", "FIBER"))
    slots, seen = (exposure * 10**8 + fiber * 10**4).tolist(), Counter[tuple]()
    names = (rows[name].to_numpy().tolist() for name in ("PRODUCTION", "BATCH", "TARGETID"))
    for row, key in enumerate(zip(*names, slots.copy(), strict=True)):
        slots[row] += seen[key]
        seen[key] += 1
    return pa.array(slots, pa.int64())
