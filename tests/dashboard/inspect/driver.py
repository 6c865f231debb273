"""Working the Inspect and Quasars screens as a user does, and reading what they show."""

import numpy as np

from tests.serving import give_name

PATIENCE = 120_000  # ms: for a loaded machine

_SETTLED = """() => document.body?.dataset.pending === "0" && !document.querySelector(".turning")
    && !document.querySelector(".view:not([hidden]) [aria-busy=true]")"""
_PLOT = """(root) => Bokeh.index.roots
    .find((view) => view.el?.closest(`[data-root=${root}], .root#${root}`))"""
# What sticks out of its panel or the window, is cut short, or lies on other text.
_FLAWS = """() => {
    const faults = [];
    const texts = [];
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode, parent = node.parentElement, range = new Range();
        if (!node.data.trim() || !parent.checkVisibility({ visibilityProperty: true })) continue;
        if (parent.closest("select, textarea, #tips, .scrolls")) continue;
        range.selectNode(node);
        const frame = parent.closest(".thumbnail, .card, header").getBoundingClientRect();
        for (const box of range.getClientRects()) {
            const out = box.left < frame.left || box.right > Math.min(frame.right, innerWidth)
                || box.top < frame.top || box.bottom > Math.min(frame.bottom + 1, innerHeight);
            if (out) faults.push(`cut: ${node.data}`);
            const hit = texts.find(([, { left, right, top, bottom }]) =>
                box.left + 1 < right && left + 1 < box.right
                && box.top + 3 < bottom && top + 3 < box.bottom);
            if (hit) faults.push(`${node.data} lies on ${hit[0]}`);
            texts.push([node.data, box]);
        }
    }
    const whole = "html, main, header, #label :is(input, textarea)";
    for (const each of document.querySelectorAll(whole)) {
        if (each.scrollWidth > each.clientWidth + 1 || each.scrollHeight > each.clientHeight + 1) {
            faults.push(`scrolls: ${each.name ?? each.tagName}`);
        }
    }
    return faults;
}"""


class Screen:
    def __init__(self, page):
        self.page = page

    def sign(self, inspector):
        """Be this inspector, from the next page on."""
        self.inspector = inspector
        give_name(self.page, inspector)
        return self

    def labels(self, store, campaign=None):
        """This inspector's, by TARGETID."""
        return {key.targetid: label for key, label in store.own(self.inspector, campaign).items()}

    def open(self, url):
        self.page.goto(url)
        return self.settle()

    def settle(self):
        """Wait until every action is answered and every view is drawn."""
        self.page.wait_for_function(_SETTLED, polling=10)
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        return self

    def await_twin(self):
        """Wait until the next spectrum has been drawn ahead."""
        self.page.wait_for_function("document.querySelector('#twin.ready') && true", polling=10)
        return self

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name).first.click()
        self.settle()

    def search(self, text):
        self.page.get_by_label("Go to").fill(text)
        self.press("Enter")

    def text(self, name):
        return " ".join(self.read(f"[role=status][aria-label='{name}']").split())

    def read(self, selector, attribute="innerText"):
        return self.page.evaluate(f"(css) => document.querySelector(css)?.{attribute}", selector)

    def point(self, selector):
        """A click of the mouse, in either browser."""
        x, y, width, height = self.box(selector)
        self.page.mouse.click(x + width / 2, y + height / 2)
        self.settle()

    def box(self, selector):
        box = self.read(selector, "getBoundingClientRect().toJSON()")
        return [box[name] for name in ("x", "y", "width", "height")]

    def flaws(self):
        return self.settle().page.evaluate(_FLAWS)

    def poll(self):
        """What the page does every few seconds."""
        self.page.evaluate("fiberscope.send('poll')")
        return self.settle()

    @property
    def targetid(self):
        return int(self.read("#targetid"))

    def on_plot(self, root, expression, argument=None):
        """The value of JavaScript in which `plot` is Bokeh's view of a figure."""
        script = f"(argument) => {{ const plot = ({_PLOT})({root!r}); return {expression} }}"
        return self.page.evaluate(script, argument)

    def column(self, root, name, having):
        """A column of the figure's source that has the column `having`."""
        data = "plot.model.renderers.map((r) => r.data_source.data).find((d) => argument[1] in d)"
        plain = "(v) => ArrayBuffer.isView(v) ? Array.from(v) : v"
        return self.on_plot(root, f"Array.from({data}[argument[0]], {plain})", [name, having])

    def curves(self, root="spectrum"):
        waves, values = (self.column(root, name, "values") for name in ("wave", "values"))
        return [(np.array(w), np.array(v, float)) for w, v in zip(waves, values, strict=True)]

    def names(self):
        """The wavelength of each name written on the spectrum."""
        texts, waves = (self.column("spectrum", name, "text") for name in ("text", "wave"))
        return dict(zip(texts, waves, strict=True))

    def span(self):
        """The wavelengths in view."""
        return self.on_plot("spectrum", "[plot.model.x_range.start, plot.model.x_range.end]")

    def places(self, points):
        """Where points of the map are on the page."""
        self.page.get_by_text("Drawing the map").wait_for(state="detached")
        return self.on_plot(
            "map",
            """argument.map(([x, y]) => {
                const { left, top } = plot.el.getBoundingClientRect();
                return [left + plot.frame.x_scale.compute(x), top + plot.frame.y_scale.compute(y)];
            })""",
            np.array(points, float).tolist(),
        )

    def drag(self, points):
        first, *rest = self.places(points)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for place in rest:
            self.page.mouse.move(*place, steps=4)
        self.page.mouse.up()
        self.settle()

    def download(self, name):
        with self.page.expect_download() as download:
            self.click(name, "menuitem")
        return download.value.path()
