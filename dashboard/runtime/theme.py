"""The light and dark palettes, which colour both the CSS and the plots.

Hues follow Okabe and Ito's colour-blind-safe set, and no meaning rests on hue alone.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import interp_palette
from bokeh.plotting import figure

FONT = "Inter, system-ui, -apple-system, Segoe UI, Helvetica, Arial, sans-serif"
# Lightness runs one way along each, so they read in grey too.
_RAMPS = {
    "light": ("#b4d3de", "#62abd0", "#3a6fbb", "#4a3590", "#260c3f"),
    "dark": ("#34456e", "#3577b3", "#3fb2b4", "#a9dc87", "#fdf2a3"),
}


@dataclass(frozen=True)
class Theme:
    """Each colour is also a CSS variable: `accent_soft` is `var(--accent-soft)`."""

    name: str
    page: str
    surface: str
    raised: str
    rule: str
    grid: str
    text: str
    muted: str
    faint: str
    accent: str
    accent_soft: str
    on_accent: str
    anomaly: str
    average: str
    unsure: str
    caution: str
    caution_soft: str
    blue: str
    orange: str
    green: str
    purple: str
    sky: str
    red: str
    yellow: str

    @property
    def categories(self) -> list[str]:
        """Colours for classes, in the order to use them."""
        return [self.blue, self.orange, self.green, self.purple, self.sky, self.red, self.yellow]

    @cached_property
    def ramp(self) -> list[str]:
        """256 colours for numbers, low to high. High values stand out most against the surface."""
        return list(interp_palette(_RAMPS[self.name], 256))

    def tint(self, colour: str, strength: float) -> str:
        """What `colour` looks like on the surface at an opacity of `strength`."""
        pairs = zip(bytes.fromhex(colour[1:]), bytes.fromhex(self.surface[1:]), strict=True)
        return "#" + bytes(round(back + strength * (front - back)) for front, back in pairs).hex()

    def css_variables(self) -> str:
        colours = (field.name for field in fields(self) if field.name != "name")
        pairs = "".join(f"--{name.replace('_', '-')}:{getattr(self, name)};" for name in colours)
        return f":root{{color-scheme:{self.name};--font:{FONT};{pairs}}}"

    def figure(self, **options: Any) -> Any:
        """A Bokeh figure in this theme. It takes `bokeh.plotting.figure`'s options."""
        defaults: dict[str, Any] = {
            "sizing_mode": "stretch_both",
            "toolbar_location": None,
            "tools": "",
        }
        plot: Any = figure(**defaults | options)
        self.style(plot)
        return plot

    def style(self, plot: Any) -> None:
        """Put a Bokeh figure in this theme, with the legend and colour bar that it has by now."""
        plot.update(background_fill_color=None, border_fill_color=None, outline_line_color=None)
        plot.toolbar.logo = None
        plot.grid.grid_line_color = self.grid
        if plot.title is not None:
            plot.title.update(text_color=self.text, text_font=FONT, text_font_size="13px")
        for axis in plot.axis:
            axis.update(**self.axis_style())
        for legend in plot.legend:
            legend.update(background_fill_color=self.surface, border_line_color=None, title=None)
            legend.update(**self._small("label"))
        for bar in (each for each in plot.right if isinstance(each, ColorBar)):
            bar.update(
                background_fill_color=None, **self._small("title") | self._small("major_label")
            )

    def axis_style(self) -> dict[str, Any]:
        return {
            "axis_line_color": self.rule,
            "major_tick_line_color": self.faint,
            "minor_tick_line_color": None,
            "major_tick_in": 0,
            "major_tick_out": 4,
            **self._small("major_label"),
            **self._small("axis_label"),
        }

    def _small(self, part: str) -> dict[str, Any]:
        text = {"color": self.muted, "font": FONT, "font_size": "11px", "font_style": "normal"}
        return {f"{part}_text_{name}": value for name, value in text.items()}


LIGHT = Theme(
    name="light",
    page="#eef0f4",
    surface="#ffffff",
    raised="#f4f5f8",
    rule="#d9dde5",
    grid="#eef0f4",
    text="#1b2230",
    muted="#5a6477",
    faint="#a6aebd",
    accent="#1f62b8",
    accent_soft="#e4eefb",
    on_accent="#ffffff",
    anomaly="#c44b00",
    average="#0b6fae",
    unsure="#6d6f7b",
    caution="#8a5300",
    caution_soft="#fdf1d9",
    blue="#1668b3",
    orange="#e08a00",
    green="#00866a",
    purple="#a4518e",
    sky="#4aa8dd",
    red="#cf4f0a",
    yellow="#a89a12",
)

DARK = Theme(
    name="dark",
    page="#0e1117",
    surface="#171b24",
    raised="#202633",
    rule="#2e3646",
    grid="#202633",
    text="#e4e8f0",
    muted="#9aa5b8",
    faint="#566074",
    accent="#78b2f7",
    accent_soft="#1c2f4a",
    on_accent="#0e1117",
    anomaly="#ff9152",
    average="#62b8ee",
    unsure="#b0b3c0",
    caution="#f2c265",
    caution_soft="#362c16",
    blue="#6aaef5",
    orange="#f5ad33",
    green="#3cc7a2",
    purple="#de94c6",
    sky="#a5dcf7",
    red="#ff8547",
    yellow="#e6db55",
)

THEMES = {theme.name: theme for theme in (LIGHT, DARK)}
