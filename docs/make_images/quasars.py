"""The pictures of guides/quasars.md, methods/spenderq.md and methods/absorption.md, from mocks.

usage: PYTHONPATH=. python docs/make_images/quasars.py [screen | NAME...]
"""

import io
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import uniform_filter1d

import fiberscope
from benchmarks.continua_families import with_families
from fiberscope.assets import BUNDLED_MODEL
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.quasars.latent_map import embed_latents
from fiberscope.simulate.healpix import TRUTH_WAVE
from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.absorption.forest import usual_depth
from fiberscope.spenderq.compact.outflow_lines import LINE_WAVE
from fiberscope.spenderq.inference import decode
from fiberscope.spenderq.measuring import absorption_of, measure
from fiberscope.spenderq.model import load_model
from fiberscope.spenderq.rest_frame import WAVE, rebin
from fiberscope.transitions import DOUBLETS, LYA

IMAGES = Path(__file__).parent.parent / "images"
NAMES = (
    "bins continuum shapes forest outflow fault leftovers map troughs line damped deltas doublet"
)
REST, FLUX = "Rest wavelength (Å)", "Flux (10⁻¹⁷ erg/s/cm²/Å)"
BLUE, ORANGE, GREY = LIGHT.blue, LIGHT.orange, LIGHT.muted


def save(name, content=None):
    if content is None:
        for axes in plt.gcf().axes:
            if axes.get_legend_handles_labels()[0]:
                axes.legend(frameon=False, fontsize=8, markerscale=3)
        plt.savefig(content := io.BytesIO())
        plt.close()
    Image.open(content).convert("RGB").quantize(96).save(
        IMAGES / f"quasars-{name}.png", optimize=True
    )


def panels(count=1):
    return plt.subplots(1, count, figsize=(9, 2.8), layout="constrained")[1]


