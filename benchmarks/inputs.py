"""CPU seconds and peak memory of taking in lists, files and arrays: tiny, usual and ten times that.

Each call runs in a fork of its own, after a first one on the tiny input.

usage: python -m benchmarks.inputs WORKDIR [CASE...]
"""

import argparse
import json
import multiprocessing
import resource
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.opening import make_inputs
from fiberscope import Spectra, Workspace, assess, reconstruct, scan
from fiberscope.io.conversion import as_spectra
from fiberscope.io.desi_writer import write_coadd
from fiberscope.io.target_lists import read_targets
from fiberscope.scanning import opening
from fiberscope.scanning.gathering import first_view
from fiberscope.scanning.scanner import Scanner
from fiberscope.workspace.lists import find_targets
from tests.samples import make_spectra

SIZES = 2, 200, 2000  # spectra
WAVE = np.linspace(3600, 9800, 4000)


def flux_of(count: int) -> np.ndarray:
    return np.random.default_rng(0).normal(5, 1, (count, len(WAVE)))


def arrays(count: int) -> Spectra:
    ivar = np.ones(len(WAVE))
    return Spectra.from_arrays(WAVE, flux_of(count), ivar, Z=2.5, SPECTYPE="QSO")


class Cases:
    """Each public method prepares its input, and returns the call to time."""

    def __init__(self, data: Path, count: int, scratch: Path) -> None:
        self._data, self._count, self._scratch = data, count, scratch

    def _list(self, *columns: str) -> Path:
        table = pd.read_csv(self._data / "production/truth.csv").sample(self._count, random_state=0)
        table[list(columns)].to_csv(path := self._scratch / "list.csv", index=False)
        return path

    def _folder(self) -> Path:
        if not (folder := self._data / f"loose-{self._count}").exists():
            (self._scratch / "loose").mkdir()
            for number, flux in enumerate(flux_of(self._count)):
                table = pd.DataFrame({"wave": WAVE[::2], "flux": flux[::2], "error": 1}).round(3)
                table.to_csv(self._scratch / f"loose/{number}.csv", index=False)
            shutil.move(self._scratch / "loose", folder)
        return folder

    def read_list(self):
        path = self._list("TARGETID", "TILEID", "FIBER")
        return lambda: read_targets(path)

    def open_list(self):
        scanner = Scanner(self._scratch / "w", targets=self._list("TARGETID"))
        return lambda: first_view(scanner, [self._data / "production"])

    def scan_list(self):
        path = self._list("TARGETID")
        return lambda: scan(self._data / "production", self._scratch / "w", targets=path)

    def paste_list(self):
        self.open_list()()
        text = self._list("TARGETID").read_text()
        return lambda: opening.add_list(Workspace(self._scratch / "w"), "", text)

    def search_box(self):
        self.open_list()()
        text = " ".join(self._list("TARGETID").read_text().split()[1:])
        return lambda: find_targets(self._scratch / "w", text)

    def open_folder(self):
        folder = self._folder()
        return lambda: first_view(Scanner(self._scratch / "w"), [folder])

    def scan_folder(self):
        folder = self._folder()
        return lambda: scan(folder, self._scratch / "w")

    def drop_file(self):
        """A tenth as many, as 200 are the limit of 20 MB."""
        write_coadd(path := self._scratch / "a.fits", make_spectra(self._count // 10 or 1), {})
        workspace = Workspace(self._scratch / "w", create=True)
        return lambda: opening.add_file(workspace, path.name, path.read_bytes())

    def arrays_without_errors(self):
        flux = flux_of(self._count)
        return lambda: Spectra.from_arrays(WAVE, flux)

    def specutils_objects(self):
        from astropy import units
        from astropy.nddata import StdDevUncertainty
        from specutils import Spectrum

        axis, error = WAVE * units.AA, StdDevUncertainty(np.ones(len(WAVE)))
        things = [
            Spectrum(flux * units.uJy, spectral_axis=axis, uncertainty=error)
            for flux in flux_of(self._count)
        ]
        return lambda: as_spectra(things)

    def scan_arrays(self):
        spectra = arrays(self._count)
        return lambda: scan(spectra, self._scratch / "w")

    def assess_arrays(self):
        spectra = arrays(self._count)
        return lambda: assess(spectra)

    def reconstruct_arrays(self):
        spectra = arrays(self._count)
        return lambda: reconstruct(spectra)


def measure(data: Path, name: str, count: int, results) -> None:
    opening.scan_behind = lambda *_, **__: None  # timed as scan_list and scan_arrays
    for size in (2, count):
        with tempfile.TemporaryDirectory() as scratch:
            call = getattr(Cases(data, size, Path(scratch)), name)()
            started = time.process_time()
            call()
            seconds = time.process_time() - started
    results.send((round(seconds, 2), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("cases", nargs="*", default=[n for n in vars(Cases) if n[0] != "_"])
    arguments, forks = parser.parse_args(), multiprocessing.get_context("fork")
    if not (data := arguments.workdir / "opening").exists():
        (making := forks.Process(target=make_inputs, args=[data])).start()
        making.join()
    for name in arguments.cases:
        found = {}
        for count in SIZES:
            ours, theirs = forks.Pipe()
            forks.Process(target=measure, args=(data, name, count, theirs)).start()
            theirs.close()
            found[count] = "{} CPU-s, {} MB".format(*ours.recv())
        print(json.dumps({name: found}), flush=True)
