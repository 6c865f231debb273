"""Importing labels: our own export, prospect's CSV, or a typed table."""

import shlex
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import chain, count
from pathlib import Path

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.labels.frames import people
from fiberscope.labels.label import Entry, clean_name
from fiberscope.labels.matching import match
from fiberscope.labels.merging import ImportReport, merge
from fiberscope.labels.rows import from_prospect, read_entries, read_labels, texts
from fiberscope.labels.schemes import EVERY, Scheme
from fiberscope.labels.store import LabelStore
from fiberscope.labels.travel import read_design, read_scheme, receive
from fiberscope.spectra import Observation
from fiberscope.workspace import Workspace

UNNAMED = "imported"


def import_labels(
    workspace: PathLike | Workspace,
    path: PathLike,
    *,
    inspector: str | None = None,
    campaign: str | None = None,
    scheme: str | None = None,
    store: LabelStore | None = None,
) -> ImportReport:
    """Add a table's labels to the store. Importing it again changes nothing.

    A value that cannot be read stops the import before anything is written. A row that matches
    no observation, or several, is left out and reported.

    Args:
        workspace: Holds the spectra that the rows name.
        path: A table with TARGETID and LABEL, or prospect's CSV.
        inspector: For rows that name none. By default "imported" for the first such file, and a
            name of its own for each other, so that none replaces another's labels.
        campaign: Count the labels in this campaign, whatever the table says.
        scheme: Whose classes LABEL holds. By default the campaign's, else the one under SCHEME,
            else Anomaly/Average.
        store: The workspace's label store, if one is already open.
    """
    store = store or LabelStore(workspace)
    table = read_labels(path)
    chosen = store.scheme(scheme, campaign) if campaign else read_scheme(store, table, path, scheme)
    if is_prospect := "LABEL" not in table:
        table = from_prospect(table, chosen)
    if campaign:
        found = store.campaign(campaign)
        table = table.assign(CAMPAIGN=found.name, DESIGN=None)
        inspector = inspector or (found.inspectors[0] if len(found.inspectors) == 1 else None)
    source = Path(path).resolve()
    unnamed = "" if inspector else _name_for(store, source)

    try:
        rows = read_entries(table, path, inspector or unnamed, chosen)
    except InputError as error:
        hint = "" if campaign else _scheme_hint(store, table, chosen)
        raise InputError(f"{error}{hint}") from None
    designs = _designs(table, path)
    matches = match(store.workspace, table.loc[list(rows)], _expected(store, rows))
    report = ImportReport(blank=len(table) - len(rows), refused=matches.refused)
    rows = {line: rows[line]._replace(observation=key) for line, key in matches.found.items()}
    if matches.counted:
        report.notes.append(
            f"{len(matches.counted):,} of the rows fit several nights or exposures, and went to "
            "the one that counts: add NIGHT or EXPID to choose another."
        )
    if rows and not store.find_scheme(chosen.name):
        store.add_scheme(chosen, inspector=UNNAMED)
        report.notes.append(f"Added the scheme {chosen.name}: {', '.join(chosen.names)}.")
    if unnamed:
        rows = _from_source(store, rows, source, unnamed, report)
    rows = _within_campaigns(store, rows, table, designs, report)
    merge(store, rows, table.columns, chosen, is_prospect, report)
    report.refused = dict(sorted(report.refused.items()))
    return report


def _scheme_hint(store: LabelStore, table: pd.DataFrame, chosen: Scheme) -> str:
    """Advice to follow an error, if the table's classes are those of another scheme."""
    said = {text.strip().casefold() for text in set(texts(table, "LABEL"))} - {""}
    fitting = [s for s in store.schemes() if said <= {each.name.casefold() for each in s.buttons}]
    if chosen in fitting:
        return ""
    if fitting:
        return f". They fit --scheme {shlex.quote(fitting[-1].name)}"
    if len(said) > 1 and said.isdisjoint(map(str.casefold, chosen.names)):
        return ". For classes of your own, see `fiberscope scheme add`"
    return ""


