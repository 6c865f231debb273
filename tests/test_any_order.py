"""Random sequences of what users do to a workspace, checked against a plain model of the result."""

import hashlib
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import fiberscope
from fiberscope.exports.kinds import export
from fiberscope.io.desi_writer import write_coadd, write_redrock
from tests.samples import make_spectra

TILES, NIGHTS, PETALS, FIBERS = (1, 2), (20220101, 20220102, 20220103), (0, 1), 6
GROUPS = {"cumulative": "thru{}", "pernight": "{}", "perexp": "exp{}"}  # one exposure a night
PICK = st.integers(0, 1000)


@cache
def petal_spectra(tile, petal, night):
    """Galaxies and one quasar. The first `night`-dependent few have a negative blue end."""
    spectra = make_spectra(FIBERS, tile=tile, petal=petal, seed=night)
    spectra.arms["B"].flux[: 1 + night % 2, :1000] -= 15
    spectra.targets.loc[FIBERS - 1, ["SPECTYPE", "Z"]] = "QSO", 2.6
    return spectra


def digest(path):
    return hashlib.sha256(path.read_bytes()).digest()


class Users(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.data = self.root / "data"
        self.workspace = fiberscope.Workspace(self.root / "w", create=True)
        self.store = fiberscope.LabelStore(self.workspace)
        self.petals = {}  # (group, tile, night): those scanned
        self.whole = set()  # the batches that hold more than their quasars
        self.corrected = set()  # and those scanned with the catalogue
        self.inputs = {}  # (folder, path within it): digest
        self.labels = []  # (observation, verdict)
        self.names = (f"name{number}" for number in range(1000))
        ids = [petal_spectra(t, p, NIGHTS[0]).targets["TARGETID"] for t in TILES for p in PETALS]
        last = pd.concat(each[-1:] for each in ids)
        self.catalogue = self.write_table(pd.DataFrame({"TARGETID": last, "Z": 2.7}))

    def teardown(self):
        self.store.close()
        shutil.rmtree(self.root)

    def write_table(self, table):
        path = self.root / f"{next(self.names)}.csv"
        table.to_csv(path, index=False)
        self.inputs["root", path.name] = digest(path)
        return path

    def input_paths(self):
        return {getattr(self, folder) / name: sum for (folder, name), sum in self.inputs.items()}

    def a_spectrum(self, pick):
        rows = self.workspace.table(columns=["PRODUCTION", "BATCH", "TARGETID", "SLOT"])
        return rows.iloc[[pick % len(rows)]]

    @initialize()
    def first_scan(self):
        self.scan("cumulative", 1, NIGHTS[1], PETALS, "")

    @rule(
        group=st.sampled_from(["cumulative", *GROUPS]),
        tile=st.sampled_from(TILES),
        night=st.sampled_from(NIGHTS),
        petals=st.sampled_from([PETALS, PETALS[:1], PETALS[1:]]),
        option=st.sampled_from(["", "", "redshifts", "quasars_only", "seed", "force", "reset"]),
    )
    def scan(self, group, tile, night, petals, option):
        coadds = []
        for petal in petals:
            name = f"{petal}-{tile}-{GROUPS[group].format(night)}.fits"
            coadds.append(coadd := self.data / f"tiles/{group}/{tile}/{night}/coadd-{name}")
            if not coadd.exists():
                spectra = petal_spectra(tile, petal, night)
                write_coadd(coadd, spectra, {"SPECPROD": "test", "NIGHT": night})
                write_redrock(redrock := coadd.with_name(f"redrock-{name}"), spectra.targets)
                for path in (coadd, redrock):
                    self.inputs["data", path.relative_to(self.data)] = digest(path)
        options = {"redshifts": self.catalogue, "quasars_only": True, "seed": 7, "force": True}
        options["reset"] = ["all"]
        chosen = {option: options[option]} if option else {}
        assert not fiberscope.scan(coadds, self.workspace, workers=1, **chosen).problems
        batch = group, tile, night
        if option == "reset" or (batch not in self.petals and option != "quasars_only"):
            self.whole.add(batch)
            self.corrected.discard(batch)
        if option == "redshifts":
            self.corrected.add(batch)
        self.petals.setdefault(batch, set()).update(petals)

    @rule()
    def move_the_data(self):
        self.data = self.data.rename(self.root / next(self.names))
        fiberscope.relocate(list(self.data.glob("tiles/*/*/*")), self.workspace)

    @rule(pick=PICK, verdict=st.sampled_from(["Anomaly", "Average"]))
    def import_a_table_that_names_nobody(self, pick, verdict):
        row = self.a_spectrum(pick)
        report = fiberscope.import_labels(
            self.workspace, self.write_table(row.assign(LABEL=verdict))
        )
        assert not report.refused
        self.labels.append((fiberscope.Observation.of(row.to_dict("records")[0]), verdict))

    @precondition(lambda self: self.labels)
    @rule()
    def import_our_own_export(self):
        fiberscope.export_labels(self.workspace, self.root / "labels.fits")
        report = fiberscope.import_labels(self.workspace, self.root / "labels.fits")
        assert (report.added, report.replaced, report.refused) == (0, 0, {})

    @precondition(lambda self: self.workspace.counted().batches["SPECTRA"].sum() > 1)
    @rule(seed=PICK)
    def run_a_campaign(self, seed):
        everything, name = fiberscope.Population("all"), next(self.names)
        sample = fiberscope.random_sample(self.workspace, 2, everything, seed=seed)
        fiberscope.create_campaign(self.store, name, sample, lead="ada")
        for observation in sample.strata:
            self.store.add(observation, "Unsure", inspector="ada", campaign=name)
            self.labels.append((observation, "Unsure"))

    @rule(what=st.sampled_from(["spectra", "tiles", "continua", "labels"]), pick=PICK)
    def export_over_something_precious(self, what, pick):
        files = sorted([*self.input_paths(), *self.workspace.path.rglob("*.*")])
        try:
            export(what, self.workspace, files[pick % len(files)])
        except fiberscope.InputError:
            return
        raise AssertionError(f"{files[pick % len(files)]} was replaced")

    def batches_that_count(self):
        scanned = self.whole or self.petals  # a batch of quasars alone would bend the rates
        for tile in TILES:
            nights = {
                group: sorted(night for g, t, night in scanned if (g, t) == (group, tile))
                for group in GROUPS
            }
            if coadded := nights["cumulative"]:
                petals = [self.petals["cumulative", tile, night] for night in coadded]
                while len(petals) > 1 and not petals[-1] >= petals[-2]:
                    petals.pop()
                yield "cumulative", tile, coadded[len(petals) - 1]
            else:
                yield from (("pernight", tile, night) for night in nights["pernight"])
                yield from (
                    ("perexp", tile, n) for n in nights["perexp"] if n not in nights["pernight"]
                )

    @invariant()
    def survey_exports_and_samples_agree(self):
        expected = {
            f"{tile}-{GROUPS[group].format(night)}": len(self.petals[group, tile, night])
            * (FIBERS if (group, tile, night) in self.whole else 1)
            for group, tile, night in self.batches_that_count()
        }
        survey = fiberscope.Survey(self.workspace)
        assert dict(survey.tiles[["BATCH", "SPECTRA"]].to_numpy()) == expected
        fiberscope.export_spectra(self.workspace, self.root / "spectra.parquet")
        rows = pd.read_parquet(self.root / "spectra.parquet")
        assert rows["BATCH"].value_counts().to_dict() == expected
        flagged = {fiberscope.Observation.of(r) for r in rows[rows["CANDIDATE"]].to_dict("records")}
        assert fiberscope.export_candidates(self.workspace, self.root / "c.csv") == len(flagged)
        assert survey.petals["FLAGGED"].sum() == survey.programs["FLAGGED"].sum() == len(flagged)
        if flagged:
            assert (
                set(fiberscope.tile_sample(self.workspace, set(rows["TILEID"])).strata) == flagged
            )
            assert set(fiberscope.random_sample(self.workspace, len(flagged)).strata) == flagged

    @invariant()
    def a_catalogue_stays_with_its_batch(self):
        quasars = self.workspace.table(columns=["BATCH", "Z"], where="MODEL IS NOT NULL")
        assert len(quasars) == sum(map(len, self.petals.values()))
        corrected = {f"{tile}-{GROUPS[g].format(night)}" for g, tile, night in self.corrected}
        assert (np.isclose(quasars["Z"], 2.7) == quasars["BATCH"].isin(corrected)).all()

    @invariant()
    def no_label_is_lost_and_its_spectrum_still_opens(self):
        table = fiberscope.label_table(self.store)
        stored = [(fiberscope.Observation.of(r), r["LABEL"]) for r in table.to_dict("records")]
        assert set(stored) == set(self.labels) and table["TILEID"].notna().all()
        if len(table):
            assert len(self.workspace.load(table[-1:])) == 1

    @invariant()
    def no_input_changes(self):
        assert all(digest(path) == known for path, known in self.input_paths().items())


TestUsers = Users.TestCase
# Shrinking would repeat hundreds of scans; the failing sequence is short enough to read.
TestUsers.settings = settings(max_examples=6, stateful_step_count=14, phases=[Phase.generate])
