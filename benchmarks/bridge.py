"""Why a key press has a channel of its own: the same change of spectrum, by it and by stock Panel.

python -m benchmarks.bridge WORKDIR

Both pages hold a heading, a form, twelve thumbnails and a Bokeh plot of nine curves, all made
beforehand, so only their way to the screen is timed. The stock page has HTML panes and widgets, and
changes them together inside `pn.io.hold`.
"""

import json
import sys
from contextlib import redirect_stdout
from itertools import count

import numpy as np
import panel as pn
from bokeh.models import ColumnDataSource, Range1d
from playwright.sync_api import sync_playwright

from fiberscope.dashboard.inspect.views.thumbnail import sketch
from fiberscope.dashboard.runtime.bridge import Bridge, Update, packed
from fiberscope.dashboard.runtime.markup import asset
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.smoothing import smooth, smoothed_noise
from tests.browsers import find_browser
from tests.samples import make_spectra
from tests.serving import free_port, serving

PRESSES = 60
TAGS = ["arm step", "z emission", "negative blue", "BAL", "DLA", "wrong redshift", "rare object"]

_PAGE = """{% extends base %}{% block contents %}
<button onclick="fiberscope.send('next')">Next</button><i id="waiting"></i>
<div data-slot="heading"></div><div data-slot="queue"></div><div data-slot="form"></div>
{{ embed(roots.plot) }}{{ embed(roots.channel) }}
<script>window.fiberscope = {}; {{ scripts | safe }}</script>{% endblock %}"""

# From the click to the end of the frame that has the new heading, thumbnails and curves; and
# whether a frame on the way had the name of one spectrum over the curves of another.
_TIMER = """(number) => {
    const deep = (root) => [...root.querySelectorAll("*:not(svg *)")]
        .flatMap((each) => (each.shadowRoot ? [each, ...deep(each.shadowRoot)] : [each]));
    const hosts = (window.hosts ??= ["heading", "queue"].map((name) => {
        const root = deep(document).find((each) => each.matches(`.${name}`)).getRootNode();
        return () => Number(root.querySelector(`.${name}`)?.dataset.number);
    }));
    const plot = [...Bokeh.index.all_views()].find((view) => view.frame);
    let drawn = number - 1, clicked = 0, torn = false;
    const painted = () => (drawn = plot.model.renderers[0].data_source.data.number[0]);
    plot.repainted.connect(painted);
    addEventListener("pointerup", (event) => (clicked = event.timeStamp), { once: true });
    window.result = new Promise((resolve) => {
        // An observer of sizes runs last in a frame, so it sees what that frame will show.
        const probe = document.body.appendChild(document.createElement("div"));
        probe.style.cssText = "position: fixed; top: 0; width: 1px";
        const next = () => requestAnimationFrame(() => (probe.style.height = `${++frames % 2}px`));
        let frames = 0;
        new ResizeObserver((_, observer) => {
            const [named, listed] = hosts.map((read) => read());
            torn ||= named !== drawn;
            if (![named, listed, drawn].every((each) => each === number)) return next();
            observer.disconnect();
            plot.repainted.disconnect(painted);
            setTimeout(() => resolve([performance.now() - clicked, torn]));
        }).observe(probe);
    });
}"""


def contents():
    """For each spectrum: its HTML by slot, and its curves."""
    spectra = make_spectra(PRESSES + 12)
    merged = spectra.merged()
    sketches = [sketch(merged.take([row])) for row in range(len(spectra))]
    for number in range(PRESSES + 1):
        cards = [
            f'<span style="display:inline-block;width:100px;fill:none;stroke:{colour}">{svg}</span>'
            for row, svg in list(enumerate(sketches))[number - number % 12 :][:12]
            for colour in ["red" if row == number else "blue"]
        ]
        html = {
            "heading": f'<h1 class="heading" data-number="{number}">Spectrum {number}</h1>',
            "queue": f'<div class="queue" data-number="{number}">{"".join(cards)}</div>',
        }
        curves = {"wave": [], "values": []}
        for arm in spectra.arms.values():
            flux, ivar = arm.flux[number], arm.ivar[number]
            for values, step in (
                (flux, 1),
                (smooth(flux, ivar, 5), 2),
                (smoothed_noise(ivar, 5), 2),
            ):
                curves["wave"].append(arm.wave[::step].astype("f4"))
                curves["values"].append(values[::step].astype("f4"))
        yield html, curves | {"number": [number] * 9}


