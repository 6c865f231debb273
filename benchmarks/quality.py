"""How well the detector finds and names faults, and how faithful the fast map is.

usage: python -m benchmarks.quality WORKDIR [--yardstick DIR] [--data DIR] [--seed 8643]

The independent tiles are made once, in WORKDIR/faulty and WORKDIR/clean (4 GB).
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.manifold import trustworthiness
from sklearn.metrics import average_precision_score, roc_auc_score

from fiberscope.io.batches import find_batches
from fiberscope.io.reading import read_batch
from fiberscope.qa.embedding.recipes import Recipe
from fiberscope.qa.embedding.selection import embed_flux
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.detector import detect, run_checks
from fiberscope.qa.faults.evidence import Evidence
from fiberscope.simulate.petals import Tile, mock_tile
from fiberscope.simulate.tiles import FAULT_SETS
from fiberscope.spectra import Spectra
from tests.qa.planting import plant, real_desi, spoil_stars

TILES, PROGRAMS = 4, ("dark", "bright")  # in turn
VARIANTS = {
    "table_1": Recipe("paper"),
    "authors_code": Recipe("paper", neighbours=100, linking_length=0.25),
    "default": Recipe(),
}
MAP_SEEDS = (42, 43)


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
    return {name: round(float(value), 4) for name, value in found.items()} | {
        "recalls": recalls,
        "checks": what_each_check_adds(table),
        "healthy_reaching": {at: round((table["SCORE"][~faulty] >= at).mean(), 4) for at in (2, 4)},
    }


def what_each_check_adds(table: pd.DataFrame) -> dict:
    """By check: the faults that it finds, those that no other finds, and its false alarms."""
    tripped, faulty = table.filter(like="check ") >= CONSTANTS.threshold, table["FAULT"].notna()
    alone = tripped.sum(axis=1) == 1
    return {
        name: [int(own[rows].sum()) for rows in (faulty, faulty & alone, ~faulty)]
        for name, own in tripped.items()
    }


def scored(spectra: Spectra) -> pd.DataFrame:
    answers = spectra.targets.drop(columns=["WAVE_MIN", "WAVE_MAX"], errors="ignore")
    by_check = {
        f"check {name}": np.max([result.score for result in results], axis=0)
        for name, results in run_checks(Evidence(spectra))[0].items()
        if results
    }
    return answers.join(detect(spectra).table).assign(**by_check)


def own_spectra(seed: int, **options) -> Iterator[Spectra]:
    for index in range(TILES):
        yield mock_tile(Tile(1000 + index, seed, PROGRAMS[index % 2], **options))


def own_tiles(seed: int, **options) -> list[pd.DataFrame]:
    return [scored(tile) for tile in own_spectra(seed, **options)]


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
        table = embed_flux(parts, Recipe(recipe))
        xy = table[["UMAP_X", "UMAP_Y"]].to_numpy()
        for count in (15, Recipe.neighbours):
            value = trustworthiness(distance, xy, n_neighbors=count, metric="precomputed")
            result[f"{recipe}_k{count}"] = round(value, 4)
        result[f"{recipe}_fof_share"] = round(table["FOF_CANDIDATE"].mean(), 4)
    return result


def small_groups(spectra: Spectra) -> pd.DataFrame:
    """FAULT, and whether each variant of the paper's selection takes a spectrum, at each seed."""
    parts = [arm.flux for arm in spectra.arms.values()]
    chosen = {"FAULT": spectra.targets["FAULT"]}
    for (name, recipe), seed in product(VARIANTS.items(), MAP_SEEDS):
        table = embed_flux(parts, recipe, seed=seed)
        chosen[f"{name} {seed}"] = table["FOF_CANDIDATE"].astype(bool)
    return pd.DataFrame(chosen)


def papers_selection(tiles: Iterator[Spectra]) -> dict:
    """Purity and recall of each variant at each seed, and the overlap of the two seeds' lists."""
    table = pd.concat((small_groups(tile) for tile in tiles), keys=PROGRAMS * (TILES // 2))
    faulty, result = table["FAULT"].notna(), {}
    for name in VARIANTS:
        first, second = (table[f"{name} {seed}"] for seed in MAP_SEEDS)
        result[name] = {
            "selected": first.groupby(level=0).mean().round(4).to_dict(),
            "purity": [round(faulty[each].mean(), 3) for each in (first, second)],
            "recall": [round(each[faulty].mean(), 3) for each in (first, second)],
            "in_both_of_either": round((first & second).sum() / (first | second).sum(), 3),
        }
    return result | {"faults": int(faulty.sum())}


def tiles_in(folder: Path) -> Iterator[Spectra]:
    """The tiles of a folder, with the answers of its truth.csv as a FAULT column."""
    truth = pd.read_csv(folder / "truth.csv")[["TARGETID", "FAULT"]]
    for batch in find_batches([folder / "tiles"])[0]:
        spectra = read_batch(batch)
        yield Spectra(spectra.arms, spectra.targets.merge(truth, "left", "TARGETID"))


def independent_mocks(yardstick: Path, workdir: Path, seed: int) -> dict:
    faulty, clean = workdir / "faulty", workdir / "clean"
    options = {faulty: [f"--seed={seed}"], clean: [f"--seed={seed + 1}", "--faulty-share=0"]}
    for folder, own in options.items():
        if not (folder / "truth.csv").exists():
            maker = [sys.executable, yardstick / "make_tiles.py", folder, f"--count={TILES}"]
            subprocess.run([*maker, *own], check=True, stdout=sys.stderr)
    tables, maps = zip(*((scored(t), faithfulness(t)) for t in tiles_in(faulty)), strict=True)
    shares = [round(scored(tile)["CANDIDATE"].mean(), 4) for tile in tiles_in(clean)]
    result = figures(pd.concat(tables)) | {"clean_shares": shares, "maps": maps}
    return result | {"papers_selection": papers_selection(tiles_in(faulty))}


def planted_stars(folder: Path, seed: int) -> dict:
    """Our own faults in real stars. Development planted only in the even rows, so take the odd."""
    stars, rng = read_batch(find_batches([folder / "stars"])[0][0]), np.random.default_rng(seed)
    rows = rng.permutation(np.arange(1, len(stars), 2)).reshape(10, -1)
    return figures(pd.concat(scored(spoil_stars(stars, each, seed)) for each in rows[:5]))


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
    results["own"]["papers_selection"] = papers_selection(own_spectra(args.seed))
    if args.yardstick:
        results["independent"] = independent_mocks(args.yardstick, args.workdir, args.seed)
    if args.data:
        results["planted_stars"] = planted_stars(args.data / "real", args.seed)
        results["real"] = real_spectra(args.data / "real", args.seed)
    print(json.dumps(results, indent=1, ensure_ascii=False))
