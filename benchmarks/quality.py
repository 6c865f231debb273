"""How well the detector finds and names faults, and how faithful the fast map is.

usage: python -m benchmarks.quality WORKDIR [--yardstick DIR] [--data DIR] [--seed 8643]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.manifold import trustworthiness
from sklearn.metrics import average_precision_score, roc_auc_score

from fiberscope.io.batches import find_batches
from fiberscope.io.reading import read_batch
from fiberscope.qa.embedding.selection import NEIGHBOURS, embed_flux
from fiberscope.qa.faults.detector import detect
from fiberscope.simulate.petals import Tile, mock_tile
from fiberscope.simulate.tiles import FAULT_SETS
from fiberscope.spectra import Spectra
from tests.qa.planting import plant, real_desi

TILES = 4  # half dark, half bright


def figures(table: pd.DataFrame) -> dict:
    """From FAULT, which is the answer, and SCORE, CANDIDATE and KIND."""
    faulty, flagged = table["FAULT"].notna(), table["CANDIDATE"]
    found = {
        "faults": faulty.sum(),
        "purity": faulty[flagged].mean(),
        "recall": flagged[faulty].mean(),
        "average_precision": average_precision_score(faulty, table["SCORE"]),
        "healthy_flagged": flagged[~faulty].mean(),
    }
    if table["FAULT"].isin(FAULT_SETS["paper"])[faulty].all():
        found["kind_right"] = (table["KIND"] == table["FAULT"])[faulty & flagged].mean()
    recalls = flagged.groupby(table["FAULT"]).mean().round(2).to_dict()
    return {name: round(float(value), 4) for name, value in found.items()} | {"recalls": recalls}


def scored(spectra: Spectra) -> pd.DataFrame:
    answers = spectra.targets.drop(columns=["WAVE_MIN", "WAVE_MAX"], errors="ignore")
    return answers.join(detect(spectra)[0])


def own_tiles(seed: int, **options) -> list[pd.DataFrame]:
    programs = ("dark", "bright")
    tiles = (Tile(1000 + index, seed, programs[index % 2], **options) for index in range(TILES))
    return [scored(mock_tile(tile)) for tile in tiles]


def own_mocks(seed: int) -> dict:
    result = {
        name: figures(pd.concat(own_tiles(seed + offset, faults=tuple(FAULT_SETS[name]))))
        for offset, name in enumerate(("paper", "other", "held_out"))
    }
    clean = own_tiles(seed + 3, fault_rate=0)
    result["clean_shares"] = [round(tile["CANDIDATE"].mean(), 4) for tile in clean]
    clean = pd.concat(clean)
    result["novelty_auc"] = round(roc_auc_score(clean["RARE"], clean["NOVELTY"].fillna(0)), 3)
    return result


def faithfulness(spectra: Spectra) -> dict:
    """Trustworthiness of our layout and of umap-learn's, and the share that each recipe selects."""
    parts = [arm.flux for arm in spectra.arms.values()]
    unit = np.hstack(parts)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    distance, result = (1 - unit @ unit.T).clip(0), {}
    for recipe in ("default", "paper"):
        table = embed_flux(parts, recipe=recipe)
        xy = table[["UMAP_X", "UMAP_Y"]].to_numpy()
        for count in (15, NEIGHBOURS):
            value = trustworthiness(distance, xy, n_neighbors=count, metric="precomputed")
            result[f"{recipe}_k{count}"] = round(value, 4)
        result[f"{recipe}_fof_share"] = round(table["FOF_CANDIDATE"].mean(), 4)
    return result


def independent_tiles(yardstick: Path, folder: Path, *options: str) -> Iterator[Spectra]:
    """Tiles from the independent maker, with the answers as a FAULT column."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as tiles:
        maker = [sys.executable, yardstick / "make_tiles.py", tiles, f"--count={TILES}"]
        subprocess.run([*maker, *options], check=True, stdout=sys.stderr)
        truth = pd.read_csv(Path(tiles, "truth.csv"))[["TARGETID", "FAULT"]]
        for batch in find_batches([tiles])[0]:
            spectra = read_batch(batch)
            yield Spectra(spectra.arms, spectra.targets.merge(truth, "left", "TARGETID"))


def independent_mocks(yardstick: Path, folder: Path, seed: int) -> dict:
    tiles = independent_tiles(yardstick, folder, f"--seed={seed}")
    tables, maps = zip(*((scored(tile), faithfulness(tile)) for tile in tiles), strict=True)
    clean = independent_tiles(yardstick, folder, f"--seed={seed + 1}", "--faulty-share=0")
    shares = [round(scored(tile)["CANDIDATE"].mean(), 4) for tile in clean]
    return figures(pd.concat(tables)) | {"clean_shares": shares, "maps": maps}


def real_spectra(folder: Path, seed: int) -> dict:
    """The reasons given for real spectra: DESI's planted in mock tiles and alone, and BOSS's."""
    real = real_desi(folder)
    tables = {"desi_alone": scored(real)}
    for program in ("dark", "bright"):
        planted = plant(real, mock_tile(Tile(seed=seed, program=program)))
        tables[f"desi_in_{program}"] = scored(planted)[: len(real)]
    plates = find_batches([folder / "boss"])[0]
    tables["boss"] = pd.concat(scored(read_batch(plate)) for plate in plates)
    return {
        name: {"spectra": len(table), "flagged": table["REASON"].dropna().tolist()}
        for name, table in tables.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--yardstick", type=Path, help="the folder of the independent mocks' maker")
    parser.add_argument("--data", type=Path, help="the folder that holds real/")
    parser.add_argument("--seed", type=int, default=8643)
    args = parser.parse_args()
    results = {"own": own_mocks(args.seed)}
    results["own"]["maps"] = [
        faithfulness(mock_tile(Tile(seed=args.seed, program=name))) for name in ("dark", "bright")
    ]
    if args.yardstick:
        results["independent"] = independent_mocks(args.yardstick, args.workdir, args.seed)
    if args.data:
        results["real"] = real_spectra(args.data / "real", args.seed)
    print(json.dumps(results, indent=1, ensure_ascii=False))
