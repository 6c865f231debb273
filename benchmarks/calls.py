"""CPU time and peak memory of the filters, table exports and plots, at three sizes.

usage: python -m benchmarks.calls WORKDIR [--sizes NAME...]
"""

import argparse
import json
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SIZES = {"tiny": (1, 200), "usual": (10, 4105), "large": (100, 4105)}  # tiles, spectra in each
FILTER = "z > 1 and snr >= 2 and spectype == 'qso' and not labelled"


def measure(folder: Path, size: str) -> dict:
    """By call, its CPU seconds and the process's peak MB so far. The smallest calls come first."""
    import fiberscope as f
    from benchmarks.generated import generate
    from fiberscope import plot
    from fiberscope.dashboard.report import write_report

    w = generate(folder / f"calls-{size}", *SIZES[size])
    sky = {"x": "RA", "y": "DEC", "colour": "Z"}
    calls = {
        "select": lambda: f.select(w, FILTER),
        "candidates.xlsx": lambda: f.export_candidates(w, folder / "out.xlsx"),
        "spectra.parquet": lambda: f.export_spectra(w, folder / "out.parquet"),
        "spectra.csv": lambda: f.export_spectra(w, folder / "out.csv"),
        "spectra.fits": lambda: f.export_spectra(w, folder / "out.fits"),
        "spectra.fits, filtered": lambda: f.export_spectra(w, folder / "out.fits", where=FILTER),
        "report": lambda: write_report(f.Survey(w), folder / "out.html"),
        "survey.pdf": lambda: plot.save(plot.survey(w), folder / "out.pdf"),
        "map.pdf": lambda: plot.save(plot.embedding(w.table(), **sky), folder / "out.pdf"),
    }
    figures = {}
    for name, call in calls.items():
        started = time.process_time()
        call()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
        figures[name] = round(time.process_time() - started, 2), peak
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    given, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        print(json.dumps({n: pool.submit(measure, given.workdir, n).result() for n in given.sizes}))
