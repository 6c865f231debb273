"""Importing labels: our own export, prospect's CSV, or a typed table."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import prospect
from fiberscope.io.tables import parse_ids, parse_numbers
from fiberscope.labels.database import timestamp
from fiberscope.labels.label import Entry, Label, clean_name, entry_frame, key_frame
from fiberscope.labels.ledger import place
from fiberscope.labels.matching import match, parse_times, read_rows, values_of
from fiberscope.labels.store import LabelStore
from fiberscope.spectra import Observation
from fiberscope.workspace import Workspace

UNNAMED = "imported"

_FIELDS = {
    "LABEL": "verdict",
    "TAGS": "tags",
    "COMMENT": "comment",
    "CORRECTED_Z": "z",
    "CORRECTED_SPECTYPE": "spectype",
    "QUALITY": "quality",
}
_SPELLINGS = {"VERDICT": "LABEL", "TAG": "TAGS", "COMMENTS": "COMMENT"}
_ACTIONS = ("label", "settle", "bulk")


@dataclass
class ImportReport:
    """What became of a table's rows.

    Attributes:
        added: New labels.
        replaced: Labels that took the place of the same inspector's earlier one.
        unchanged: Rows that were there already, or whose label has since been changed here.
        blank: Rows that say nothing.
        refused: By line, why a row was left out.
    """

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    blank: int = 0
    refused: dict[int, str] = field(default_factory=dict)


def import_labels(
    workspace: PathLike | Workspace,
    path: PathLike,
    *,
    inspector: str | None = None,
    campaign: str | None = None,
    store: LabelStore | None = None,
) -> ImportReport:
    """Add a table's labels to the store. Importing it again changes nothing.

    A value that cannot be read stops the import before anything is written. A row that matches
    no observation, or several, is left out and reported.

    Args:
        workspace: Holds the spectra that the rows name.
        path: A table with TARGETID and LABEL, or prospect's CSV.
        inspector: For rows that name none. By default "imported".
        campaign: Count the labels in this campaign, whatever the table says.
        store: The workspace's label store, if one is already open.
    """
    store = store or LabelStore(workspace)
    table = read_rows(path, [("LABEL", "VERDICT", prospect.MARK, "VI QUALITY")])
    table = table.rename(columns={old: new for old, new in _SPELLINGS.items() if new not in table})
    if from_prospect := "LABEL" not in table:
        table = prospect.from_prospect(table)
    if campaign:
        found = store.campaign(campaign)
        table = table.assign(CAMPAIGN=found.name)
        inspector = inspector or (found.inspectors[0] if len(found.inspectors) == 1 else None)

    rows = _read_entries(table, path, inspector or UNNAMED)
    report = ImportReport(blank=len(table) - len(rows))
    matches = match(store.workspace, table.loc[list(rows)])
    report.refused = matches.refused
    rows = {line: rows[line]._replace(observation=key) for line, key in matches.found.items()}
    rows = _within_campaigns(store, rows, report)
    _add_bulk_tags(store, [entry for entry in rows.values() if entry.action == "bulk"], report)
    entries = _one_each({n: entry for n, entry in rows.items() if entry.action != "bulk"}, report)

    if "CAMPAIGN" not in table:
        entries = _not_in_campaigns(store, entries, from_prospect, report)
    given = [name for column, name in _FIELDS.items() if column in table]
    store.add_entries(_changes(store, entries, given, from_prospect, report))
    report.refused = dict(sorted(report.refused.items()))
    return report


def _read_entries(table: pd.DataFrame, path: PathLike, inspector: str) -> dict[int, Entry]:
    """By line, the rows that say something. Their observations are yet to be found."""

    def text(name: str) -> list[str]:
        cells = values_of(table[name]) if name in table else [None] * len(table)
        return ["" if cell is None else str(cell) for cell in cells]

    def parsed(name: str, parse: Any) -> list[Any]:
        return values_of(parse(table[name])) if name in table else [None] * len(table)

    times = parse_times(table["TIME"]) if "TIME" in table else [None] * len(table)
    labels = map(
        Label,
        text("LABEL"),
        [(tags,) for tags in text("TAGS")],
        text("COMMENT"),
        parsed("CORRECTED_Z", parse_numbers),
        text("CORRECTED_SPECTYPE"),
        parsed("QUALITY", parse_ids),
    )
    about = *map(text, ("INSPECTOR", "CAMPAIGN", "ACTION")), times
    entries = {}
    for line, label, name, campaign, action, time in zip(table.index, labels, *about, strict=True):
        try:
            if (label := label.checked()) != Label():
                entries[line] = Entry(
                    Observation("", "", 0, 0),
                    label,
                    clean_name(name or inspector, "inspector's name"),
                    campaign and clean_name(campaign, "campaign's name"),
                    action.lower() if action.lower() in _ACTIONS else "label",
                    timestamp(time) if time else "",
                    imported=True,
                )
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return entries


def _within_campaigns(
    store: LabelStore, rows: dict[int, Entry], report: ImportReport
) -> dict[int, Entry]:
    """Hold rows to the rules of the campaign that they name, if it is one of ours."""
    campaigns = {campaign.name.casefold(): campaign for campaign in store.campaigns()}
    kept = {}
    for line, entry in rows.items():
        if campaign := campaigns.get(entry.campaign.casefold()):
            try:
                entry = store.admitted(entry, campaign)
            except InputError as error:
                report.refused[line] = str(error)
                continue
        kept[line] = entry
    return kept


def _one_each(rows: dict[int, Entry], report: ImportReport) -> list[Entry]:
    """Of an inspector's rows on one spectrum, the latest; none if they differ and are undated."""
    lines = defaultdict(list)
    for line, entry in rows.items():
        lines[place(entry)].append(line)
    entries = []
    for group in lines.values():
        last = max((rows[line] for line in group), key=lambda entry: entry.time)
        if any(rows[n].label != last.label and rows[n].time in ("", last.time) for n in group):
            cause = (
                f"TARGETID {last.observation.targetid} has different labels on lines "
                f"{', '.join(map(str, group[:5]))}: keep one, or name each one's INSPECTOR"
            )
            report.refused |= dict.fromkeys(group, cause)
        else:
            entries.append(last)
            report.unchanged += len(group) - 1
    return entries