def _name_for(store: LabelStore, source: Path) -> str:
    """The inspector of a file's unnamed rows: the same as last time, and no other file's."""
    sources = store.sources()
    taken = {*map(str.casefold, sources.values()), *people(store.labels(scheme=EVERY))}
    own = clean_name(f"{UNNAMED} ({source.name[-80:]})", "file's name")
    names = chain([UNNAMED, own], (f"{own} {number}" for number in count(2)))
    return sources.get(str(source)) or next(n for n in names if n.casefold() not in taken)


def _from_source(
    store: LabelStore, rows: dict[int, Entry], source: Path, name: str, report: ImportReport
) -> dict[int, Entry]:
    """Remember whose the unnamed rows are, unless they are an earlier file's over again."""
    sources = store.sources()
    said = {(e.observation, e.scheme, e.label) for e in rows.values() if e.inspector == name}
    if not said or str(source) in sources:
        return rows
    earlier = defaultdict(set)
    for entry in store.entries(scheme=EVERY):
        earlier[entry.inspector].add((entry.observation, entry.scheme, entry.label))
    twin = next((other for other in sources.values() if earlier[other] == said), None)
    # Without a source, "imported" may hold the rows of several files.
    if not twin and UNNAMED not in sources.values() and said <= earlier[UNNAMED]:
        twin = UNNAMED
    if twin:
        return {
            n: e._replace(inspector=twin) if e.inspector == name else e for n, e in rows.items()
        }
    store.record("source", name, "", {"path": str(source)})
    if name != UNNAMED:
        report.notes.append(
            f"Rows with no INSPECTOR count as those of {name!r}, beside other files' labels. "
            "A corrected file replaces its labels if it has the same path, or with --inspector."
        )
    return rows


def _expected(store: LabelStore, rows: dict[int, Entry]) -> Callable[[int, Observation], bool]:
    """Whether a row's campaign holds a spectrum or, outside one, it was imported there before."""
    samples = {c.name.casefold(): c.id for c in store.campaigns()}

    @cache
    def before() -> set[tuple[Observation, str]]:
        entries = store.entries(scheme=EVERY)
        return {(e.observation, e.inspector.casefold()) for e in entries if e.imported}

    def expected(line: int, key: Observation) -> bool:
        if sample := samples.get(rows[line].campaign.casefold()):
            return key in store.members(sample)
        return (key, rows[line].inspector.casefold()) in before()

    return expected


def _designs(table: pd.DataFrame, path: PathLike) -> dict[str, dict]:
    """By name in lower case, the campaigns that the table describes."""
    designs = {}
    for line, name, text in zip(
        table.index, texts(table, "CAMPAIGN"), texts(table, "DESIGN"), strict=True
    ):
        if name and text.startswith("{"):
            try:
                designs[" ".join(name.split()).casefold()] = read_design(text)
            except InputError as error:
                raise InputError(f"{path}, line {line}: {error}") from None
    return designs


def _within_campaigns(
    store: LabelStore,
    rows: dict[int, Entry],
    table: pd.DataFrame,
    designs: dict[str, dict],
    report: ImportReport,
) -> dict[int, Entry]:
    """Hold rows to the rules of the campaign that they name, which may come with them."""
    strata = dict(zip(table.index, texts(table, "STRATUM"), strict=True))
    groups = defaultdict(list)
    for line, entry in rows.items():
        groups["" if entry.action == "bulk" else entry.campaign.casefold()].append(line)
    kept = {line: rows[line] for line in groups.pop("", ())}
    for folded, lines in groups.items():
        name, labels = rows[lines[0]].campaign, [(rows[line], strata[line]) for line in lines]
        try:
            received = receive(store, name, labels, designs.get(folded))
        except InputError as error:
            report.refused |= dict.fromkeys(lines, str(error))
            continue
        campaign = store.campaign(name)
        if received:
            report.notes.append(f"The campaign {campaign.name} is {campaign.design.description}.")
        for line in lines:
            try:
                kept[line] = store.admitted(rows[line], campaign)
            except InputError as error:
                report.refused[line] = str(error)
    return dict(sorted(kept.items()))