class Pictures:
    def __init__(self):
        self.model = load_model(BUNDLED_MODEL)
        self.network = self.model.members[0]
        self.spectra, self.truth = with_families(
            1500, np.random.default_rng(1), ["nitrogen-loud", "inflow"], 0.04, brightness=4
        )
        self.rows = measure(self.model, self.spectra).assign(FAMILY=self.truth["family"])
        self.plain = self.rows.query("FAMILY == 'ordinary' and QSO_Z > 2.8 and QSO_SNR < 12")

    def quasar(self, rows, by="QSO_SNR"):
        """The first's row, rest wavelengths, flux, continuum and its error, and absorption."""
        row = rows.nlargest(1, by).iloc[0]
        arm = self.spectra.take([row.name]).merged()
        continuum, std = decode(self.model, self.rows.loc[[row.name]]).observed(arm.wave)
        absorbed = absorption_of(self.model, row, arm.wave)
        return row, arm.wave / (1 + row.QSO_Z), arm.flux[0], continuum[0], std[0], absorbed

    def bins(self):
        row, rest, flux, *_ = self.quasar(self.plain)
        arm, axes = self.spectra.take([row.name]).merged(), panels()
        mean, weight = rebin(arm.wave, arm.flux, arm.ivar, np.array([row.QSO_Z]))
        axes.plot(rest, flux, color="0.8", lw=0.4, label="Pixels")
        axes.step(WAVE, np.where(weight, mean, np.nan)[0], where="mid", color=BLUE, label="Bins")
        axes.set(xlim=(1000, 2100), ylim=(-2, 1.3 * mean.max()), xlabel=REST, ylabel=FLUX)

    def continuum(self):
        row, rest, flux, continuum, std, _ = self.quasar(self.plain)
        axes = panels()
        axes.plot(rest, uniform_filter1d(flux, 5), color="0.7", lw=0.5, label="Spectrum")
        axes.fill_between(rest, continuum - std, continuum + std, color=ORANGE, alpha=0.3, lw=0)
        axes.plot(rest, continuum, color=ORANGE, label="Continuum, ±1σ")
        axes.plot(TRUTH_WAVE, self.truth["continuum"][row.name], "k:", label="The simulator's")
        axes.set(xlim=(rest[0], 2000), xlabel=REST, ylabel=FLUX)

    def shapes(self):
        for number, axes in enumerate(panels(3)):
            for amount, colour in ((-1.5, BLUE), (0, "k"), (1.5, ORANGE)):
                code = amount * np.eye(self.network.code_size, dtype="f4")[[5 + number]]
                curve = self.network.decode(code)[0]
                axes.plot(self.network.rest_wave, curve, color=colour, label=f"{amount:g}σ")
            axes.set(xlim=(1000, 2000), xlabel=REST, title=f"Emission latent {number + 1}")

    def forest(self):
        left, right = panels(2)
        for z, colour in ((2.5, BLUE), (3.5, ORANGE), (4.5, "k")):
            depth = self.network.forest(np.array([z]))[0][0]
            left.plot(WAVE[: len(depth)], np.exp(-depth), color=colour, label=f"z = {z}")
        left.set(xlabel=REST, ylabel="Mean transmission", ylim=(0, 1.05))
        clear = self.rows.query("FAMILY == 'ordinary' and 2.3 < QSO_Z < 2.7").nlargest(
            30, "QSO_SNR"
        )
        found = [self.quasar(clear.loc[[number]])[1:4] for number in clear.index]
        ratio = np.hstack([(flux / c)[np.abs(rest - 1115) < 70] for rest, flux, c in found])
        right.hist(ratio, np.linspace(-0.2, 1.4, 65), color=BLUE)
        right.axvline(1, color="k", ls=":")
        right.set(xlabel="Flux over continuum, in clear forests", ylabel="Pixels")

    def outflow(self):
        top, bottom = plt.subplots(2, figsize=(9, 5), layout="constrained")[1]
        names, colours = ("Mean", "Factor 1", "Factor 2"), ("k", ORANGE, BLUE)
        for k, (name, colour) in enumerate(zip(names, colours, strict=True)):
            top.plot(LINE_WAVE, self.network.lines.strengths[k] - 0.2 * k, color=colour, label=name)
        for name, wave in {
            "Si IV": 1400,
            "C IV": 1549,
            "Al III": 1859,
            "Fe II": 2390,
            "Mg II": 2799,
        }.items():
            top.annotate(name, (wave + 8, 0.25), color=GREY)
        top.set(xlim=(1150, 2950), ylabel="Line strength, offset")
        iron = self.rows.query("FAMILY == 'FeLoBAL' and QSO_Z < 2.4 and QSO_SNR > 5")
        _, rest, flux, continuum, _, absorbed = self.quasar(iron, "BAL_WIDTH")
        bottom.plot(rest, uniform_filter1d(flux, 7), color="0.7", lw=0.5, label="Spectrum")
        bottom.plot(rest, continuum, color=ORANGE, label="Continuum")
        bottom.plot(rest, continuum * absorbed.bal, color=BLUE, label="With the outflow")
        bottom.set(
            xlim=(1150, 2950),
            ylim=(0, 1.3 * continuum[rest > 1300].max()),
            xlabel=REST,
            ylabel=FLUX,
        )

    def fault(self):
        families = self.rows.query("2.75 < QSO_Z < 2.85 and QSO_SNR < 15").groupby("FAMILY")
        for axes, family in zip(panels(2), ("ordinary", "HiBAL"), strict=True):
            row = families.get_group(family).nlargest(1, "QSO_SNR")
            spectrum, rest = self.spectra.take(row.index), self.quasar(row)[1]
            blue = spectrum.arms["B"].flux
            blue -= 0.45 * np.median(blue[0, -500:])
            [found] = measure(self.model, spectrum).itertuples()
            axes.plot(rest, uniform_filter1d(spectrum.merged().flux[0], 9), color="0.5", lw=0.5)
            axes.axvspan(rest[0], rest[blue.shape[1]], color=BLUE, alpha=0.1, label="Too faint")
            title = f"{family}: BAL_PROBABILITY {found.BAL_PROBABILITY:.2f}"
            axes.set(xlim=(1230, 2000), xlabel=REST, ylabel=FLUX, title=title)
            axes.set_ylim(0, 5 * np.median(spectrum.arms["R"].flux))

    def leftovers(self):
        left, right = panels(2)
        row, rest, flux, continuum, *_ = self.quasar(
            self.rows.query("FAMILY == 'inflow' and QSO_SNR < 10")
        )
        left.plot(rest, uniform_filter1d(flux / continuum - 1, 15), color=BLUE)
        left.set(xlim=(1230, 2000), ylim=(-0.9, 0.4), xlabel=REST, ylabel="Flux over continuum − 1")
        halves = zip(np.split(row.LATENT[22:], 2), (1, -1), (ORANGE, BLUE), strict=True)
        for half, sign, colour in halves:
            right.bar(
                range(31), sign * half, color=colour, label="Emission" if sign > 0 else "Absorption"
            )
        right.set_xticks(
            [0, 4, 9, 14, 18, 25, 29], [1060, 1300, 1545, 1920, 2800, "Region", "Width"]
        )
        right.set(ylabel="Leftover latents", ylim=(-6, 3))

    def map(self):
        left, right = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")[1]
        xy, cluster = embed_latents(np.stack(self.rows["LATENT"]))
        for family, members in pd.DataFrame(xy).groupby(self.rows["FAMILY"]):
            colour = "0.75" if family == "ordinary" else None
            left.plot(members[0], members[1], ".", ms=3, color=colour, label=family)
        right.scatter(*xy.T, s=4, c=cluster % 20, cmap="tab20")
        for number, place in pd.DataFrame(xy).groupby(cluster).median().iterrows():
            right.annotate(str(number), place)
        for axes in (left, right):
            axes.set(xticks=[], yticks=[])

    def troughs(self):
        bals = self.rows.query("FAMILY == 'HiBAL' and 3000 < BAL_WIDTH < 4500 and QSO_SNR < 12")
        row, rest, flux, continuum, *_ = self.quasar(bals)
        axes = panels()
        axes.plot(LIGHT_SPEED * (1 - rest / 1549), flux / continuum, color="0.4", lw=0.5)
        for number, trough in enumerate(row.OUTFLOWS):
            label = "Fitted troughs" * (not number)
            axes.axvspan(
                trough["v_min"], trough["v_max"], color=BLUE, alpha=0.15, lw=0, label=label
            )
        axes.hlines(
            [0.9] * len(row.TROUGHS),
            *pd.DataFrame(row.TROUGHS).T.values,
            ORANGE,
            lw=3,
            label="AI's",
        )
        axes.axvline(row.BAL_SPEED, color=BLUE, label="BAL_SPEED")
        axes.set(
            xlim=(27000, -3000), ylim=(-0.1, 1.4), xlabel="Speed (km/s)", ylabel="Transmission"
        )

    def line(self):
        row, rest, flux, continuum, *_ = self.quasar(self.plain)
        axes, ends = panels(), np.log([1455, 1702.5])
        law = np.exp(
            np.interp(np.log(rest), ends, np.interp(ends, np.log(rest), np.log(continuum)))
        )
        axes.plot(rest, flux, color="0.8", lw=0.4)
        axes.plot(rest, continuum, color=ORANGE, label="Continuum")
        axes.plot(rest, law, "k:", label="Power law")
        axes.fill_between(
            rest, law, continuum, np.abs(rest - 1550) < 50, color=BLUE, alpha=0.3, label="C IV"
        )
        axes.fill_between(
            rest, law, continuum, np.abs(rest - 1635) < 15, color="k", alpha=0.4, label="He II"
        )
        axes.axvline(
            1549.48 * (1 - row.CIV_BLUESHIFT / LIGHT_SPEED), color=BLUE, label="Half its flux"
        )
        top = 1.3 * continuum[np.abs(rest - 1550) < 50].max()
        axes.set(xlim=(1445, 1705), ylim=(0.2 * top, top), xlabel=REST, ylabel=FLUX)

    def _with_damped(self):
        def is_plain(row):
            return any(
                20.5 < s["nhi"] < 21 and 1080 < LYA * (1 + s["z"]) / (1 + row.QSO_Z) < 1160
                for s in row.DLAS
            )

        rows = self.rows.query("FAMILY == 'ordinary' and QSO_Z > 2.5 and QSO_SNR < 20")
        return self.quasar(rows[[is_plain(row) for row in rows.itertuples()]])

    def damped(self):
        _, rest, flux, continuum, _, absorbed = self._with_damped()
        axes = panels()
        axes.plot(rest, flux / continuum, color="0.5", lw=0.5, label="Forest")
        axes.plot(rest, absorbed.damped, color=BLUE, lw=2, label="T")
        axes.set(xlim=(1040, 1200), ylim=(-0.2, 1.5), xlabel=REST, ylabel="Transmission")

    def deltas(self):
        row, rest, flux, continuum, _, absorbed = self._with_damped()
        left, right = panels(2)
        wave, inside = rest * (1 + row.QSO_Z), (rest > 1040) & (rest < 1205)
        expected = continuum * np.exp(-usual_depth(wave, LYA)) * absorbed.damped.clip(0.8)
        left.plot(wave[inside], flux[inside], color="0.6", lw=0.5)
        left.plot(wave[inside], continuum[inside], color=ORANGE, label="Continuum")
        left.plot(wave[inside], expected[inside], color=BLUE, label="CONT")
        delta = np.where(absorbed.damped > 0.8, flux / expected - 1, np.nan)
        right.plot(wave[inside], delta[inside], color=BLUE, lw=0.5)
        left.set(xlabel="Observed wavelength (Å)", ylabel=FLUX)
        right.set(xlabel="Observed wavelength (Å)", ylabel="δ, without the damped system")

    def doublet(self):
        found = self.plain["ABSORBERS"].explode().dropna()
        found = found[[each["species"] == "CIV" and 0.3 < each["ew"] < 0.6 for each in found]]
        best = int(np.argmax([each["significance"] for each in found]))
        row, rest, flux, continuum, *_ = self.quasar(self.rows.loc[[found.index[best]]])
        axes, lines = panels(), np.array(DOUBLETS["CIV"]) * (1 + found.iloc[best]["z"])
        axes.step(rest * (1 + row.QSO_Z), flux / continuum, where="mid", color="0.3")
        axes.vlines(lines, 1.2, 1.35, BLUE, label="C IV 1548 and 1551")
        axes.set(
            xlim=(lines[0] - 30, lines[1] + 30),
            ylim=(0, 1.4),
            xlabel="Observed wavelength (Å)",
            ylabel="Transmission",
        )


def screen():
    from playwright.sync_api import sync_playwright

    from tests.browsers import find_browser
    from tests.dashboard.inspect.driver import Screen
    from tests.serving import serving

    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        fiberscope.simulate_quasars(folder / "mock", count=1000, brightness=2)
        fiberscope.scan(folder / "mock", folder / "w", quasars_only=True, workers=1)
        cluster = fiberscope.describe_clusters(folder / "w").nlargest(1, "LOBAL")["CLUSTER"].item()
        browser = playwright.chromium.launch(executable_path=find_browser(), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1366, "height": 650})
        with serving(folder / "w") as server:
            Screen(page).sign("vera").open(server.link("quasars", cluster=cluster, beside="stack"))
            page.wait_for_timeout(3000)
            save("screen", io.BytesIO(page.screenshot()))


if __name__ == "__main__":
    if sys.argv[1:] == ["screen"]:
        screen()
    else:
        plt.rcParams.update({"font.size": 9, "lines.linewidth": 1.1, "savefig.dpi": 100})
        plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
        pictures = Pictures()
        for name in sys.argv[1:] or NAMES.split():
            getattr(pictures, name)()
            save(name)
