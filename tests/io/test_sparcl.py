"""SPARCL's real client, against a stand-in for the service."""

import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from fiberscope import InputError, Workspace, fetch, find_batches, read_batch, scan
from fiberscope.cli.fetch import app
from fiberscope.fetch import fetch_targets
from fiberscope.io import sparcl, sparcl_service
from tests.samples import FIRST_ID
from tests.sparcl_server import record, sparcl_server

SparclClient = pytest.importorskip("sparcl.client").SparclClient
IDS = [FIRST_ID + 2 * number for number in range(5)]


@pytest.fixture
def service():
    with sparcl_server() as server:
        server.records = [record(each, level) for level, each in enumerate(IDS, 1)]
        yield server


@pytest.fixture
def listing(tmp_path):
    def write(*lines):
        (tmp_path / "list.csv").write_text("\n".join(map(str, lines)))
        return tmp_path / "list.csv"

    return write


def retrieve(service, include="ALL", **options):
    client = SparclClient(url=service.url)
    return client.retrieve(client.find().ids, include=include, **options)


def levels(folder):
    """The median flux of each spectrum that a scan would read, by TARGETID."""
    read = [read_batch(batch) for batch in find_batches(folder)[0]]
    pairs = [zip(s.targets["TARGETID"], np.median(s.merged().flux, 1), strict=True) for s in read]
    return sorted((targetid, round(level)) for part in pairs for targetid, level in part)


def boss(specid, first, **fields):
    wave = 10 ** (first + 1e-4 * np.arange(50)).astype("f4")
    return record(7, pixels=50, specid=specid, wavelength=wave, data_release="BOSS-DR17", **fields)


def test_a_result_keeps_its_ids_units_and_masks(service):
    first = service.records[0]
    first["flux"][10], first["mask"][11], first["redshift"] = np.nan, 4, None
    service.units = {"flux": "1e-16 erg cm-2 s-1 AA-1", "wavelength": "AA"}
    result = retrieve(service)
    assert sparcl.is_result(result) and not sparcl.is_result([])
    [spectra] = sparcl.from_result(result)
    arm = spectra.merged()
    assert spectra.targets["TARGETID"].tolist() == IDS
    assert spectra.targets["Z"].isna().tolist() == [True] + 4 * [False]
    assert spectra.instrument.name == "DESI"
    np.testing.assert_allclose(arm.flux[1], 10 * service.records[1]["flux"], rtol=1e-5)
    np.testing.assert_allclose(arm.ivar[0, 9:13], [0.04, 0, 0, 0.04], rtol=1e-5)
    assert np.isfinite(arm.flux).all()


def test_sdss_spectra_share_a_grid_and_are_named_by_plate_date_and_fiber(service):
    # The second is plate 10656, whose ID overflows into the sign bit.
    packed = [
        (p << 50 | f << 38 | (d - 50_000) << 24)
        for p, d, f in [(3655, 55240, 26), (10656, 58163, 366)]
    ]
    service.records[1:] = [
        boss(packed[0], 3.56, mask=np.full(50, 2**16)),
        boss(packed[1] - 2**64, 3.561),
    ]
    desi, sdss = sparcl.from_result(retrieve(service))
    assert (len(desi), sdss.instrument.name) == (1, "SDSS")
    assert sdss.targets["TARGETID"].tolist() == [3655_55240_0026, 10656_58163_0366]
    assert (sdss.merged().ivar > 0).tolist() == [
        50 * [True] + 10 * [False],
        10 * [False] + 50 * [True],
    ]


def test_a_result_with_no_errors_or_no_spectra_says_what_to_ask_for(service):
    for result in (retrieve(service, "DEFAULT"), SparclClient(url=service.url).find()):
        with pytest.raises(InputError, match="include='ALL'"):
            sparcl.from_result(result)


