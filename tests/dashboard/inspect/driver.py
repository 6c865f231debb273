"""Working the Inspect and Quasars screens as a user does, and reading what they show."""

import numpy as np

PATIENCE = 120_000  # ms: a loaded machine is slow to compile Datashader's kernels

_SETTLED = """() => document.body?.dataset.pending === "0"
    && !document.querySelector(".view:not([hidden]) [aria-busy=true]")"""
_PLOT = """(root) => Bokeh.index.roots
    .filter((view) => view.el?.closest(`[data-root=${root}]`))
    .flatMap((view) => [view, ...view.child_views]).find((view) => view.frame)"""


class Screen:
    def __init__(self, page):
        self.page = page
        page.set_default_timeout(PATIENCE)

    def open(self, url):
        self.page.goto(url)
        return self.settle()

    def settle(self):
        """Wait until every action is answered and every view is drawn."""
        self.page.wait_for_function(_SETTLED)
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        return self

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name).first.click()
        self.settle()

    def text(self, name):
        return " ".join(self.page.get_by_role("status", name=name).inner_text().split())

    @property
    def targetid(self):
        return int(self.page.locator("#targetid").inner_text())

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
