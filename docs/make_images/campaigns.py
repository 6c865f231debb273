"""The pictures of guides/campaign.md and methods/statistics.md, from made-up labels.

usage: PYTHONPATH=. python docs/make_images/campaigns.py
"""

import io
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import stats

import fiberscope as fs
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.labels.estimates import Share, Unit, weighted_share
from fiberscope.labels.label import Entry, observations_of
from tests.browsers import find_browser
from tests.labels.paper import CATALOGUE, TABLE_2, VERDICTS, paper_workspace
from tests.serving import give_name, serving

IMAGES = Path(__file__).parent.parent / "images"
TEAM = "ana", "ben", "chen"


def save(figure, name):
    figure.savefig(IMAGES / f"{name}.svg", metadata={"Date": None})
    plt.close(figure)


def exact_interval():
    figure, (left, right) = plt.subplots(1, 2)
    k, n, truth = 14, 20, np.linspace(0.001, 0.999, 500)
    share, counts = Share.of(k, n), np.arange(n + 1)
    left.plot(truth, stats.binom.sf(k - 1, n, truth), color=LIGHT.blue, label="14 or more")
    left.plot(truth, stats.binom.cdf(k, n, truth), color=LIGHT.orange, label="14 or fewer")
    left.axhline(0.025, color=LIGHT.muted, linestyle=":", label="2.5%")
    left.axvspan(share.low, share.high, color=LIGHT.accent_soft, label="Interval")
    left.set(xlabel="True fraction", ylabel="Probability", title="14 anomalies in 20 spectra")
    left.legend(loc="center left")
    low, high = fs.clopper_pearson(counts, n)
    holds = (low <= truth[:, None]) & (truth[:, None] <= high)
    right.plot(truth, (stats.binom.pmf(counts, n, truth[:, None]) * holds).sum(1), color=LIGHT.blue)
    right.axhline(0.95, color=LIGHT.muted, linestyle=":")
    right.set(xlabel="True fraction", ylabel="Coverage", title="How often it holds the truth")
    save(figure, "statistics-interval")


def weighting():
    figure, axes = plt.subplots()
    sizes, rates, drawn = np.array([900, 100]), np.array([0.8, 0.2]), 30
    fractions = np.random.default_rng(0).binomial(drawn, rates, (20_000, 2)) / drawn
    edges = np.arange(0.25, 1, 1 / 60) + 1 / 120
    for name, weights, colour in (
        ("Pooled", [1, 1], LIGHT.orange),
        ("Weighted", sizes, LIGHT.blue),
    ):
        values = np.average(fractions, 1, weights)
        axes.stairs(
            *np.histogram(values, edges[::2], density=True), fill=True, color=colour, label=name
        )
    axes.axvline(np.average(rates, weights=sizes), color=LIGHT.text, label="Truth")
    axes.set(xlabel="Estimated fraction", ylabel="Density of draws")
    axes.legend()
    save(figure, "statistics-weights")


def between_tiles():
    figure, axes = plt.subplots()
    rows = {f"{program} {tile}": Share.of(k, n) for program, tile, n, k, _ in TABLE_2}
    whole = weighted_share([Unit(program, n, n, k) for program, _, n, k, _ in TABLE_2], CATALOGUE)
    rows |= {"All, pooled": Share.of(whole.k, whole.n), "All, between tiles": whole}
    for name, share in rows.items():
        colour = LIGHT.anomaly if name.startswith("All") else LIGHT.blue
        axes.plot([share.low, share.high], [name, name], color=colour)
        axes.plot(share.fraction, name, "o", color=colour)
    axes.set(xlabel="Anomaly fraction, with its 95% interval", xlim=(0, 1))
    axes.invert_yaxis()
    save(figure, "statistics-tiles")


def staged(folder):
    """A campaign most of the way through, whose inspectors err one time in twelve."""
    store, rng = fs.LabelStore(paper_workspace(folder)), np.random.default_rng(0)
    sample = fs.random_sample(store.workspace, 150)
    fs.create_campaign(store, "purity", sample, lead="lea", inspectors=TEAM, hide_score=True)
    for name, done in zip(TEAM, (100, 88, 72), strict=True):
        keys = observations_of(fs.queue(store, "purity", name))[:done]
        anomalies = [(VERDICTS[key] == "Anomaly") ^ (rng.random() < 1 / 12) for key in keys]
        labels = (fs.Label("Anomaly" if anomaly else "Average") for anomaly in anomalies)
        store.add_entries(
            Entry(k, label, name, "purity") for k, label in zip(keys, labels, strict=True)
        )
    return store.workspace


def screens():
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(staged(Path(folder, "vi"))) as server,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=find_browser()).new_page()
        for image, name, query, height, shown in (
            ("campaigns", "lea", {}, 760, "#fractions"),
            ("campaign-form", "lea", {"new": 1}, 650, "nav .entry"),
            ("campaign-inspector", "chen", {}, 400, "#team"),
        ):
            give_name(page, name)
            page.set_viewport_size({"width": 1366, "height": height})
            page.goto(server.link("campaigns", **query))
            page.locator(shown).wait_for(timeout=120_000)
            picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            picture.quantize(256, Image.Quantize.FASTOCTREE).save(
                IMAGES / f"{image}.png", optimize=True
            )


if __name__ == "__main__":
    plt.rcParams.update(
        {"figure.figsize": (7.5, 2.9), "figure.constrained_layout.use": True, "font.size": 9}
        | {"svg.fonttype": "none", "svg.hashsalt": "", "legend.frameon": False}
        | {"axes.spines.top": False, "axes.spines.right": False}
    )
    exact_interval()
    weighting()
    between_tiles()
    screens()
