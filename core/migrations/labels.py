"""The label database's format. A step takes the connection of the one upgrading transaction.

Steps spell out their own tables and events, so that later changes to the store cannot alter them.
"""

from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from fiberscope.migrations import Format

_KEY = "production", "batch", "targetid", "slot"
_SAYING, _LISTING = ("label", "settle"), ("campaign", "extend", "bulk")


def _to_version_2(connection: sa.Connection) -> sa.Connection:
    """Labels get a table of their own, samples become Parquet, and no label lacks its campaign."""
    old = sa.MetaData()
    old.reflect(connection, only=["fiberscope_events", "fiberscope_members"])
    events, members = (old.tables[f"fiberscope_{name}"] for name in ("events", "members"))
    rows = [dict(row) for row in connection.execute(events.select().order_by("id")).mappings()]
    samples = defaultdict(list)
    listed = sa.select(*members.c[("event", *_KEY, "stratum")]).order_by("event", "position")
    for event, *member in connection.execute(listed):
        samples[event].append(member)
    old.drop_all(connection)

    undone = {row["details"]["event"] for row in rows if row["action"] == "undo"}
    said = [row | {"undone": row["id"] in undone} for row in rows if row["action"] in _SAYING]
    _add_missing_campaigns(rows, samples, [row for row in said if not row["undone"]])
    others = [
        row | {"spectra": _packed(samples[row["id"]]) if row["action"] in _LISTING else None}
        for row in rows
        if row["action"] not in _SAYING
    ]
    for table, filling in zip(_tables_2(connection), (others, _labels_2(said)), strict=True):
        if filling:
            connection.execute(table.insert(), filling)
    return connection


def _tables_2(connection: sa.Connection) -> tuple[sa.Table, sa.Table]:
    """Make version 2's new tables, and return those of events and labels."""
    schema, text, flag = sa.MetaData(), sa.Text, sa.Boolean
    optional = {"spectra", "verdict", "z", "spectype", "quality"}
    indexed = {"person", "targetid", "changed"}

    def column(name: str, kind: Any) -> sa.Column:
        if name == "id":
            return sa.Column(name, kind, primary_key=True, autoincrement=False)
        return sa.Column(name, kind, nullable=name in optional, index=name in indexed)

    def table(name: str, **kinds: Any) -> sa.Table:
        return sa.Table(f"fiberscope_{name}", schema, *map(column, kinds, kinds.values()))

    deed = {"id": sa.Integer} | dict.fromkeys(("time", "inspector", "campaign", "action"), text)
    events = table("events", **deed, details=sa.JSON, spectra=sa.LargeBinary)
    labels = table(
        "labels",
        **deed,
        **dict.fromkeys(("person", "scheme", "production", "batch"), text),
        **dict.fromkeys(("targetid", "slot"), sa.BigInteger),
        **dict.fromkeys(("verdict", "tags", "comment", "spectype"), text),
        **dict.fromkeys(("quality", "group", "changed"), sa.Integer),
        **dict.fromkeys(("imported", "outside", "undone", "stands"), flag),
        z=sa.Double,
    )
    table("snapshot", version=sa.Integer, labels=sa.LargeBinary)
    table("workspaces", id=text, path=text)
    schema.create_all(connection)
    return events, labels


def _labels_2(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Fill in version 2's columns, in place."""
    latest = {}
    for row in rows:
        label, person = row["details"]["label"], row["inspector"].casefold()
        row |= label | {"tags": ";".join(label["tags"]), "imported": row["details"]["imported"]}
        row |= {"person": person, "scheme": "anomaly", "outside": False, "group": 0}
        row |= {"stands": False, "changed": row["id"]}
        if not row["undone"]:
            whose = None if row["action"] == "settle" else person
            latest[*(row[name] for name in _KEY), row["campaign"], whose] = row
    for row in latest.values():
        row["stands"] = any(said not in (None, "", []) for said in row["details"]["label"].values())
    return rows


def _packed(sample: list[list[Any]]) -> bytes:
    names, sink = [name.upper() for name in (*_KEY, "stratum")], pa.BufferOutputStream()
    columns = {name: [member[n] for member in sample] for n, name in enumerate(names)}
    pq.write_table(pa.table(columns), sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def _add_missing_campaigns(
    events: list[dict[str, Any]], samples: dict[int, list], said: list[dict[str, Any]]
) -> None:
    """Version 1 imported labels under the name of a campaign that it did not have."""
    latest = {e["campaign"]: e["action"] for e in events if e["action"] in ("campaign", "discard")}
    strays = defaultdict(list)
    for row in said:
        if row["campaign"] and latest.get(row["campaign"]) != "campaign":
            strays[row["campaign"]].append(row)

    for name, labels in strays.items():
        positions: dict[tuple, int] = {}
        shares: dict[str, set[int]] = defaultdict(set)
        views: dict[int, set[str]] = defaultdict(set)
        for row in labels:
            position = positions.setdefault(tuple(row[k] for k in _KEY), len(positions))
            if row["action"] == "label":
                shares[row["inspector"]].add(position)
                views[position].add(row["inspector"])
        details: dict[str, Any] = {
            "inspectors": list(shares),
            "views": max(map(len, views.values()), default=1),
            "hide_score": False,
            "blind": False,
            "design": {"method": "list", "description": "a list imported without its design"},
            "size": len(positions),
            "dealt": {person: sorted(share) for person, share in shares.items()},
        }
        lead = next((row for row in labels if row["action"] == "settle"), labels[0])["inspector"]
        number = events[-1]["id"] + 1
        event = {"id": number, "time": labels[0]["time"], "inspector": lead, "campaign": name}
        events.append(event | {"action": "campaign", "details": details})
        samples[number] = [[*key, ""] for key in positions]


LABELS: Format[sa.Connection] = Format([_to_version_2])