def _not_in_campaigns(
    store: LabelStore, entries: list[Entry], from_prospect: bool, report: ImportReport
) -> list[Entry]:
    """Drop campaigns' labels that come back in a table with no column for the campaign."""
    ours = [entry for entry in store.entries() if entry.campaign]
    labels = _through_prospect(ours) if from_prospect else [entry.label for entry in ours]
    known = {(e.observation, e.inspector, label) for e, label in zip(ours, labels, strict=True)}
    fresh = [e for e in entries if (e.observation, e.inspector, e.label) not in known]
    report.unchanged += len(entries) - len(fresh)
    return fresh


def _changes(
    store: LabelStore,
    entries: list[Entry],
    given: list[str],
    from_prospect: bool,
    report: ImportReport,
) -> list[Entry]:
    """The entries that change something. Fields that the table lacks keep their values."""
    histories = store.histories(entries)
    standing = [history[-1] for history in histories if history]
    shortened = iter(_through_prospect(standing) if from_prospect else ())
    changes = []
    for entry, history in zip(entries, histories, strict=True):
        if not history:
            report.added += 1
            changes.append(entry)
            continue
        current = history[-1]
        fields = {name: getattr(entry.label, name) for name in given}
        if from_prospect:  # it has no place for a verdict, nor for most tags
            others = set(current.label.tags) - {*prospect.ISSUES.values(), *prospect.PRESETS}
            fields["tags"] = tuple(sorted({*others, *entry.label.tags}))
            fields["verdict"] = entry.label.verdict or current.label.verdict
        label = replace(current.label, **fields)
        same = entry.label == next(shortened, None) or label == current.label
        overtaken = "" < entry.time < current.time or (
            not current.imported
            and any(old.imported and replace(old.label, **fields) == old.label for old in history)
        )
        if same or overtaken:
            report.unchanged += 1
        else:
            report.replaced += 1
            changes.append(entry._replace(label=label))
    return changes


def _through_prospect(entries: list[Entry]) -> list[Label]:
    """Each label as it would come back from prospect's CSV, which holds less."""
    table = prospect.to_prospect(entry_frame(entries)).rename(columns=str.upper)
    returned = _read_entries(prospect.from_prospect(table), "", UNNAMED)
    return [returned[row].label if row in returned else Label() for row in range(len(entries))]


def _add_bulk_tags(store: LabelStore, entries: list[Entry], report: ImportReport) -> None:
    existing = store.bulk_entries() if entries else []
    known = {(entry.observation, entry.inspector, entry.label.tags) for entry in existing}
    selections = defaultdict(list)
    for entry in entries:
        if (entry.observation, entry.inspector, entry.label.tags) in known or not entry.label.tags:
            report.unchanged += 1
        else:
            report.added += 1
            selections[entry.inspector, entry.label.tags].append(entry.observation)
    for (inspector, tags), observations in selections.items():
        store.tag(key_frame(observations), tags, inspector=inspector)