def test_the_command_fetches_each_targets_primary_spectrum(service, listing, tmp_path):
    service.records += [record(IDS[0], 50, specprimary=False, exptime=9000.0)]
    service.records[2]["redshift"] = 0.123
    listed = listing("TARGETID", IDS[2], IDS[0], 77, IDS[2])
    options = ["--out", str(tmp_path / "out"), "--url", service.url, "--release", "desi-dr1"]
    output = CliRunner().invoke(app, ["targets", str(listed), *options]).output
    assert "2 spectra in" in output and "1 target\n" in output and " 77\n" in output
    assert levels(tmp_path / "out") == [(IDS[0], 1), (IDS[2], 3)]
    [batch], _ = find_batches(tmp_path / "out")
    targets = read_batch(batch).targets.set_index("TARGETID").loc[IDS[2]]
    assert targets[["Z", "PRODUCTION", "INSTRUMENT"]].tolist() == [0.123, "iron", "DESI"]


def test_a_fetch_waits_when_told_to_and_resumes_after_a_failure(
    service, listing, tmp_path, monkeypatch
):
    monkeypatch.setattr(fetch, "PAGE", 2)
    monkeypatch.setattr(sparcl_service, "_PAUSES", [0])
    service.failures = {2: (429, '{"detail": "throttled"}'), 5: (502, "<h1>Bad gateway</h1>")}
    listed, out = listing("TARGETID", *IDS), tmp_path / "out"
    with pytest.raises(InputError, match=r"SPARCL at http://127\.0\.0\.1:\d+ failed"):
        fetch_targets(listed, out, url=service.url)
    assert len(levels(out)) == 2
    service.requests.clear()
    fetched = fetch_targets(listed, out, url=service.url)
    assert (fetched.spectra, len(fetched.missing)) == (5, 0)
    assert [len(asked) for what, asked in service.requests if what == "spectras"] == [2, 1]
    assert levels(out) == list(zip(IDS, range(1, 6), strict=True))


def test_positions_find_the_nearest_target_across_ra_zero(service, listing, tmp_path):
    places = [(359.9999, 60), (10, 5), (10, 5.0002), (20.00035, 0.00035)]
    for each, (ra, dec) in zip(service.records, places, strict=False):
        each.update(ra=ra, dec=dec)
    listed = listing("0.0003 60", "10 5.00015", "20.0 0", IDS[4])
    fetched = fetch_targets(listed, tmp_path / "out", url=service.url)
    assert levels(tmp_path / "out") == [(IDS[0], 1), (IDS[2], 3), (IDS[4], 5)]
    assert fetched.missing["RA"].tolist() == [20]  # in the box, but outside the circle


def test_results_and_fetched_files_scan_alike(service, tmp_path):
    service.records.append(boss(3655 << 50 | 26 << 38 | 5240 << 24, 3.56))
    assert not scan(retrieve(service), tmp_path / "direct").problems
    fetched = fetch_targets(IDS, tmp_path / "out", url=service.url)
    assert not scan(fetched.folder, tmp_path / "files", targets=IDS).problems
    direct, files = (Workspace(tmp_path / name) for name in ("direct", "files"))
    assert direct.find([3655_55240_0026])["INSTRUMENT"].tolist() == ["SDSS"]
    for workspace in (direct, files):
        rows = workspace.find(IDS)
        assert rows["TARGETID"].tolist() == IDS and set(rows["INSTRUMENT"]) == {"DESI"}
        flux = workspace.load(rows).merged().flux
        np.testing.assert_allclose(flux, [each["flux"] for each in service.records[:5]], atol=1e-6)


def test_what_cannot_be_fetched_is_explained(service, listing, tmp_path, monkeypatch):
    def refused(reason, listed, **options):
        with pytest.raises(InputError, match=reason):
            fetch_targets(listed, tmp_path / "out", url=service.url, **options)
        assert not (tmp_path / "out").exists()

    refused("it has: BOSS-DR17, DESI-DR1", listing("TARGETID", 5), release="DR9")
    refused("none of the 1 targets", listing("TARGETID", 5))
    refused("1,000 at most", listing("RA,DEC", *(f"{n / 10},1" for n in range(1001))))
    monkeypatch.setitem(sys.modules, "sparcl.client", None)
    refused("pip install", listing("TARGETID", 5))
