import h5py
import pandas as pd
import pytest

import fiberscope
from fiberscope.errors import InputError
from fiberscope.exports.kinds import export
from fiberscope.io.target_lists import read_targets
from fiberscope.labels.label import Label, observations_of
from fiberscope.labels.store import LabelStore
from fiberscope.selecting.selections import Selections
from fiberscope.selecting.where import Where, select
from fiberscope.spectra import KEY
from fiberscope.workspace.lists import Lists
from tests.samples import FIRST_ID, quick_workspace, store_rows, write_tile


def places(workspace, text, **who):
    """Which rows of the table pass, given only their keys."""
    return Where(workspace, text, **who).passing(workspace.table()[KEY]).nonzero()[0].tolist()


def test_labels_are_columns_in_every_scheme(workspace):
    store, rows = LabelStore(workspace), workspace.table()
    first, second, third, *_ = observations_of(rows)
    store.add(first, Label("Anomaly", ("BAL",), "Look at C IV", z=2.5), inspector="Ana")
    store.add(second, "Anomaly", inspector="Ana")
    store.add(second, "Average", inspector="Bo")
    store.add(third, "FeLoBAL", inspector="Bo", scheme="bal-type")
    store.tag(rows[3:5], "bal", inspector="Bo")

    assert places(workspace, "labelled") == [0, 1]
    assert len(places(workspace, "not labelled")) == 118
    assert places(workspace, "label == 'anomaly'") == [0]
    assert places(workspace, "my_label == 'anomaly'", seen_by="ana") == [0, 1]
    assert places(workspace, "label == 'tied' and 'bo' in inspectors") == [1]
    assert places(workspace, "'Bal' in tags") == [0, 3, 4]
    assert places(workspace, "'c iv' in comment and corrected_z > 2") == [0]
    assert places(workspace, "label_bal_type == 'felobal' and not labelled") == [2]
    assert places(workspace, "labelled", scheme="bal-type") == [2]


def test_a_list_s_columns_are_filtered_and_exported(workspace, tmp_path):
    ids = workspace.table()["TARGETID"][[70, 2, 5]].tolist()
    own = {"class": ["a", "b", None], "S/N": [1, 5, 9], "Z": [9.0, 0, 0], "comment": list("xyz")}
    name = Lists(workspace).save(read_targets(pd.DataFrame({"TARGETID": ids} | own)))
    assert places(workspace, "class == 'B' or `s/n` > 8") == [2, 5]
    assert places(workspace, "list_z > 5 and list_comment == 'x'") == [70]

    export("spectra", workspace, tmp_path / "all.parquet")
    assert pd.read_parquet(tmp_path / "all.parquet")["S/N"].dropna().tolist() == [5, 9, 1]
    export("spectra", workspace, tmp_path / "listed.csv", list=name, where="`S/N` < 9")
    assert pd.read_csv(tmp_path / "listed.csv")["TARGETID"].tolist() == ids[:2]


def test_every_observation_of_a_quasar_has_its_cluster(workspace):
    rows = workspace.table()
    workspace.save_map("quasars", rows[KEY][:2].assign(UMAP_X=1.0, UMAP_Y=2.0, CLUSTER=[0, 1]), {})
    store_rows(workspace, "3-thru20221111", rows[["TARGETID"]][1:2])
    assert places(workspace, "cluster == 1 and latent_y == 2") == [1, 120]


def test_a_blind_inspector_learns_nothing_from_a_filter(workspace, tmp_path):
    store, rows = LabelStore(workspace), workspace.table()
    sample = fiberscope.selection_sample(rows[:60])
    fiberscope.create_campaign(
        store, "c", sample, lead="lee", inspectors=["ana", "bo"], hide_score=True
    )
    store.add(observations_of(rows)[0], "Anomaly", inspector="bo")
    Selections(workspace).save("worst", rows[rows["SCORE"] > 5], by="lee")

    for text in ("score > 5", "candidate", "@worst", "score is not null", "labelled or score < 1"):
        assert min(places(workspace, text, seen_by="lee")) < 60
        assert min(places(workspace, text, seen_by="ana")) >= 60
        assert places(workspace, f"not ({text})", seen_by="ana")[:60] == list(range(60))
    assert Where(workspace, "score > 0", seen_by="ana").passing(rows).sum() == 60
    assert places(workspace, "z > 2", seen_by="ana") == places(workspace, "z > 2")

    # A list made from an export has its own copy of the scores.
    Lists(workspace).save(read_targets(rows[["TARGETID", "SCORE"]]))
    assert places(workspace, "list_score > 0", seen_by="ana") == list(range(60, 120))
    hidden = store.blinding("ana").scored
    export("spectra", workspace, tmp_path / "seen.csv", only=rows, hidden=hidden)
    assert pd.read_csv(tmp_path / "seen.csv")["LIST_SCORE"].count() == 60


def test_selections_are_kept_and_combined(workspace):
    kept, rows = Selections(workspace), workspace.table()
    kept.save("Far", rows[:4], by="ana")
    kept.save("../my list", rows[2:6])
    assert places(workspace, "@far and not @`../My list`") == [0, 1]
    assert places(workspace, "@FAR or @`../my list`") == [0, 1, 2, 3, 4, 5]
    for refused in ({"by": "ana"}, {"by": "bo", "replace": True}):
        with pytest.raises(InputError, match="There is a selection Far"):
            kept.save("far", rows, **refused)
    with pytest.raises(InputError, match="Only whoever"):
        kept.delete("far", by="bo")
    kept.delete("far", by="Ana")
    assert [(each.name, each.spectra) for each in kept.all()] == [("../my list", 4)]


def test_select_and_the_exports_agree(workspace, tmp_path):
    text = "z > 2.5 and snr >= 2 and not labelled"
    store_rows(workspace, "1-thru20220101", workspace.table()[:60].assign(NIGHT=20220101))
    expected = workspace.table(where="Z > 2.5 AND SNR >= 2 AND NIGHT > 20220101")
    assert select(workspace, text)["TARGETID"].tolist() == expected["TARGETID"].tolist()
    assert list(select(workspace, "z > 9", columns=["z", "label"])) == [*KEY, "Z", "LABEL"]
    assert export("spectra", workspace, tmp_path / "a.fits", where=text) == len(expected)
    count = export("candidates", workspace, tmp_path / "b.csv", where=text)
    assert 0 < count == expected["CANDIDATE"].sum()
    with pytest.raises(InputError, match="»zz«"):
        export("spectra", workspace, tmp_path / "c.csv", where="zz > 1")
    assert not (tmp_path / "c.csv").exists()


def test_findings_and_tiles_take_a_filter(tmp_path):
    write_tile(tmp_path / "data")
    workspace = quick_workspace(tmp_path / "workspace", tmp_path / "data")
    assert export("tiles", workspace, tmp_path / "t.h5", where="fiber in (1, 502)") == 2
    with h5py.File(tmp_path / "t.h5") as file:
        assert file["1000-thru20220101/fiber"][:].tolist() == [1, 502]
    assert export("tiles", workspace, tmp_path / "t.h5", where="fiber < 0") == 0

    runs = [{"kind": "noise", "fiber_min": first, "fiber_max": first + 4} for first in (0, 5)]
    rows = pd.DataFrame({"TARGETID": range(FIRST_ID, FIRST_ID + 10), "FIBER": range(10)})
    store_rows(workspace, "7-thru20220101", rows.assign(CANDIDATE=True), findings=runs)
    assert export("findings", workspace, tmp_path / "f.csv", where="fiber == 6") == 1
    assert pd.read_csv(tmp_path / "f.csv")["FIBER_MIN"].tolist() == [5]
