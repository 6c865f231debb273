"""One page's store of recently read spectra, without the scores that its visitor may not see."""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fiberscope.columns import FROM_QUASARS, HIDDEN_COLUMNS
from fiberscope.errors import InputError
from fiberscope.instruments import UNKNOWN, Instrument, instrument_of
from fiberscope.io.loose import BATCH_PREFIX
from fiberscope.io.redrock_model import RedrockModel, redrock_model
from fiberscope.spectra import KEY, Arm, Observation, Spectra
from fiberscope.transitions import QUASAR_REDSHIFTS
from fiberscope.workspace import Workspace

if TYPE_CHECKING:
    from fiberscope.spenderq.inference import Continua
    from fiberscope.spenderq.measuring import Absorption

_NO_COLUMNS = pd.DataFrame(index=[0])  # a spectrum's columns are in its row
_KEPT = 96  # spectra, of about 200 kB each


@dataclass(eq=False)
class LoadedSpectrum:
    """One spectrum with what is stored about it.

    Attributes:
        workspace: None if it was never scanned.
        row: Its stored columns; None for null, and for what is hidden.
        hidden: Whether a campaign keeps its scores from the visitor.
        spectra: Its pixels, or None if they cannot be read, for the reason in `problem`.
        extras: What views have worked out from it and want to keep.
    """

    workspace: Workspace | None
    observation: Observation
    row: dict[str, Any]
    spectra: Spectra | None = None
    problem: str = ""
    hidden: bool = False
    extras: dict[str, Any] = field(default_factory=dict)

    def get(self, column: str) -> Any:
        return self.row.get(column)

    @property
    def called(self) -> int | str:
        """Its TARGETID, or its NAME if the file had none and a negative one was made up."""
        targetid = self.observation.targetid
        return (targetid < 0 and self.get("NAME")) or targetid

    @property
    def instrument(self) -> Instrument:
        return instrument_of(self.row) if self.row else UNKNOWN

    def redshift(self, trial: str = "") -> float:
        """The trial redshift if one is given, else the catalogue's, else 0."""
        return float(trial.replace(",", ".")) if trial else self.get("Z") or 0.0

    @cached_property
    def merged(self) -> Arm:
        assert self.spectra is not None
        return self.spectra.merged()

    @cached_property
    def model(self) -> RedrockModel | str:
        """Redrock's model, or why there is none."""
        if self.workspace is None:
            return "Redrock's model is drawn for scanned spectra"
        try:
            source = self.workspace.source(self.row)
            return redrock_model(source, self.observation.targetid, self.row["ROW"])
        except InputError as error:
            return str(error)

    @cached_property
    def continuum(self) -> "Continua | str":
        """SpenderQ's continuum, or why there is none."""
        if self.workspace is None or self.row.get("MODEL") is None:
            return "Continua are for quasars with {} < z < {:g}".format(*QUASAR_REDSHIFTS)
        from fiberscope.quasars.continua import continua  # torch takes seconds to import

        try:
            rows = pd.DataFrame([self.row])
            return continua(self.workspace, rows[KEY] if self.hidden else rows)
        except InputError as error:
            return str(error)

    @cached_property
    def absorption(self) -> "Absorption | None":
        """The model of its outflow and damped systems, on the merged pixels, if it has any."""
        if self.workspace is None or not (self.get("BAL_STATE") or self.get("DLAS")):
            return None
        from fiberscope.quasars.continua import absorption

        return self._permitted(absorption(self.workspace, self.row, self.merged.wave))

    def refitted(self, trial: str) -> "LoadedSpectrum":
        """A quasar as a scan would have found it at a trial redshift; anything else, as it is."""
        if not trial or self.get("SPECTYPE") not in ("QSO", None):
            return self
        made_for, made = self.extras.get("refitted", (None, None))
        if made_for != trial:
            made = self._refit(self.redshift(trial))
            self.extras["refitted"] = trial, made
        return made

    def _refit(self, z: float) -> "LoadedSpectrum":
        from fiberscope.quasars.continua import refit

        assert self.workspace is not None and self.spectra is not None
        row = self.row | dict.fromkeys(column.name for column in FROM_QUASARS)
        copy = replace(self, row=row, extras={})
        copy.merged, copy.model, copy.absorption = self.merged, self.model, None
        keys = pd.DataFrame([self.observation], columns=KEY)
        try:
            copy.continuum, absorption, found = refit(
                self.workspace, Spectra(self.spectra.arms, keys), z
            )
        except InputError as error:
            copy.continuum = str(error)
        else:
            row |= _seen(found, hidden=self.hidden)
            copy.absorption = self._permitted(absorption)
        return copy

    def _permitted(self, absorption: "Absorption") -> "Absorption":
        return absorption._replace(bal=np.ones_like(absorption.bal)) if self.hidden else absorption


