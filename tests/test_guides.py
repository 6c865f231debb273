"""Run each guide's `sh` and `python` blocks, in order, in an empty folder."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import fiberscope
from fiberscope.cli import app

ROOT = Path(__file__).parent.parent
GUIDES = [*sorted(ROOT.glob("docs/guides/*.md")), ROOT / "docs/python.md"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guide_runs(guide, tmp_path):
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", guide.read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    script = ["import subprocess"]
    for language, code in blocks:
        if language == "sh":
            code = re.sub(r"^fiberscope (serve|demo).*", ":", code, flags=re.MULTILINE)
            code = f"subprocess.run(['bash', '-ec', {code!r}], check=True)"
        script.append(code)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    subprocess.run([sys.executable, "-c", "\n".join(script)], cwd=tmp_path, env=env, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_is_complete():
    def missing(names, page):
        text = (ROOT / "docs" / page).read_text()
        return [name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", text)]

    def words(command):
        for name, child in getattr(command, "commands", {}).items():
            yield name
            yield from words(child)
        yield from (o for p in command.params for o in p.opts if o.startswith("--"))

    assert not missing(words(get_command(app)), "commands.md")
    assert not missing([n for n in fiberscope.__all__ if getattr(fiberscope, n)], "python.md")


def test_the_columns_page_is_made_from_the_records():
    maker = runpy.run_path(str(ROOT / "docs/make_columns.py"))
    assert maker["filled"]() == maker["PAGE"].read_text(), "run python docs/make_columns.py"