def figure(curves, **options):
    source = ColumnDataSource(curves, **options)
    ranges = {"x_range": Range1d(3600, 9824), "y_range": Range1d(-1, 12)}
    plot = LIGHT.figure(width=980, height=400, sizing_mode="fixed", lod_threshold=None, **ranges)
    plot.multi_line("wave", "values", source=source)
    return plot, source


def stock_page(spectra):
    (html, curves), numbers = spectra[0], count(1)
    plot, source = figure(curves)
    panes = {slot: pn.pane.HTML(text, disable_math=True) for slot, text in html.items()}
    tags, comment = pn.widgets.CheckButtonGroup(options=TAGS), pn.widgets.TextAreaInput()

    @pn.io.hold()
    def advance(_):
        number = next(numbers)
        html, source.data = spectra[number]
        tags.value, comment.value = [TAGS[number % 7]], f"Comment {number}"
        for slot, text in html.items():
            panes[slot].object = text

    button = pn.widgets.Button(label="Next", on_click=advance)
    return pn.Column(button, *panes.values(), pn.Row(tags, comment), plot)


def bridge_page(spectra):
    plot, source = figure(spectra[0][1], syncable=False)
    numbers = count()

    def answer(message):
        update = Update(answers=message["number"])
        if message["action"] != "poll":
            number = next(numbers)
            html, curves = spectra[number]
            boxes = (
                f"<input type=checkbox {'checked' * (t == TAGS[number % 7])}>{t}" for t in TAGS
            )
            update.html = html | {"form": f"{''.join(boxes)}<textarea>Comment {number}</textarea>"}
            data = curves | {name: packed(curves[name]) for name in ("wave", "values")}
            update.models = [(source, {"data": data})]
        bridge.send(update)

    bridge = Bridge(pn.state.curdoc, answer)
    page = pn.Template(
        _PAGE, items={"plot": pn.pane.Bokeh(plot), "channel": pn.pane.Bokeh(bridge.model)}
    )
    page.add_variable("scripts", asset("inspect/morph.js") + asset("inspect/bridge.js"))
    return page


def serve(port):
    spectra = list(contents())
    pages = {"stock": lambda: stock_page(spectra), "bridge": lambda: bridge_page(spectra)}
    origin = f"127.0.0.1:{port}"
    options = {"show": False, "start": False, "verbose": False, "websocket_origin": origin}
    server = pn.serve(pages, port=port, address="127.0.0.1", **options)
    server.start()
    print(f"fiberscope is at http://{origin}/")
    server.io_loop.start()


def measure(page, url):
    page.goto(url)
    page.locator(".heading").wait_for()
    page.wait_for_function("[...Bokeh.index.all_views()].some((view) => view.frame)")
    results = []
    for number in range(1, PRESSES + 1):
        page.wait_for_timeout(200)
        page.evaluate(_TIMER, number)
        page.get_by_role("button", name="Next").click()
        results.append(page.evaluate("result"))
    times, torn = np.array(results, float).T
    median, worst = np.percentile(times, [50, 95]).round().tolist()
    return {"runs": PRESSES, "median_ms": median, "p95_ms": worst, "torn": int(torn.sum())}


def main():
    command = [sys.executable, "-m", "benchmarks.bridge", "--serve", str(free_port())]
    with sync_playwright() as playwright, redirect_stdout(sys.stderr):
        browser = playwright.chromium.launch(executable_path=find_browser(), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        with serving("", command=command) as served:
            results = {name: measure(page, served.link(name)) for name in ("stock", "bridge")}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    serve(int(sys.argv[2])) if sys.argv[1:2] == ["--serve"] else main()
