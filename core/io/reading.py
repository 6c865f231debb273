"""Reading a batch's files into one `Spectra`: its targets, their redshifts, and the cuts."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.columns import TARGET_SCHEMA, conform, to_frame
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.instruments import instrument_with_arms, instruments_of
from fiberscope.io import loose
from fiberscope.io.account import Account
from fiberscope.io.batches import Batch, Problem, find_batches, reader_of
from fiberscope.io.catalogue import apply_catalogue, read_catalogue
from fiberscope.io.pixels import flux_scale, read_checked
from fiberscope.resampling import Grids, common_grids, widen
from fiberscope.spectra import Spectra
from fiberscope.transitions import QUASAR_REDSHIFTS

MAX_BATCH = 50_000  # spectra: ten tiles' worth, and about 5 GB


def is_forest_quasar(targets: pd.DataFrame) -> np.ndarray:
    """Which rows are quasars in the range of redshift that gets a continuum."""
    in_range = targets["Z"].between(*QUASAR_REDSHIFTS, inclusive="neither")
    return (in_range & (targets["SPECTYPE"] == "QSO")).to_numpy(bool)


def read_batch(
    batch: Batch,
    *,
    redshifts: pd.DataFrame | None = None,
    quasars_only: bool = False,
    all_quasars: bool = False,
    keep: Collection[tuple[int, int]] = (),
    problems: list[Problem] | None = None,
    account: Account | None = None,
) -> Spectra:
    """Read the spectra that pass the cuts: fiber status 0 and OBJTYPE TGT, where files have them.

    Args:
        batch: From `find_batches`.
        redshifts: From `read_catalogue`; overrules the files' own redshifts.
        quasars_only: Read only the quasars that get a continuum; there may be none.
        all_quasars: Also read such quasars whose fiber status is not 0, but good by their
            survey's own rule. They come last, marked CUT.
        keep: (TARGETID, SLOT) of spectra to read as such quasars are, whatever they are now.
        problems: If given, an unreadable file is noted here and the batch goes on without it.
        account: If given, what was read, cut and not matched is counted here.

    Raises:
        InputError: Nothing usable is left.
    """
    account = Account() if account is None else account
    targets, grids, remarks = _read_targets(batch, problems)
    where = batch.files[0] if len(batch.files) == 1 else f"{batch.files[0].parent}: {batch.name}"
    status = targets["FIBERSTATUS"].fillna(0).to_numpy("i8")
    harmless = np.array([each.harmless_status for each in instruments_of(targets)], "i8")
    science = (targets["OBJTYPE"].fillna("TGT") == "TGT").to_numpy()
    usable = science & (status & ~(harmless * all_quasars) == 0)
    account.update(read=len(targets), not_target=int((~science).sum()))
    targets = targets.assign(CUT=status != 0)[usable].reset_index(drop=True)

    if redshifts is not None:
        unclear = apply_catalogue(targets, redshifts, account)
        if unclear and problems is not None:
            problems.append(
                f"{where}: the catalogue gives TARGETID {unclear[0]} several redshifts, and was "
                f"not used for it ({len(unclear)} such); keep one row for each, or add TILEID"
            )
    wanted, passes = is_forest_quasar(targets), ~targets["CUT"].to_numpy()
    if len(keep):
        wanted = wanted | pd.MultiIndex.from_frame(targets[["TARGETID", "SLOT"]]).isin(keep)
    account["bad_status"] += int(science.sum() - (passes | wanted).sum())
    if not (passes | wanted).any():
        raise InputError(f"{where}: no spectrum passes the cuts (fiber status 0, OBJTYPE TGT)")
    account["not_quasar"] += int((passes & ~wanted).sum()) * quasars_only
    targets = targets[wanted if quasars_only else passes | wanted]
    targets = targets.sort_values("CUT", kind="stable", ignore_index=True)
    if len(targets) > MAX_BATCH:
        raise InputError(f"{where}: {len(targets):,} spectra; a batch may hold {MAX_BATCH:,}")

    arms, sums = read_checked(batch.files, targets["FILE"], targets["ROW"], grids)
    spectra = Spectra(arms, targets.assign(CHECKSUM=sums))
    blank = sum(not any(arm.ivar[row].any() for arm in arms.values()) for row in targets.index)
    if blank == len(targets) > 0:
        raise InputError(f"{where}: no usable spectrum (every pixel is masked or has no weight)")
    account.update(_count_kept(targets, remarks), no_weight=blank)
    return spectra


def read_quasars(
    paths: PathLike | Iterable[PathLike],
    *,
    redshifts: PathLike | None = None,
    problems: list[Problem] | None = None,
) -> Iterator[Spectra]:
    """Stream the quasars under `paths` that get a continuum, a batch at a time.

    An unreadable file is noted in `problems`, if that is given, and is an error otherwise.
    """
    catalogue = None if redshifts is None else read_catalogue(redshifts)
    batches, failures = find_batches(paths, ignore=redshifts)
    if redshifts is not None and catalogue is not None:
        refuse_unmatched(catalogue, redshifts, batches)
    for batch in batches:
        if failures and problems is None:
            break
        try:
            spectra = read_batch(
                batch, redshifts=catalogue, quasars_only=True, all_quasars=True, problems=failures
            )
        except InputError as error:
            failures.append(str(error))
        else:
            if len(spectra):
                yield spectra
    if problems is not None:
        problems += failures
    elif failures:
        raise InputError(failures[0])


def refuse_unmatched(catalogue: pd.DataFrame, path: PathLike, batches: Iterable[Batch]) -> None:
    """Raise if the catalogue read from `path` lists none of the batches' targets."""
    listed, example = catalogue["TARGETID"].to_numpy(), None
    for batch in batches:
        try:
            ids = _read_targets(batch, [])[0]["TARGETID"].to_numpy()
        except InputError:
            continue  # reading the batch will report it
        if (np.searchsorted(listed, ids) < np.searchsorted(listed, ids, "right")).any():
            return
        example = ids.max() if len(ids) else example
    if example is not None:
        raise InputError(
            f"{path}: none of its targets is among these spectra. It lists TARGETIDs such as "
            f"{listed[-1]}, and they have such as {example}"
        )


