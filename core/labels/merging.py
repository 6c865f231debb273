"""What imported rows change, given the labels that are there already."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from fiberscope.io import prospect
from fiberscope.labels.label import BLANK, Entry, key_frame, observations_of
from fiberscope.labels.rows import through_prospect
from fiberscope.labels.schemes import Scheme
from fiberscope.labels.standing import place
from fiberscope.labels.store import LabelStore

_FIELDS = {
    "LABEL": "verdict",
    "TAGS": "tags",
    "COMMENT": "comment",
    "CORRECTED_Z": "z",
    "CORRECTED_SPECTYPE": "spectype",
    "QUALITY": "quality",
}


@dataclass
class ImportReport:
    """What became of a table's rows.

    Attributes:
        added: New labels.
        replaced: Labels that took the place of the same inspector's earlier one.
        unchanged: Rows that were there already, or whose label has since been changed here.
        blank: Rows that say nothing.
        refused: By line, why a row was left out.
        notes: What else the user should know, in sentences.
    """

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    blank: int = 0
    refused: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def merge(
    store: LabelStore,
    rows: dict[int, Entry],
    columns: Collection[str],
    scheme: Scheme,
    is_prospect: bool,
    report: ImportReport,
) -> None:
    """Write those of a table's rows, by line, that say something new; and count them all."""
    _add_bulk_tags(store, [entry for entry in rows.values() if entry.action == "bulk"], report)
    entries = _one_each({n: entry for n, entry in rows.items() if entry.action != "bulk"}, report)
    if "CAMPAIGN" not in columns:
        entries = _not_in_campaigns(store, entries, scheme, is_prospect, report)
    given = [name for column, name in _FIELDS.items() if column in columns]
    store.add_entries(_changes(store, entries, given, scheme, is_prospect, report))


def _one_each(rows: dict[int, Entry], report: ImportReport) -> list[Entry]:
    """Of an inspector's rows on one spectrum, the latest; none if they differ and are undated."""
    lines = defaultdict(list)
    for line, entry in rows.items():
        lines[place(entry)].append(line)
    entries = []
    for group in lines.values():
        if len(group) == 1:
            entries.append(rows[group[0]])
            continue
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
    store: LabelStore, entries: list[Entry], scheme: Scheme, is_prospect: bool, report: ImportReport
) -> list[Entry]:
    """Drop campaigns' labels that come back in a table with no column for the campaign."""
    inspectors = {entry.inspector for entry in entries}
    ours = [
        entry
        for campaign in store.campaigns()
        if campaign.scheme == scheme.name
        for name in inspectors
        for entry in store.entries(campaign.name, inspector=name)
    ]
    labels = through_prospect(ours, scheme) if is_prospect else [entry.label for entry in ours]
    known = {(e.observation, e.inspector, label) for e, label in zip(ours, labels, strict=True)}
    fresh = [e for e in entries if (e.observation, e.inspector, e.label) not in known]
    report.unchanged += len(entries) - len(fresh)
    return fresh


def _changes(
    store: LabelStore,
    entries: list[Entry],
    given: list[str],
    scheme: Scheme,
    is_prospect: bool,
    report: ImportReport,
) -> list[Entry]:
    """The entries that change something. Fields that the table lacks keep their values.

    So does a verdict under a blank cell. A blank removes a note only of a label that came from
    tables alone, or if the row is dated later.
    """
    histories = store.histories(entries)
    standing = [history[-1] for history in histories if history]
    shortened = iter(through_prospect(standing, scheme) if is_prospect else ())
    changes = []
    for entry, history in zip(entries, histories, strict=True):
        if not history:
            report.added += 1
            changes.append(entry)
            continue
        current = history[-1]
        fields = {name: getattr(entry.label, name) for name in given}
        if not (entry.time or all(old.imported for old in history)):
            fields = {name: new for name, new in fields.items() if new != getattr(BLANK, name)}
        if not entry.label.verdict:
            fields.pop("verdict", None)
        if is_prospect:  # it has no place for most tags
            others = set(current.label.tags) - {*prospect.ISSUES.values(), *prospect.PRESETS}
            fields["tags"] = tuple(sorted({*others, *entry.label.tags}))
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


def _add_bulk_tags(store: LabelStore, entries: list[Entry], report: ImportReport) -> None:
    if not entries:
        return
    old = store.bulk_tags()
    known = set(
        zip(observations_of(old), *(old[n].tolist() for n in ("INSPECTOR", "TAGS")), strict=True)
    )
    selections = defaultdict(list)
    for entry in entries:
        tags = ";".join(entry.label.tags)
        if not tags or (entry.observation, entry.inspector, tags) in known:
            report.unchanged += 1
        else:
            report.added += 1
            selections[entry.inspector, tags].append(entry.observation)
    for (inspector, tags), observations in selections.items():
        store.tag(key_frame(observations), tags, inspector=inspector)
