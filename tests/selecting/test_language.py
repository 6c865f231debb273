import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fiberscope.errors import InputError
from fiberscope.selecting.syntax import FilterError
from fiberscope.selecting.where import Where
from tests.samples import FIRST_ID

ID = FIRST_ID + 1000


@pytest.fixture(scope="module")
def rows(unchanged):
    return unchanged.table()


@pytest.mark.parametrize(
    ("text", "sql"),
    [
        ("z > 2.5 and snr >= 2", "Z > 2.5 AND SNR >= 2"),
        ("Z>2.5 AND Snr ≥ 2", "Z > 2.5 AND SNR >= 2"),
        ("(z > 2.5) & ~candidate", "Z > 2.5 AND NOT CANDIDATE"),
        ("z > 3 || !candidate && petal = 1", "Z > 3 OR NOT CANDIDATE AND PETAL = 1"),
        ("1 < z <= 2", "Z > 1 AND Z <= 2"),
        ("snr == 2.1 or snr in (0.3, 1.1)", "round(SNR * 10) IN (21, 3, 11)"),
        ("not z > 2", "Z <= 2 OR Z IS NULL"),
        ("spectype != 'qso'", "SPECTYPE IS DISTINCT FROM 'QSO'"),
        ("spectype not in (“star”, 'Qso')", "SPECTYPE = 'GALAXY' OR SPECTYPE IS NULL"),
        ("spectype in ('star')", "SPECTYPE = 'STAR'"),
        ("'lax' in `SpecType`", "SPECTYPE = 'GALAXY'"),
        ("z IS NOT NULL and zwarn == None", "Z IS NOT NULL AND ZWARN IS NULL"),
        ("fit_ok", "FIT_OK"),
        ("fit_ok == false or candidate == 1", "NOT FIT_OK OR CANDIDATE"),
        ("not fit_ok", "FIT_OK IS NOT TRUE"),
        ("(zwarn & 0x2) > 0", "ZWARN = 6"),
        ("zwarn & 4 == 0", "ZWARN = 0"),
        ("abs(z - 2) * 2 < log10(10) + 0.1", "Z BETWEEN 1.5 AND 2.5"),
        ("zwarn / petal > 3", "ZWARN > 3 * PETAL"),
        ("night > 2022-3-1 and night < 2022/12/1 and tileid = 1", "TILEID = 1"),
        ("night == 2022-11-11 and petal > -1 and tileid = 01", "TILEID = 1"),
        (f"targetid == {ID + 1}", f"TARGETID = {ID + 1}"),
        (f"targetid in [{ID}, {ID + 3}]", f"TARGETID IN ({ID}, {ID + 3})"),
        ("targetid % 2 == 1", "TARGETID % 2 = 1"),
        ("len(dlas) > 0 or len(tags) > 0 or cluster == 0 or petal == 2", "PETAL = 2"),
    ],
)
def test_a_filter_agrees_with_sql(unchanged, rows, text, sql):
    expected = unchanged.table(columns=["TARGETID"], where=sql)["TARGETID"]
    assert 0 < len(expected) < len(rows)
    assert set(Where(unchanged, text).keep(rows)["TARGETID"]) == set(expected)


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("z > 2 and bal_probabilty > 1", "bal_probabilty", "did you mean bal_probability"),
        ("'é' in reason and spectype == QSX", "QSX", "quotes"),
        ("spectype == QSO", "QSO", "quotes"),
        ("redshift > 2", "redshift", r"did you mean z\?"),
        ("z between 2 and 3", "between", "2 <= z <= 3"),
        ("bal_type == 'FeLo'", "'FeLo'", "none of HiBAL"),
        ("z > 2 and", "and", "More must follow"),
        ("z > > 2", ">", "cannot be read"),
        ("(z > 2", "(", "not closed"),
        ("spectype == 'QSO", "'", "not closed"),
        ("z > 2,5", "z > 2,5", "point"),
        ("z > 'two'", "'two'", "text"),
        ("z > 2 and snr", "snr", "compare it"),
        ("zwarn == 0 & petal == 3", "0 & petal", "`and`"),
        ("targetid == 3.9627939372861215e16", "3.9627939372861215e16", "all its digits"),
        ("targetid + 1 > 5", "targetid + 1", "round"),
        ("targetid == 99999999999999999999", "99999999999999999999", "too many digits"),
        ("label == 'Anomoly'", "'Anomoly'", "none of Anomaly"),
        ("tags == 'bal'", "'bal'", "in tags"),
        ("petal % 0 == 1", "petal % 0", "zero"),
        ("@bals", "@bals", "No selection"),
        ("print(z)", "print(z)", "The functions are"),
        ("z.real > 0", ".", "no meaning"),
        ("z > 1; select 1", ";", "no meaning"),
        ("latent[0] > 1", "latent[0]", "cannot have this"),
    ],
)
def test_a_mistake_is_shown_at_its_place(unchanged, text, place, words):
    with pytest.raises(FilterError, match=words) as caught:
        Where(unchanged, text)
    assert text[caught.value.start : caught.value.end] == place
    assert f"»{place}«" in str(caught.value)


@pytest.mark.parametrize(
    "text", ["(" * 500 + "z", "-" * 9000 + "z>1", "z+" * 5000 + "1>0", "z" * 10**6]
)
def test_a_filter_past_the_limits_is_refused(unchanged, text):
    with pytest.raises(InputError):
        Where(unchanged, text)


def test_a_kind_may_be_written_as_the_screens_show_it(unchanged, rows):
    where = Where(unchanged, "kind == 'Arm step' and 'm_s' in kind")
    assert where.passing(rows[:2].assign(KIND=["arm_step", "step"])).tolist() == [True, False]


def test_a_long_list_of_targets_is_within_them(unchanged, rows):
    listed = ", ".join(str(ID + 2 * step) for step in range(500))
    assert len(Where(unchanged, f"targetid in ({listed})").keep(rows)) == 30


_VALUES = [
    "z",
    "zwarn",
    "targetid",
    "spectype",
    "fit_ok",
    "dlas",
    "cluster",
    "0",
    "1",
    "2.5",
    "'a'",
    "null",
    "true",
    "(1,2)",
    "()",
]
_SIGNS = ["and", "or", "==", "!=", "<", "in", "is", "+", "/", "%", "//", "**", "&", "|"]
_TEXTS = st.recursive(
    st.sampled_from(_VALUES),
    lambda part: st.one_of(
        st.builds("({} {} {})".format, part, st.sampled_from(_SIGNS), part),
        st.builds("{}({})".format, st.sampled_from(["not ", "-", "len", "sqrt"]), part),
    ),
    max_leaves=3,
)


@settings(max_examples=300)
@given(left=_TEXTS, sign=st.sampled_from(["==", "<", "in", "or"]), right=_TEXTS)
def test_any_filter_is_refused_or_is_the_opposite_of_its_negation(
    unchanged, rows, left, sign, right
):
    try:
        where = Where(unchanged, f"{left} {sign} {right}")
    except FilterError:
        return
    assert (where.passing(rows) != Where(unchanged, f"not ({where.text})").passing(rows)).all()