def _read_targets(
    batch: Batch, problems: list[Problem] | None
) -> tuple[pd.DataFrame, Grids, dict[int, set[str]]]:
    """Every row of the readable files; their grids; and by file, what to count of its rows."""
    tables, failures, remarks, unrelated = [], [], {}, []
    grids: Grids = {}
    for number, path in enumerate(batch.files):
        try:
            table, own, remarks[number] = _read_file(path, number)
            if reader_of(path) is loose:
                unrelated.append(own)
            else:
                grids = widen(grids, own, path)
            tables.append(table)
        except InputError as error:
            failures.append(str(error))
    if problems is not None:
        problems += failures if tables else failures[:-1]
    if failures and (problems is None or not tables):
        raise InputError(failures[-1])
    targets = _identify(to_frame(pa.concat_tables(tables)), batch)
    return targets, grids | common_grids(unrelated), remarks


def _read_file(path: Path, number: int) -> tuple[pa.Table, Grids, set[str]]:
    reader = reader_of(path)
    with reader.opened(path) as hdus:
        grids = reader.read_grids(hdus, path)
        scales = [flux_scale(hdus, path, arm, wave) for arm, wave in grids.items()]
        columns = reader.read_targets(hdus, path, grids)
        instrument, count = instrument_with_arms(grids, reader.INSTRUMENT), len(columns["TARGETID"])
        if "FIBER" in columns and instrument.fibers_per_petal:
            columns.setdefault("PETAL", np.asarray(columns["FIBER"]) // instrument.fibers_per_petal)
        columns |= {"FILE": np.full(count, number), "ROW": np.arange(count)}
        table = pa.table({"INSTRUMENT": pa.repeat(instrument.name, count)} | columns)
        remarks = {
            "rescaled": any(scale is not None for scale in scales),
            "arm_missing": set(grids) < set(instrument.arms),
            "no_fit_file": "Z" not in columns,
        }
        return conform(table, TARGET_SCHEMA), grids, {key for key in remarks if remarks[key]}


def _identify(targets: pd.DataFrame, batch: Batch) -> pd.DataFrame:
    """Add the rest of the key. It is set before the cuts, so that no setting can shift it."""
    exposure, fiber = (targets[name].fillna(-1).astype("int64") + 1 for name in ("EXPID", "FIBER"))
    slot = exposure * 10**8 + fiber * 10**4
    slot += targets.groupby([targets["TARGETID"], slot]).cumcount()
    return targets.assign(PRODUCTION=batch.production, BATCH=batch.name, SLOT=slot)


def _count_kept(targets: pd.DataFrame, remarks: dict[int, set[str]]) -> dict[str, int]:
    def in_files_with(remark: str) -> pd.Series:
        return targets["FILE"].isin([number for number in remarks if remark in remarks[number]])

    no_redshift, no_file = targets["Z"].isna(), in_files_with("no_fit_file")
    marks = {
        "quasar_only": targets["CUT"],
        "noise_estimated": targets["NOISE_ESTIMATED"],
        "rescaled": in_files_with("rescaled"),
        "arm_missing": in_files_with("arm_missing"),
        "no_fit_file": no_redshift & no_file,
        "no_fit_row": no_redshift & ~no_file,
        "out_of_range": (targets["SPECTYPE"] == "QSO") & ~no_redshift & ~is_forest_quasar(targets),
    }
    return {"kept": len(targets)} | {key: int(marked.sum()) for key, marked in marks.items()}
