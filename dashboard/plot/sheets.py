"""Contact sheets: many spectra, small, on pages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fiberscope.dashboard.plot import spectra
from fiberscope.dashboard.plot.curves import FLUX_LABEL
from fiberscope.dashboard.plot.saving import PAGE_WIDTH, journal_style
from fiberscope.dashboard.plot.style import DRAWING
from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum, SpectrumCache
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.spectra import Observation
from fiberscope.workspace import Workspace

COLUMNS, ROWS = 3, 8
MAX_SPECTRA = {".pdf": 20 * COLUMNS * ROWS, ".png": 120, ".svg": 120}  # only a PDF has pages
_ROW_HEIGHT = 1.12  # inches
_SMOOTHING = 10.0  # Å
_LAYERS = frozenset({"continuum"})


def contact_sheet(
    workspace: Workspace | PathLike,
    rows: pd.DataFrame | Sequence[int],
    out: PathLike,
    *,
    rest: bool = False,
    smoothing: float = _SMOOTHING,
) -> Path:
    """Write up to 480 spectra as a PDF, 24 to a page; or up to 120 as one PNG or SVG.

    Args:
        workspace: What was scanned.
        rows: Stored rows, such as an `Inspector`'s `selection`; or TARGETIDs.
        out: The file.
        rest: In the rest frame, for those that have a redshift.
        smoothing: The Gaussian's σ, in Å.
    """
    workspace = Workspace(workspace)
    workspace.check_output(out)
    wanted = spectra.observations(workspace, rows)
    write_sheet(SpectrumCache(workspace), wanted, Path(out), rest, smoothing)
    return Path(out)


def check_size(count: int, suffix: str) -> None:
    if suffix not in MAX_SPECTRA:
        raise InputError(f"End a contact sheet's name in one of {', '.join(MAX_SPECTRA)}")
    if not 0 < count <= MAX_SPECTRA[suffix]:
        raise InputError(
            f"A contact sheet as {suffix} takes 1 to {MAX_SPECTRA[suffix]} spectra, not {count:,}"
        )


def write_sheet(
    cache: SpectrumCache,
    wanted: Sequence[Observation],
    out: Path,
    rest: bool,
    smoothing: float = _SMOOTHING,
) -> None:
    """`contact_sheet`, of spectra as `cache` lets its visitor see them."""
    from matplotlib.backends.backend_pdf import PdfPages

    check_size(len(wanted), suffix := out.suffix.lower())

    size = COLUMNS * ROWS if suffix == ".pdf" else len(wanted)
    with atomic(out) as draft:
        document = PdfPages(draft) if suffix == ".pdf" else None
        for start in range(0, len(wanted), size):
            loaded = cache.get_many(wanted[start : start + size])
            with DRAWING, journal_style():  # a page at a time, as other visitors wait for these
                page = _page(loaded, rest, smoothing)
                if document is None:
                    page.savefig(draft, dpi=200)
                else:
                    document.savefig(page)
        if document is not None:
            with DRAWING, journal_style():  # the fonts are written last
                document.close()


def _page(loaded: list[LoadedSpectrum], rest: bool, smoothing: float) -> Any:
    """In plain matplotlib with fixed margins, which is three times as quick as `draw_page`."""
    from matplotlib.figure import Figure

    rows = -(-len(loaded) // COLUMNS)
    height = 0.3 + rows * _ROW_HEIGHT
    page = Figure((PAGE_WIDTH, height))
    margins = {"left": 0.08, "right": 0.99, "bottom": 0.4 / height, "top": 1 - 0.16 / height}
    grid = page.add_gridspec(rows, COLUMNS, wspace=0.18, hspace=0.42, **margins)
    for number, one in enumerate(loaded):
        axes = page.add_subplot(grid[divmod(number, COLUMNS)])
        drawn = spectra.picture_of(one, LIGHT, "flux", _LAYERS, smoothing)
        stretch = spectra.stretch_of(one, rest and one.get("Z") is not None) or 1
        for curve in drawn.curves:
            axes.plot(curve.wave / stretch, curve.values, c=curve.colour, lw=0.6 * curve.width)
        if one.get("WAVE_MIN") is not None:
            ends = one.get("WAVE_MIN") / stretch, one.get("WAVE_MAX") / stretch
            axes.axvspan(*ends, color=LIGHT.anomaly, alpha=0.12, linewidth=0.5)
        first, last = drawn.span()
        axes.set(xlim=(first / stretch, last / stretch), ylim=drawn.limits(first, last))
        axes.set_title(spectra.title_of(one), size=6, pad=2, y=1)
        axes.tick_params(labelsize=6, length=2, pad=2)
        axes.locator_params(nbins=4)
    label = (spectra.REST if rest else spectra.OBSERVED).pprint_label
    page.supxlabel(label, size=8, y=0.05 / height)
    page.supylabel(FLUX_LABEL if rows > 1 else "Flux", size=8, x=0.005)
    return page
