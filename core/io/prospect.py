"""prospect's visual-inspection CSV, to and from the columns of our own label export.

Its VI_quality grades a redshift and is no verdict, so a verdict travels at the head of the comment.
"""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.io.tables import describe, parse_ids

MARK = "VI_QUALITY"  # the column by which a table is known to be prospect's
ISSUES = {"R": "wrong redshift", "C": "wrong class", "S": "bad spectrum"}
PRESETS = {"BAL": "Broad absorption line quasar (BAL)", "DLA": "Damped Lyman-alpha system (DLA)"}
MAX_COMMENT = 100

_RENAMED = {"VI_SCANNER": "INSPECTOR", "VI_Z": "CORRECTED_Z"}


def to_prospect(labels: pd.DataFrame) -> pd.DataFrame:
    """The 16 columns. What is unknown is -1 or empty, as in prospect."""

    def column(name: str, unknown: object) -> pd.Series:
        return labels[name].fillna(unknown) if name in labels else pd.Series(unknown, labels.index)

    tags = [set(text.split(";")) for text in labels["TAGS"]]
    verdicts = column("LABEL", "")
    implied = zip(
        labels["CORRECTED_Z"].notna(),
        labels["CORRECTED_SPECTYPE"].notna(),
        verdicts == "Anomaly",
        strict=True,
    )
    issues = [
        "".join(key for key, yes in zip(ISSUES, flags, strict=True) if yes or ISSUES[key] in own)
        for flags, own in zip(implied, tags, strict=True)
    ]
    comments = list(map(_comment, verdicts, labels["COMMENT"], tags))
    return pd.DataFrame(
        {
            **{name: column(name, -1) for name in ("TARGETID", "EXPID", "NIGHT", "TILEID")},
            **dict.fromkeys(("Spec_version", "Redrock_version", "Template_version"), -1),
            "Redrock_spectype": column("SPECTYPE", ""),
            "Redrock_z": column("Z", -1).astype(float).round(4),
            "Redrock_deltachi2": column("DELTACHI2", -1).astype(float).round(1),
            "VI_scanner": labels["INSPECTOR"],
            "VI_quality": column("QUALITY", -1),
            "VI_issue": pd.Series(issues, labels.index, str),
            "VI_z": labels["CORRECTED_Z"],
            "VI_spectype": labels["CORRECTED_SPECTYPE"],
            "VI_comment": pd.Series(comments, labels.index, str),
        }
    )


def _comment(verdict: str, comment: str, tags: set[str]) -> str:
    presets = [text for tag, text in PRESETS.items() if tag in tags and text not in comment]
    text = " ".join([f"[{verdict}]" if verdict else "", *presets, comment]).replace(",", ";")
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join("".join(letters).encode("ascii", "replace").decode().split())[:MAX_COMMENT]


def from_prospect(table: pd.DataFrame, verdicts: Iterable[str]) -> pd.DataFrame:
    """A table from `read_table`, with our columns in place of the VI ones.

    A comment may begin with one of `verdicts`, in brackets.
    """
    verdict = rf"^\[({'|'.join(map(re.escape, verdicts))})\] ?"

    def text(name: str) -> pd.Series:
        cells = table[name] if name in table else pd.Series("", table.index, name=name)
        return cells.astype(str).fillna("").replace("--", "")  # astropy's mark of an empty cell

    issues, comments = text("VI_ISSUE").str.upper(), text("VI_COMMENT")
    if (bad := ~issues.str.fullmatch("[RCS ]*")).any():
        raise InputError(f"{describe(issues, bad)} is not made of the letters R, C and S")
    tags = [
        [tag for letter, tag in ISSUES.items() if letter in issue]
        + [tag for tag, preset in PRESETS.items() if preset in comment]
        for issue, comment in zip(issues, comments, strict=True)
    ]
    grades = parse_ids(table[MARK])
    return table.rename(columns=_RENAMED).assign(
        LABEL=comments.str.extract(verdict, expand=False).fillna(""),
        TAGS=[";".join(own) for own in tags],
        COMMENT=comments.str.replace(verdict, "", regex=True),
        CORRECTED_SPECTYPE=text("VI_SPECTYPE"),
        QUALITY=grades.mask(grades == -1),
    )