def _seen(row: dict[str, Any], *, hidden: bool) -> dict[str, Any]:
    """`row` with None for NaN, and for whatever is hidden."""
    row = {name: None if isinstance(v, float) and math.isnan(v) else v for name, v in row.items()}
    return row | dict.fromkeys(HIDDEN_COLUMNS if hidden else ())


def unscanned(spectra: Spectra, continua: "Continua | None" = None) -> list[LoadedSpectrum]:
    """Spectra that are in no workspace, each with its row of `continua`."""
    if continua is not None and len(continua.z) != len(spectra):
        raise InputError(f"There are {len(spectra)} spectra, but {len(continua.z)} continua")
    targets, loaded = spectra.targets.astype(object), []
    for at, row in enumerate(targets.where(targets.notna(), None).to_dict("index").values()):
        observation = Observation("", "", row.get("TARGETID", at), 0)
        row["INSTRUMENT"] = row.get("INSTRUMENT") or spectra.instrument.name
        loaded.append(one := LoadedSpectrum(None, observation, row, spectra.take([at])))
        if continua is None:
            one.continuum = "This needs a continuum: give continua=reconstruct(things)"
        else:
            std = None if continua.std is None else continua.std[[at]]
            curve, z = continua.continuum[[at]], continua.z[[at]]
            one.continuum = replace(continua, continuum=curve, std=std, z=z)
    return loaded


@lru_cache(maxsize=32)
def _stored_table(workspace: Workspace, production: str, batch: str, modified: int) -> pa.Table:
    """A page of thumbnails can touch a dozen batches, and the next page the same ones."""
    return workspace.result(production, batch)


class SpectrumCache:
    """Safe to share between a page's threads.

    Args:
        workspace: Where the spectra are.
        hides: Whether a TARGETID's `HIDDEN_COLUMNS` are to be withheld.
    """

    def __init__(
        self, workspace: Workspace, hides: Callable[[int], bool] = lambda _: False
    ) -> None:
        self._workspace = workspace
        self._hides = hides
        self._kept: dict[Observation, LoadedSpectrum] = {}
        self._keeping = threading.Lock()

    def get(self, observation: Observation) -> LoadedSpectrum:
        return self.get_many([observation])[0]

    def get_many(self, observations: Iterable[Observation]) -> list[LoadedSpectrum]:
        wanted = list(observations)
        found = {each: spectrum for each in wanted if (spectrum := self._kept.get(each))}
        for _, group in groupby(sorted(set(wanted) - set(found)), key=lambda each: each[:2]):
            found |= {spectrum.observation: spectrum for spectrum in self._read(list(group))}
        with self._keeping:
            older = [pair for pair in self._kept.items() if pair[0] not in found]
            read = [pair for pair in found.items() if not pair[1].problem]
            self._kept = dict((older + read)[-_KEPT:])
        return [found[each] for each in wanted]

    def known(self, observations: Iterable[Observation]) -> bool:
        """Whether all of them are at hand, with no file to read."""
        return all(each in self._kept for each in observations)

    def _read(self, observations: list[Observation]) -> list[LoadedSpectrum]:
        """Spectra of one batch."""
        if len(observations) > 1 and observations[0].batch.startswith(BATCH_PREFIX):
            return self._read_apart(observations)  # loose files each have a grid of their own
        loaded = [LoadedSpectrum(self._workspace, each, {}) for each in observations]
        try:
            spectra = self._workspace.load(pd.DataFrame(observations, columns=KEY))
        except InputError as error:
            if len(loaded) > 1:  # one bad file must not hide the spectra of the others
                return self._read_apart(observations)
            loaded[0].problem = str(error)
            return loaded
        path = self._workspace.result_path(*observations[0][:2])
        table = _stored_table(self._workspace, *observations[0][:2], path.stat().st_mtime_ns)
        ids = [each.targetid for each in observations]
        found = table.take(np.flatnonzero(np.isin(table["TARGETID"].to_numpy(), ids))).to_pylist()
        rows = {Observation.of(row): row for row in found}
        for index, spectrum in enumerate(loaded):
            spectrum.hidden = self._hides(spectrum.observation.targetid)
            spectrum.row = _seen(rows[spectrum.observation], hidden=spectrum.hidden)
            arms = {name: arm.take([index]) for name, arm in spectra.arms.items()}
            spectrum.spectra = Spectra(arms, _NO_COLUMNS)
        return loaded

    def _read_apart(self, observations: list[Observation]) -> list[LoadedSpectrum]:
        return [spectrum for each in observations for spectrum in self._read([each])]
