"""The label database's format. A step takes the connection of the one upgrading transaction.

Steps spell out their own tables and events, so that later changes to the store cannot alter them.
"""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from fiberscope.migrations import Format

_KEY = "production", "batch", "targetid", "slot"


def _to_version_2(connection: sa.Connection) -> sa.Connection:
    """Events lose their tokens, the store lists its workspaces, and no label lacks its campaign."""
    run = connection.exec_driver_sql
    if connection.dialect.name == "sqlite":  # which cannot drop a unique column
        run(
            "CREATE TABLE fiberscope_new (id INTEGER NOT NULL PRIMARY KEY, time TEXT NOT NULL, "
            "inspector TEXT NOT NULL, campaign TEXT NOT NULL, action TEXT NOT NULL, "
            "production TEXT, batch TEXT, targetid BIGINT, slot BIGINT, details JSON NOT NULL)"
        )
        run(
            "INSERT INTO fiberscope_new SELECT id, time, inspector, campaign, action, "
            f"{', '.join(_KEY)}, details FROM fiberscope_events"
        )
        run("DROP TABLE fiberscope_events")
        run("ALTER TABLE fiberscope_new RENAME TO fiberscope_events")
    else:
        run("ALTER TABLE fiberscope_events DROP COLUMN token")
    run("CREATE TABLE fiberscope_workspaces (id TEXT NOT NULL PRIMARY KEY, path TEXT NOT NULL)")
    _add_missing_campaigns(connection)
    return connection


def _add_missing_campaigns(connection: sa.Connection) -> None:
    """Version 1 imported labels under the name of a campaign that it did not have."""
    events, members = (
        sa.Table(f"fiberscope_{name}", sa.MetaData(), autoload_with=connection)
        for name in ("events", "members")
    )
    wanted = (events.c.campaign != "") | (events.c.action == "undo")
    rows = connection.execute(sa.select(events).where(wanted).order_by(events.c.id)).all()
    undone = {row.details["event"] for row in rows if row.action == "undo"}
    latest = {row.campaign: row.action for row in rows if row.action in ("campaign", "discard")}
    strays = defaultdict(list)
    for row in rows:
        stands = row.action in ("label", "settle") and row.id not in undone
        if stands and latest.get(row.campaign) != "campaign":
            strays[row.campaign].append(row)

    last = connection.scalar(sa.select(sa.func.max(events.c.id))) or 0
    for number, (name, labels) in enumerate(strays.items(), last + 1):
        positions: dict[tuple, int] = {}
        shares: dict[str, set[int]] = defaultdict(set)
        views: dict[int, set[str]] = defaultdict(set)
        for row in labels:
            position = positions.setdefault(tuple(getattr(row, k) for k in _KEY), len(positions))
            if row.action == "label":
                shares[row.inspector].add(position)
                views[position].add(row.inspector)
        details: dict[str, Any] = {
            "inspectors": list(shares),
            "views": max(map(len, views.values()), default=1),
            "hide_score": False,
            "blind": False,
            "design": {"method": "list", "description": "a list imported without its design"},
            "size": len(positions),
            "dealt": {person: sorted(share) for person, share in shares.items()},
        }
        lead = next((row for row in labels if row.action == "settle"), labels[0]).inspector
        event = {"id": number, "time": labels[0].time, "inspector": lead, "campaign": name}
        connection.execute(events.insert(), event | {"action": "campaign", "details": details})
        sample = [
            {"event": number, "position": position, "stratum": ""}
            | dict(zip(_KEY, key, strict=True))
            for key, position in positions.items()
        ]
        connection.execute(members.insert(), sample)


LABELS: Format[sa.Connection] = Format([_to_version_2])
