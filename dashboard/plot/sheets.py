"""Contact sheets: many spectra, small, on pages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fiberscope.dashboard.plot import spectra
from fiberscope.dashboard.plot.curves import FLUX_LABEL
from fiberscope.dashboard.plot.saving import PAGE_WIDTH, draw_page, journal_style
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
    panels = []
    for one in loaded:
        drawn = spectra.picture_of(one, LIGHT, "flux", _LAYERS, smoothing)
        stretch = spectra.stretch_of(one, rest and one.get("Z") is not None)
        panels.append(spectra.draw_spectrum(drawn, None, LIGHT, stretch, spectra.title_of(one)))
    rows = -(-len(panels) // COLUMNS)
    page = draw_page(panels, (rows, COLUMNS), (PAGE_WIDTH, 0.3 + rows * _ROW_HEIGHT))
    for axes, one in zip(page.axes, loaded, strict=True):
        axes.set(xlabel="", ylabel="")
        axes.set_title(axes.get_title(), size=6, pad=2)
        axes.tick_params(labelsize=6, length=2)
        if one.get("WAVE_MIN") is not None:
            stretch = 1 + one.redshift() * rest
            ends = one.get("WAVE_MIN") / stretch, one.get("WAVE_MAX") / stretch
            axes.axvspan(*ends, color=LIGHT.anomaly, alpha=0.12, linewidth=0.5)
    page.supxlabel((spectra.REST if rest else spectra.OBSERVED).pprint_label, size=8)
    page.supylabel(FLUX_LABEL if rows > 1 else "Flux", size=8)
    return page
