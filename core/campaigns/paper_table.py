"""A campaign's table for a paper: a row for each tile, then each program and the whole."""

import math
import re
from pathlib import Path

import pandas as pd

from fiberscope.campaigns.results import ALL, Results
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.table_writer import write_table
from fiberscope.labels.estimates import Share
from fiberscope.labels.schemes import DEFAULT, Scheme

PRINTED_TILES = 20  # a draw across more has a spectrum or two in each, which is not worth a page

_TEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "≠": r"$\neq$", "–": "--", "…": r"\ldots{}"},
}


def paper_table(results: Results) -> pd.DataFrame:
    """`results.table` with its totals (TILEID "all") and each row's FRACTION, LOW and HIGH.

    With more than two classes, those come for each, as FRACTION_HIBAL and so on.
    WEIGHTED marks the rows whose fraction is weighted by stratum, and so is not that of the counts.
    """
    tiles, groups, nothing = results.table, results.tally.groups, Share.of(0, 0)
    summed = tiles.columns[2:].tolist()
    programs = tiles.groupby("PROGRAM", as_index=False, sort=False)[summed].sum()
    whole = pd.DataFrame([tiles[summed].sum()]).assign(PROGRAM=ALL)
    table = pd.concat([tiles, pd.concat([programs, whole]).assign(TILEID=ALL)], ignore_index=True)
    counts = [
        *map(groups["tile"].get, tiles["TILEID"]),
        *map(groups["program"].get, programs["PROGRAM"]),
        results.tally,
    ]
    for name, columns in fraction_columns(results.tally.scheme).items():
        table[columns] = [(count.classes[name] if count else nothing)[2:] for count in counts]
    return table.assign(WEIGHTED=[bool(count and count.weighted) for count in counts])


def fraction_columns(scheme: Scheme) -> dict[str, list[str]]:
    """By class, the `paper_table`'s columns of its fraction and the ends of its interval."""
    several = len(scheme.quoted) > 1
    return {
        name: [part + f"_{scheme.columns[name]}" * several for part in ("FRACTION", "LOW", "HIGH")]
        for name in scheme.quoted
    }


def caption(results: Results) -> str:
    """What the table shows, and how it was made."""
    campaign, counts = results.campaign, results.tally
    seen_by = "one inspector" if campaign.views == 1 else f"{campaign.views} inspectors"
    method = "Korn–Graubard" if counts.weighted else "Clopper–Pearson"
    sentences = [counts.describes, f"Each spectrum was given to {seen_by}."]
    if not math.isnan(results.alpha):
        sentences.append(
            f"They agreed on {results.unanimous:,} of {results.compared:,} "
            f"(Krippendorff's alpha {results.alpha:.2f})."
        )
    sentences.append(f"Fractions leave out undecided spectra; intervals are 95% {method}.")
    if counts.weighted:
        sentences.append("Weighted fractions (w) are not the ratio of their row's counts.")
    if ALL in results.between_tiles:
        shares = ", ".join(f"{name} {results.scatter[name][ALL]}" for name in counts.scheme.quoted)
        sentences.append(f"Weighted by program, with the scatter between tiles: {shares}.")
    return " ".join(["Simulated data."] * results.simulated + sentences)


def write_paper_table(results: Results, out: PathLike) -> int:
    """Write the table as .tex, .csv, .fits, .parquet or .xlsx, and return its number of rows."""
    results.workspace.check_output(out)
    table, suffix = paper_table(results), Path(out).suffix.lower()
    if suffix not in (".tex", ".csv", ".fits", ".parquet", ".xlsx"):
        raise InputError(f"{out}: end the name in one of .tex, .csv, .fits, .parquet, .xlsx")
    if suffix != ".tex":
        about = {"campaign": results.campaign.name, "caption": caption(results)}
        return write_table(table, out, about)
    whole_tiles = results.campaign.design.whole_tiles
    if not whole_tiles and len(results.table) > PRINTED_TILES:
        table = table[table["TILEID"] == ALL]
    latex = _latex(
        table, results.tally.scheme, caption(results), "out" if whole_tiles else "sample"
    )
    with atomic(out) as partial:
        partial.write_text(latex, encoding="utf-8")
    return len(table)


def _escaped(text: str) -> str:
    return re.sub(".", lambda character: _TEX.get(character[0], character[0]), text)


def _latex(table: pd.DataFrame, scheme: Scheme, caption: str, size_name: str) -> str:
    """A plain `table`, which needs no package."""
    fractions = fraction_columns(scheme)
    classes = [name.lower() if scheme is DEFAULT else _escaped(name) for name in scheme.names]
    heads = [rf"$N_\textrm{{\scriptsize {name}}}$" for name in (size_name, *classes, "undecided")]
    heads = ["Program", "TILEID", *heads, r"ZWARN $\neq$ 0"]
    counts = table.columns[: len(heads)]
    heads += [rf"{_escaped(name)} (\%)" for name in fractions]
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{_escaped(caption)}}}"]
    lines += [rf"\begin{{tabular}}{{l{'r' * len(heads[1:])}}}", r"\hline"]
    lines += [" & ".join(heads) + r" \\", r"\hline"]
    first_total = (table["TILEID"] == ALL).idxmax() if (table["TILEID"] != ALL).any() else None
    for number, row in table.iterrows():
        cells = [_escaped(str(cell)) for cell in row[counts]]
        cells += [_offsets(row[columns], row["WEIGHTED"]) for columns in fractions.values()]
        lines += [r"\hline"] * (number == first_total) + [" & ".join(cells) + r" \\"]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def _offsets(share: pd.Series, weighted: bool) -> str:
    """As in the DR2 paper, the offsets are those of the rounded percentages."""
    value, below, above = (round(100 * end, 1) for end in share)
    if math.isnan(value):
        return "--"
    mark = r"\rlap{$^\mathrm{w}$}" * weighted
    return f"${value:.1f}^{{+{above - value:.1f}}}_{{-{value - below:.1f}}}${mark}"
