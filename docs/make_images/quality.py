"""The figures of methods/quality.md, from one simulated tile.

usage: python docs/make_images/quality.py
"""

import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter1d

from fiberscope.auditing.planting import KINDS, plant
from fiberscope.qa.assess import assess
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence
from fiberscope.qa.faults.filters import Filters
from fiberscope.simulate.petals import Tile, mock_tile

IMAGES = Path(__file__).parent.parent / "images"
BLUE, ORANGE, GREY = "#1f62b8", "#d95f02", "#b0b4ba"
WAVE, FLUX = "Observed wavelength (Å)", "Flux (10⁻¹⁷ erg/s/cm²/Å)"
plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False})


def figure(rows=1, columns=1, height=2.8, **options):
    return plt.subplots(rows, columns, figsize=(9, height), layout="constrained", **options)[1]


def save(name):
    plt.savefig(buffer := io.BytesIO(), dpi=100)
    picture = Image.open(buffer).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
    picture.save(IMAGES / f"quality-{name}.png", optimize=True)
    plt.close()


def draw(axes, spectra, row, smooth=5, colour=GREY):
    for arm in spectra.arms.values():
        axes.plot(arm.wave, uniform_filter1d(arm.flux[row], smooth), color=colour, linewidth=0.5)


def the_map(table, faulty):
    axes, small = figure(height=4), table["FOF_CANDIDATE"].to_numpy(bool)
    xy = table[["UMAP_X", "UMAP_Y"]].to_numpy()
    axes.scatter(*xy.T, 6, GREY, label="Spectra")
    axes.scatter(*xy[faulty].T, 12, ORANGE, label="With a fault")
    axes.scatter(*xy[small].T, 50, "none", edgecolors=BLUE, label="In a group of under 5")
    axes.set(xlabel="UMAP_X", ylabel="UMAP_Y")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    save("map")


def the_model(spectra, evidence, row):
    axes, bins = figure(), evidence.bins
    draw(axes, spectra, row)
    axes.plot(bins.wave, np.where(bins.weight[row], bins.flux[row], np.nan), ".", label="Bins")
    axes.plot(bins.wave, evidence.models.flux[row], color=ORANGE, label="Model")
    axes.set(xlabel=WAVE, ylabel=FLUX, ylim=np.array([-0.3, 1.6]) * bins.flux[row].max())
    axes.legend(ncols=2)
    save("model")


def the_peers(evidence, row):
    filters, bins, models = Filters(evidence), evidence.bins, evidence.models
    found = filters.measure(np.arange(evidence.count), bins.flux, models.flux)
    tests, peers = (filters.width == 8) & (filters.edge == 0), evidence.alike.of(np.array([row]))[0]
    wave, share = bins.wave[filters.centre[tests]], (found.size / found.level)[:, tests]
    axes = figure()
    axes.plot(wave, share[peers[peers >= 0]].T, color=GREY, linewidth=0.5)[0].set_label("Its peers")
    axes.plot(wave, share[row], color=ORANGE, label="The same galaxy")
    axes.set(xlabel=WAVE, ylabel="Departure / level")
    axes.legend(ncols=2)
    save("peers")


def the_peaks(spectra, evidence, row):
    axes, peaks = figure(), evidence.peaks.take(evidence.peaks["row"] == row)
    draw(axes, spectra, row, smooth=1)
    top = 1.3 * peaks["height"].max()
    marks = ((True, BLUE, "A line at its redshift"), (False, ORANGE, "No line"))
    for expected, colour, label in marks:
        waves = peaks["wave"][peaks["expected"] == expected]
        axes.plot(waves, np.full(len(waves), 1.3 * top), "v", color=colour, label=label)
    axes.set(xlabel=WAVE, ylabel=FLUX, xlim=(5800, 9800), ylim=(-top / 3, 1.8 * top))
    axes.legend(ncols=2, loc="upper left")
    save("peaks")


def the_score(table, faulty):
    axes, at = figure(), np.linspace(0, 10, 101)
    for rows, colour, label in ((faulty, ORANGE, "With a fault"), (~faulty, BLUE, "Healthy")):
        axes.plot(at, [(table["SCORE"][rows] >= s).mean() for s in at], color=colour, label=label)
    axes.plot(at, 10 ** (-at / 2), "--", color=GREY, label="What SCORE states")
    axes.axvline(CONSTANTS.threshold, color="black", linewidth=0.5)
    axes.set(xlabel="SCORE", ylabel="Share that reach it", yscale="log", ylim=(1e-4, 1.3))
    axes.legend()
    save("score")


def the_audit(spectra, row):
    for axes, kind in zip(figure(5, 2, 6, sharex=True, sharey=True).flat, KINDS, strict=True):
        copy = spectra.take([row])
        plant(copy, 0, kind, 32, np.random.default_rng(4))
        draw(axes, copy, 0, 9, ORANGE)
        draw(axes, spectra, row, 9)
        axes.set_title(kind, loc="left", fontsize=10)
        axes.set(xlim=(3600, 6000), ylim=(-2.5, 3.5))
    plt.gcf().supxlabel(WAVE, fontsize=10)
    plt.gcf().supylabel(FLUX, fontsize=10)
    save("audit")


def main():
    spectra = mock_tile(Tile(seed=3, fibers_per_petal=250))
    faulty = spectra.targets["FAULT"].notna().to_numpy(copy=True)
    healthy = spectra.targets[~faulty].query("abs(Z - TRUE_Z) < 0.001 and 0.7 < Z < 0.9")
    passive, young = healthy.groupby("CLASS")["FLUX_Z"].idxmax()[["lrg", "elg"]]
    the_audit(spectra, passive)
    red, infrared = spectra.arms["R"], spectra.arms["Z"]
    red.flux[passive] += 0.9 * np.exp(-0.5 * ((red.wave - 6300) / 60) ** 2)
    infrared.flux[young] += 4 * np.exp(-0.5 * ((infrared.wave - 8560) / 1.2) ** 2)
    faulty[[passive, young]] = True
    table, evidence = assess(spectra).table, Evidence(spectra)
    the_map(table, faulty)
    the_model(spectra, evidence, passive)
    the_peers(evidence, passive)
    the_peaks(spectra, evidence, young)
    the_score(table, faulty)


if __name__ == "__main__":
    main()
