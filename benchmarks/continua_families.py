"""Families of quasars that neither the simulator nor the network knows of, and whether they gather.

usage: python -m benchmarks.continua_families WORKDIR [--train]
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import fiberscope
from fiberscope.io.desi_writer import write_coadd, write_redrock
from fiberscope.simulate.healpix import TRUTH_WAVE, mock_quasars
from fiberscope.spectra import LIGHT_SPEED, Spectra

SHARE = 0.02  # of each family


def lines(rest, centres, heights, sigma, speed=0.0):
    """Gaussians of `sigma` km/s, moved `speed` km/s to the blue."""
    offset = LIGHT_SPEED * np.log(rest[:, None] / np.array(centres)) + speed
    return np.exp(-0.5 * (offset / sigma) ** 2) @ np.array(heights, float)


def emitting(centres, heights, sigmas):
    return lambda rest, u: 1 + u(0.7, 1.4) * lines(rest, centres, heights, u(*sigmas))


def absorbing(centres, depths, sigmas, speeds):
    return lambda rest, u: np.exp(
        -u(0.7, 1.4) * lines(rest, centres, depths, u(*sigmas), u(*speeds))
    )


# Each gives a factor on the continuum. The method was developed on the first four only.
FAMILIES = {
    "nitrogen-loud": emitting([1240, 1486, 1750], [0.8, 0.5, 0.6], (700, 1200)),
    "associated absorber": absorbing(
        [1216, 1239, 1243, 1394, 1403, 1548, 1551],
        [3, 1, 1, 0.7, 0.5, 2, 1.5],
        (130, 250),
        (-300, 1500),
    ),
    "dust bump": absorbing([2175], [0.45], (15000, 22000), (-2000, 2000)),
    "very fast outflow": absorbing([1240, 1549], [0.5, 0.7], (1500, 3000), (38000, 55000)),
    "inflow": absorbing([1240, 1397, 1549], [0.6, 0.4, 1], (1000, 2000), (-11000, -6000)),
    "Fe III emitter": emitting(
        [1895, 1914, 1926, 2040, 2075], [0.3, 0.4, 0.3, 0.3, 0.5], (900, 1500)
    ),
    "helium-loud": emitting([1085, 1640, 2734, 3204], [0.4, 1.3, 0.2, 0.4], (800, 1500)),
    "double-peaked": emitting(
        [1522, 1577, 1876, 1942, 2751, 2848], [0.6, 0.6, 0.3, 0.3, 0.4, 0.4], (1000, 1600)
    ),
    "Mg II absorber": absorbing(
        [1855, 1863, 2796, 2804], [0.6, 0.5, 1.2, 1.1], (400, 800), (0, 3000)
    ),
    "reddened": lambda rest, u: np.exp(-u(1.5, 2.5) * ((rest / 1700) ** -1.2 - 1)),
}


def with_families(count, rng, names=tuple(FAMILIES), share=SHARE, **options):
    """`mock_quasars`, with a `family` for each: one of `names`, a BAL type, or "ordinary"."""
    spectra, truth = mock_quasars(count, rng, **options)
    family = np.where(truth["bal_type"] == "", "ordinary", truth["bal_type"])
    family = truth["family"] = family.astype("U20")
    chosen = np.flatnonzero((family == "ordinary") & (rng.random(count) < share * len(names)))
    family[chosen] = rng.choice(names, len(chosen))
    for row in chosen:
        factor, stretch = FAMILIES[family[row]], 1 + truth["true_z"][row]
        rest = np.geomspace(500, 7000, 16000)
        curve = factor(rest, rng.uniform)
        for arm in spectra.arms.values():
            change = np.interp(arm.wave / stretch, rest, curve)
            emitted = np.interp(arm.wave / stretch, TRUTH_WAVE, truth["continuum"][row])
            kept = change.clip(max=1)  # absorption leaves the noise as it was
            noise = rng.standard_normal(len(kept)) * np.sqrt((1 - kept**2) / arm.ivar[row])
            arm.flux[row] = arm.flux[row] * kept + noise + (change - kept) * emitted
    return spectra, truth


def alike(latent, family):
    """For each family, the share of its members' ten nearest neighbours that are members too."""
    nearest = KDTree(latent).query(latent, 11)[1][:, 1:]
    return pd.Series((family[nearest] == family[:, None]).mean(axis=1)).groupby(family).mean()


def write(folder, count, names=tuple(FAMILIES), seed=3):
    """Write quasars with 1.6 < z < 4.3, and return each one's answers."""
    answers = []
    for number in range(count // 250):
        rng = np.random.default_rng([seed, number])
        spectra, truth = with_families(250, rng, names, redshifts=(1.6, 4.3), brightness=2)
        ids = 10**15 + 250 * number + np.arange(250)
        targets = spectra.targets.assign(TARGETID=ids, RA=150.0, DEC=2.0, OBJTYPE="TGT")
        write_coadd(folder / f"coadd-main-dark-{number}.fits", Spectra(spectra.arms, targets), {})
        write_redrock(folder / f"redrock-main-dark-{number}.fits", targets)
        columns = {name: truth[name] for name in ("family", "bal_speed", "bal_ew", "true_z")}
        answers.append(pd.DataFrame(columns | {"TARGETID": ids}))
    return pd.concat(answers)


def score(workspace, answers):
    """Among quasars with an S/N above 2."""
    quasars = fiberscope.quasar_catalogue(workspace).query("QSO_SNR > 2").merge(answers)
    latent = np.stack(fiberscope.Workspace(workspace).lookup(quasars, ["LATENT"])["LATENT"])
    leader = quasars.groupby("CLUSTER")["family"].transform(lambda names: names.mode()[0])
    own = (leader == quasars["family"]) & (quasars["CLUSTER"] >= 0)
    figures = {
        "alike": alike(latent, quasars["family"].to_numpy()),
        "cluster_purity": own.groupby(leader).mean(),
        "cluster_recall": own.groupby(quasars["family"]).mean(),
    }
    return pd.DataFrame(figures).fillna(0).round(2).to_dict("index")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--train", action="store_true", help="in place of the bundled model")
    given = parser.parse_args()
    data, listed = given.workdir / "families", given.workdir / "families.parquet"
    if not listed.exists():
        write(data, 8000).to_parquet(listed)
    model = given.workdir / "model-families" if given.train else None
    if model:
        fiberscope.train(data, model)
    workspace = given.workdir / f"workspace-families-{'trained' if model else 'bundled'}"
    fiberscope.scan(data, workspace, model=model, quasars_only=True)
    print(json.dumps(score(workspace, pd.read_parquet(listed))))
