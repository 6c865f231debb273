"""Calibrate the default linking length: which one selects 1.5% of simulated tiles, by their size.

usage: python -m benchmarks.linking_length
"""

import json

import numpy as np

from fiberscope.qa.embedding.recipes import linking_length
from fiberscope.qa.embedding.selection import MIN_GROUP, embed_flux, group_sizes
from fiberscope.simulate.petals import Tile, mock_tile

TARGET = 0.015
TILES = {500: 6, 150: 8, 50: 12, 15: 24}  # by fibers per petal


def share(maps: list[np.ndarray], length: float) -> float:
    return float(np.mean([(group_sizes(xy, length) < MIN_GROUP).mean() for xy in maps]))


def calibrate(fibers: int, tiles: int) -> dict:
    maps = []
    for index in range(tiles):
        program = ("dark", "bright")[index % 2]
        spectra = mock_tile(Tile(1000 + index, 77, program, fibers_per_petal=fibers))
        table = embed_flux([arm.flux for arm in spectra.arms.values()])
        maps.append(table[["UMAP_X", "UMAP_Y"]].to_numpy())
    count = round(np.mean([len(xy) for xy in maps]))
    best = min(np.geomspace(0.1, 2, 150), key=lambda length: abs(share(maps, length) - TARGET))
    default = linking_length(count)
    return {
        "spectra": count,
        "best_length": round(best, 3),
        "default_length": round(default, 3),
        "share_dark": round(share(maps[::2], default), 4),
        "share_bright": round(share(maps[1::2], default), 4),
    }


if __name__ == "__main__":
    print(json.dumps([calibrate(*size) for size in TILES.items()], indent=1))
