"""Run each guide's `sh` and `python` blocks, in order, in an empty folder."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import matplotlib
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import fiberscope
from fiberscope.cli import app

ROOT = Path(__file__).parent.parent
GUIDES = [*sorted(ROOT.glob("docs/guides/*.md")), ROOT / "docs/python.md"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


# A process for each command would take most of the time, so bash hands them back and waits.
_HAND_BACK = 'fiberscope() { printf "%q " fiberscope "$@"; echo; read; }\n'


def run_shell(code):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-ec", _HAND_BACK + code], **pipes) as shell:
        for line in shell.stdout:
            _, *words = shlex.split(line)
            if words[0] not in ("serve", "demo"):
                result = CliRunner().invoke(app, words, catch_exceptions=False)
                assert result.exit_code == 0, line + result.output
            print(file=shell.stdin, flush=True)
    assert shell.returncode == 0, code


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guide_runs(guide, tmp_path, monkeypatch):
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", guide.read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # scans stay in this process too
    matplotlib.use("agg")
    names = {}
    for language, code in blocks:
        run_shell(code) if language == "sh" else exec(code, names)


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
