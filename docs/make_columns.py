"""Write the tables of columns.md from the records in core/columns.py.

usage: python docs/make_columns.py
"""

import re
from pathlib import Path

from fiberscope.columns import COLUMNS, Column

PAGE = Path(__file__).with_name("columns.md")
_TABLE = re.compile(r"(<!-- made from the records: (\w+) -->\n)(?:\|.*\n)*")


def table(section: str) -> str:
    """The columns whose first export is `section`; "stored" for those that are in none."""
    columns = [each for each in COLUMNS.values() if (*each.exports, "stored")[0] == section]
    return "| Column | Unit | Meaning |\n|---|---|---|\n" + "".join(map(row, columns))


def row(column: Column) -> str:
    marks = " †" * column.hidden + " ‡" * (len(column.exports) > 1)
    return f"| {column.name}{marks} | {column.unit} | {column.meaning} |\n"


def filled() -> str:
    """The page, with each table made anew."""
    return _TABLE.sub(lambda found: found[1] + table(found[2]), PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(filled(), encoding="utf-8")
