"""Reading a batch's files into one `Spectra`: the catalogue's redshifts, the cuts, the pixels."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.columns import to_frame
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.instruments import instruments_of
from fiberscope.io.account import Account
from fiberscope.io.batches import Batch, Problem, find_batches
from fiberscope.io.catalogue import apply_catalogue, read_catalogue
from fiberscope.io.pixels import read_checked
from fiberscope.io.targets import read_target_rows
from fiberscope.spectra import Spectra
from fiberscope.transitions import QUASAR_REDSHIFTS

MAX_BATCH = 50_000  # spectra: ten tiles' worth, and about 5 GB


def is_forest_quasar(targets: pd.DataFrame) -> np.ndarray:
    """Which rows are quasars in the range of redshift that gets a continuum."""
    z, (low, high) = targets["Z"].to_numpy("f8", na_value=np.nan), QUASAR_REDSHIFTS
    return (low < z) & (z < high) & _is_quasar(targets)


def on_good_fiber(targets: pd.DataFrame) -> np.ndarray:
    """Which rows are science targets whose fiber status their survey calls good, if not 0."""
    harmless = np.array([each.harmless_status for each in instruments_of(targets)], "i8")
    return _is_science(targets) & (_status(targets) & ~harmless == 0)


def _is_quasar(targets: pd.DataFrame) -> np.ndarray:
    return targets["SPECTYPE"].to_numpy(object, na_value="") == "QSO"


def _is_science(targets: pd.DataFrame) -> np.ndarray:
    return targets["OBJTYPE"].to_numpy(object, na_value="TGT") == "TGT"


def _status(targets: pd.DataFrame) -> np.ndarray:
    return targets["FIBERSTATUS"].to_numpy("i8", na_value=0)


def read_batch(batch: Batch, **options: Any) -> Spectra:
    """Read the spectra that pass the cuts: fiber status 0 and OBJTYPE TGT, where files have them.

    `batch` is from `find_batches`. The options are those of `read_batches`.
    """
    return read_batches([batch], **options)


def read_batches(
    batches: Sequence[Batch],
    *,
    redshifts: pd.DataFrame | None = None,
    quasars_only: bool = False,
    all_quasars: bool = False,
    keep: Collection[tuple[int, int]] = (),
    listed: Collection[int] = (),
    only: Sequence[Collection[int]] | None = None,
    masks: bool = True,
    problems: list[Problem] | None = None,
    account: Account | None = None,
) -> Spectra:
    """Read batches as one. Spectra that are kept though they fail the cuts come last, marked CUT.

    Args:
        batches: From `find_batches`.
        redshifts: From `read_catalogue`; overrules the files' own redshifts.
        quasars_only: Read only the quasars that get a continuum; there may be none.
        all_quasars: Also keep such quasars that are merely `on_good_fiber`.
        keep: (TARGETID, SLOT) of more spectra to keep.
        listed: TARGETIDs of more to keep.
        only: For each batch, the TARGETIDs to keep; no others are read.
        masks: Whether to keep the pipeline's bits. A masked pixel has no weight either way.
        problems: If given, an unreadable file is noted here and the batch goes on without it.
        account: If given, what was read, cut and not matched is counted here.

    Raises:
        InputError: Nothing usable is left.
    """
    account = Account() if account is None else account
    table, files, grids, remarks = read_target_rows(batches, problems, only)
    targets = to_frame(table)
    where = files[0] if len(files) == 1 else f"{files[0].parent}: {batches[0].name}"
    science, good = _is_science(targets), on_good_fiber(targets)
    passes = science & (_status(targets) == 0)
    kept = np.isin(targets["TARGETID"].to_numpy(), list(listed)) | (only is not None)
    if len(keep):
        kept |= pd.MultiIndex.from_frame(targets[["TARGETID", "SLOT"]]).isin(keep)
    account.update(read=len(targets), not_target=int((~science & ~kept).sum()))
    eligible, targets["CUT"] = passes | kept | (good & all_quasars), ~passes
    targets, others = _rows(targets, np.flatnonzero(eligible)), (science & ~eligible).sum()
    passes, kept, good = passes[eligible], kept[eligible], good[eligible]

    unclear = [] if redshifts is None else apply_catalogue(targets, redshifts, account)
    if unclear and problems is not None:
        problems.append(
            f"{where}: the catalogue gives TARGETID {unclear[0]} several redshifts, and was not "
            f"used for it ({len(unclear)} such); keep one row for each, or add TILEID"
        )
    kept |= is_forest_quasar(targets) & good
    if not (passes | kept).any():
        raise InputError(f"{where}: no spectrum passes the cuts (fiber status 0, OBJTYPE TGT)")
    account["bad_status"] += int(others + (~passes & ~kept).sum())
    account["not_quasar"] += int((passes & ~kept).sum()) * quasars_only
    chosen = np.flatnonzero(kept if quasars_only else passes | kept)
    targets = _rows(targets, chosen[np.argsort(~passes[chosen], kind="stable")])
    if len(targets) > MAX_BATCH:
        raise InputError(f"{where}: {len(targets):,} spectra; a batch may hold {MAX_BATCH:,}")

    sources = targets.pop("SOURCE").to_numpy()
    arms, targets["CHECKSUM"] = read_checked(files, sources, targets["ROW"], grids, masks)
    spectra = Spectra(arms, targets)
    blank = int((~spectra.usable()).sum())
    if blank == len(targets) > 0 and only is None:
        raise InputError(f"{where}: no usable spectrum (every pixel is masked or has no weight)")
    account.update(_count_kept(targets, sources, remarks), no_weight=blank)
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
            ids = read_target_rows([batch], []).rows["TARGETID"].to_numpy()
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


def _rows(targets: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    if np.array_equal(positions, np.arange(len(targets))):
        return targets
    return targets.take(positions).reset_index(drop=True)


def _count_kept(
    targets: pd.DataFrame, sources: np.ndarray, remarks: dict[int, set[str]]
) -> dict[str, int]:
    def in_files_with(remark: str) -> np.ndarray:
        return np.isin(sources, [number for number in remarks if remark in remarks[number]])

    no_redshift, no_file = np.isnan(targets["Z"].to_numpy()), in_files_with("no_fit_file")
    marks = {
        "kept_cut": targets["CUT"],
        "noise_estimated": targets["NOISE_ESTIMATED"],
        "rescaled": in_files_with("rescaled"),
        "arm_missing": in_files_with("arm_missing"),
        "no_fit_file": no_redshift & no_file,
        "no_fit_row": no_redshift & ~no_file,
        "no_class": targets["SPECTYPE"].isna() & ~no_redshift,
        "out_of_range": _is_quasar(targets) & ~no_redshift & ~is_forest_quasar(targets),
    }
    return {"kept": len(targets)} | {key: int(marked.sum()) for key, marked in marks.items()}
