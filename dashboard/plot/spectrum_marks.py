"""What is marked on a spectrum: lines, masks, the suspect region, and a quasar's absorption."""

from typing import NamedTuple

import numpy as np

from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.smoothing import flagged_ranges
from fiberscope.spectral_lines import lines
from fiberscope.transitions import DOUBLETS, LYA
from fiberscope.viewing.bits import bit_names
from fiberscope.viewing.lines import trough_ranges

_ROW = 12  # pixels
_SURE = 0.9  # a damped system's probability is written if it is lower
_SPECIES = {"CIV": "C IV", "SiIV": "Si IV", "MgII": "Mg II"}


class Box(NamedTuple):
    """A shaded range of observed Å. Heights run from 0 at the plot's foot to 1 at its top."""

    left: float
    right: float
    colour: str
    alpha: float
    bottom: float = 0.0
    top: float = 1.0


class Tick(NamedTuple):
    """An upright line at an observed wavelength."""

    wave: float
    colour: str
    alpha: float
    bottom: float
    top: float


class Name(NamedTuple):
    """Text that sits `down` pixels below a height, or else up to three `step`s further.

    The page places the names, as only it knows the zoom: those listed first choose first.
    """

    wave: float
    height: float
    down: int
    text: str
    colour: str
    step: int = -_ROW


class Marks:
    """The boxes, ticks and names for `spectrum`, whose pixels must be at hand, at redshift `z`."""

    def __init__(
        self, spectrum: LoadedSpectrum, theme: Theme, layers: frozenset[str], z: float
    ) -> None:
        self.boxes: list[Box] = []
        self.ticks: list[Tick] = []
        self.names: list[Name] = []
        self._spectrum, self._theme = spectrum, theme
        self._first, self._last = spectrum.merged.wave[[0, -1]]
        self._suspect_region()
        if "masks" in layers:
            self._masks()
        if "absorbers" in layers:
            self._troughs()
            self._damped_systems()
            self._doublets()
        if "flagged" in layers:
            self._flagged_absorption()
        self._lines(layers, z)

    def _suspect_region(self) -> None:
        left, right = self._spectrum.get("WAVE_MIN"), self._spectrum.get("WAVE_MAX")
        if left is None or right is None:
            return
        colour = self._theme.anomaly
        self.boxes += [Box(left, right, colour, 0.07), Box(left, right, colour, 0.9, top=0.012)]
        name = (self._spectrum.get("KIND") or "suspect").replace("_", " ")
        self.names.append(Name((left + right) / 2, 0, -14, name, colour))

    def _masks(self) -> None:
        assert self._spectrum.spectra is not None
        meanings = self._spectrum.instrument.pixel_bits
        colour, widest = self._theme.muted, 0.02 * (self._last - self._first)
        for arm in self._spectrum.spectra.arms.values():
            for left, right in flagged_ranges(arm.wave, arm.ivar[0] == 0):
                height = 1 if right - left > widest / 5 else 0.03
                self.boxes.append(
                    Box(left, right, colour, 0.13 if height == 1 else 0.6, top=height)
                )
                # A tick stays visible where the box is narrower than a pixel of the screen.
                self.ticks.append(Tick((left + right) / 2, colour, 0.9, 0, 0.03))
                if right - left > widest:
                    bits = np.bitwise_or.reduce(arm.mask[0, (arm.wave > left) & (arm.wave < right)])
                    text = ", ".join(bit_names(bits, meanings)[:2]) or "masked"
                    self.names.append(Name((left + right) / 2, 0, -26, text, colour))

    def _troughs(self) -> None:
        """Those of the fitted outflow or, if there is none, those that count for AI."""
        spectrum, theme = self._spectrum, self._theme
        troughs = spectrum.get("OUTFLOWS") or spectrum.get("TROUGHS") or []
        for line in dict.fromkeys(trough.get("line", "CIV") for trough in troughs):
            own = [trough for trough in troughs if trough.get("line", "CIV") == line]
            ranges = trough_ranges(own, spectrum.get("QSO_Z"), float(np.mean(DOUBLETS[line])))
            self.boxes += [Box(left, right, theme.sky, 0.2, top=0.84) for left, right in ranges]
            text = f"{_SPECIES[line]} trough"
            self.names.append(Name(float(np.mean(ranges)), 0.82, 0, text, theme.blue))

    def _damped_systems(self) -> None:
        for system in self._spectrum.get("DLAS") or []:
            wave, colour = LYA * (1 + system["z"]), self._theme.red
            self.ticks.append(Tick(wave, colour, 1, 0.5, 0.58))
            text = f"DLA {system['z']:.3f}, log N {system['nhi']:.1f}"
            text += f" ({system['probability']:.0%})" * (system["probability"] < _SURE)
            self.names.append(Name(wave, 0.58, -8, text, colour))

    def _doublets(self) -> None:
        for absorber in self._spectrum.get("ABSORBERS") or []:
            pair = np.array(DOUBLETS[absorber["species"]]) * (1 + absorber["z"])
            self.ticks += [Tick(wave, self._theme.red, 1, 0.66, 0.74) for wave in pair]
            text = f"{_SPECIES.get(absorber['species'], absorber['species'])} {absorber['z']:.3f}"
            self.names.append(Name(pair.mean(), 0.74, -8, text, self._theme.red))

    def _flagged_absorption(self) -> None:
        if isinstance(fit := self._spectrum.continuum, str):
            return
        from fiberscope.spenderq.absorption.masking import absorption_mask

        arm = self._spectrum.merged
        flags = absorption_mask(arm.wave, arm.flux, arm.ivar, fit.observed(arm.wave)[0], fit.z)
        for left, right in flagged_ranges(arm.wave, flags[0]):
            self.boxes.append(Box(left, right, self._theme.orange, 0.9, 0.018, 0.04))

    def _lines(self, layers: frozenset[str], z: float) -> None:
        theme, knows_z = self._theme, z != 0 or self._spectrum.get("Z") is not None
        colours = {"emission": theme.muted, "absorption": theme.red} if knows_z else {}
        chosen = [
            (line, colour)
            for kind, colour in (colours | {"sky": theme.yellow}).items()
            for line in lines(kind, z, minor="minor" in layers)
            if kind in layers and self._first <= line.wave <= self._last
        ]
        for line, colour in sorted(chosen, key=lambda pair: (not pair[0].major, pair[0].kind)):
            self.ticks.append(Tick(line.wave, colour, 0.25, 0, 0.94))
            if line.name != "OH":  # which has too many lines
                self.names.append(Name(line.wave, 1, 7, line.name, colour, _ROW))
