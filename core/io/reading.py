"""Reading a batch's files into one `Spectra`: cuts, redshifts, identities and clean pixels."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.columns import TARGET_SCHEMA, conform, to_frame
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import fits
from fiberscope.io.batches import Batch, Problem, find_batches, reader_of
from fiberscope.io.catalogue import apply_catalogue, read_catalogue
from fiberscope.spectra import Arm, Spectra

MAX_BATCH = 50_000  # spectra: ten tiles' worth, and about 5 GB
QUASAR_REDSHIFTS = 2.1, 3.5

Grids = dict[str, np.ndarray]


def is_forest_quasar(targets: pd.DataFrame) -> np.ndarray:
    """Which rows are quasars in the redshift range that SpenderQ covers."""
    in_range = targets["Z"].between(*QUASAR_REDSHIFTS, inclusive="neither")
    return (in_range & (targets["SPECTYPE"] == "QSO")).to_numpy(bool)


def read_batch(
    batch: Batch,
    *,
    redshifts: pd.DataFrame | None = None,
    quasars_only: bool = False,
    problems: list[Problem] | None = None,
) -> Spectra:
    """Read the spectra that pass the cuts: fiber status 0 and OBJTYPE TGT, where files have them.

    Args:
        batch: From `find_batches`.
        redshifts: From `read_catalogue`; overrules the files' own redshifts.
        quasars_only: Read only quasars with 2.1 < z < 3.5; there may be none.
        problems: If given, an unreadable file is noted here and the batch goes on without it.

    Raises:
        InputError: Nothing usable is left.
    """
    tables, failures = [], []
    grids: Grids = {}
    for number, path in enumerate(batch.files):
        try:
            with fits.opened(path) as hdus:
                reader = reader_of(path)
                own = reader.read_grids(hdus, path)
                table = pa.table(reader.read_targets(hdus, path, own))
                table = table.append_column("FILE", pa.array(np.full(len(table), number)))
                table = table.append_column("ROW", pa.array(np.arange(len(table))))
                table, grids = conform(table, TARGET_SCHEMA), _widen(grids, own, path)
            tables.append(table)
        except InputError as error:
            failures.append(str(error))
    if failures and (problems is None or not tables):
        if problems is not None:
            problems += failures[:-1]
        raise InputError(failures[-1])

    targets = _identify(to_frame(pa.concat_tables(tables)), batch)
    passes = (targets["FIBERSTATUS"].fillna(0) == 0) & (targets["OBJTYPE"].fillna("TGT") == "TGT")
    targets = targets[passes].reset_index(drop=True)
    where = batch.files[0] if len(batch.files) == 1 else f"{batch.files[0].parent}: {batch.name}"
    if targets.empty:
        raise InputError(f"{where}: no spectrum passes the cuts (fiber status 0, OBJTYPE TGT)")
    if redshifts is not None and (unclear := apply_catalogue(targets, redshifts)):
        failures.append(
            f"{where}: the catalogue gives TARGETID {unclear[0]} several redshifts, and was not "
            f"used for it ({len(unclear)} such); keep one row for each, or add TILEID"
        )
    if problems is not None:
        problems += failures
    if quasars_only:
        targets = targets[is_forest_quasar(targets)].reset_index(drop=True)
    if len(targets) > MAX_BATCH:
        raise InputError(f"{where}: {len(targets):,} spectra; a batch may hold {MAX_BATCH:,}")
    arms = _read_arms(batch.files, targets["FILE"], targets["ROW"], grids)
    if len(targets) and not any(row.any() for arm in arms.values() for row in arm.ivar):
        raise InputError(f"{where}: no usable spectrum (every pixel is masked or has no weight)")
    return Spectra(arms, targets)


def read_rows(files: Sequence[Path], numbers: Sequence[int], rows: Sequence[int]) -> dict[str, Arm]:
    """Spectrum i is row `rows[i]` of `files[numbers[i]]`."""
    grids: Grids = {}
    wanted = [files[number] for number in sorted(set(numbers))]
    for path in wanted if len(wanted) > 1 else []:
        with fits.opened(path) as hdus:
            grids = _widen(grids, reader_of(path).read_grids(hdus, path), path)
    return _read_arms(files, numbers, rows, grids)


def read_quasars(
    paths: PathLike | Iterable[PathLike],
    *,
    redshifts: PathLike | None = None,
    problems: list[Problem] | None = None,
) -> Iterator[Spectra]:
    """Stream the quasars with 2.1 < z < 3.5 under `paths`, a batch at a time.

    An unreadable file is noted in `problems`, if that is given, and is an error otherwise.
    """
    catalogue = None if redshifts is None else read_catalogue(redshifts)
    batches, failures = find_batches(paths, ignore=redshifts)
    for batch in batches:
        if failures and problems is None:
            break
        try:
            spectra = read_batch(batch, redshifts=catalogue, quasars_only=True, problems=failures)
        except InputError as error:
            failures.append(str(error))
        else:
            if len(spectra):
                yield spectra
    if problems is not None:
        problems += failures
    elif failures:
        raise InputError(failures[0])


def checksums(arms: dict[str, Arm]) -> np.ndarray:
    """A number for each spectrum that changes with its flux, but not with padding: (N,) int64."""
    return np.sum([arm.flux.view("u4").sum(1, "u4") for arm in arms.values()], axis=0, dtype="i8")


def _identify(targets: pd.DataFrame, batch: Batch) -> pd.DataFrame:
    """Add the rest of the key. It is set before the cuts, so that no setting can shift it."""
    exposure, fiber = (targets[name].fillna(-1).astype("int64") + 1 for name in ("EXPID", "FIBER"))
    slot = exposure * 10**8 + fiber * 10**4
    slot += targets.groupby([targets["TARGETID"], slot]).cumcount()
    return targets.assign(PRODUCTION=batch.production, BATCH=batch.name, SLOT=slot)


def _widen(grids: Grids, more: Grids, path: Path) -> Grids:
    """Grids that also hold those of `more`, which may start and end elsewhere."""
    widened = dict(grids)
    for arm, wave in more.items():
        known, slack = grids.get(arm, wave), 0.05 * (wave[1] - wave[0])
        both = np.r_[wave[wave < known[0] - slack], known, wave[wave > known[-1] + slack]]
        shared = both[_pixels(both, wave)]
        if len(shared) != len(wave) or np.abs(shared - wave).max() > slack:
            raise InputError(f"{path}: its {arm} wavelengths differ from the rest of the batch")
        widened[arm] = both
    return widened


def _pixels(grid: np.ndarray, wave: np.ndarray) -> slice:
    start = int(np.abs(grid - wave[0]).argmin())
    return slice(start, start + len(wave))


def _read_arms(
    files: Sequence[Path], numbers: Sequence[int], rows: Sequence[int], grids: Grids
) -> dict[str, Arm]:
    """Fill arms on `grids`. With a single file, `grids` may be empty."""
    file_of, row_of = np.asarray(numbers, int), np.asarray(rows, int)
    arms = {name: Arm.blank(wave, len(row_of)) for name, wave in grids.items()}
    for number in np.unique(file_of):
        path, here = files[number], np.flatnonzero(file_of == number)
        reader = reader_of(path)
        with fits.opened(path) as hdus:
            for name, wave in reader.read_grids(hdus, path).items():
                if name not in arms:
                    arms[name] = Arm.blank(wave, len(row_of))
                _fill(arms[name], here, wave, *reader.read_pixels(hdus, name, row_of[here]))
    return dict(sorted(arms.items(), key=lambda item: item[1].wave[0]))


def _fill(
    arm: Arm,
    rows: np.ndarray,
    wave: np.ndarray,
    flux: np.ndarray,
    ivar: np.ndarray,
    mask: np.ndarray | None,
) -> None:
    pixels = _pixels(arm.wave, wave)
    with np.errstate(over="ignore"):
        flux, ivar = flux.astype("f4", copy=False), ivar.astype("f4", copy=False)
    if not (finite := np.isfinite(flux)).all():
        flux[~finite] = ivar[~finite] = 0
    if not 0 <= ivar.min() <= ivar.max() < np.inf:
        ivar[~(np.isfinite(ivar) & (ivar > 0))] = 0
    if mask is not None:
        # Most rows have no masked pixel, and memory that is never written costs nothing.
        masked = np.flatnonzero(mask.any(axis=1))
        arm.mask[rows[masked], pixels] = mask[masked]
        ivar[masked] *= mask[masked] == 0
    arm.flux[rows, pixels], arm.ivar[rows, pixels] = flux, ivar
