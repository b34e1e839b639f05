"""The code in the README, the manual and the examples runs as printed."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import robustsparse as rs

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
TEXT_BLOCK = re.compile(r"^```text\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [README, *sorted(ROOT.glob("docs/*.md"))]
    if PYTHON_BLOCK.search(page.read_text(encoding="utf-8"))
]

pytestmark = pytest.mark.usefixtures("pyplot", "in_empty_folder")


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def file_name(path):
    return path.name


def run_python_blocks(page):
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text):
        # Leading blank lines give a traceback the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=file_name)
def test_python_blocks_run_in_order(page):
    run_python_blocks(page)


def test_readme_shows_its_real_output(capsys):
    run_python_blocks(README)

    shown = TEXT_BLOCK.findall(README.read_text(encoding="utf-8"))
    assert shown == [capsys.readouterr().out]


def test_readme_links_to_every_page():
    targets = re.findall(r"\]\((docs/[^)#]+\.md)", README.read_text(encoding="utf-8"))
    pages = set(ROOT.glob("docs/*.md"))

    assert {ROOT / target for target in targets} == pages - {ROOT / "docs/index.md"}


def test_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\.\. auto\w+:: robustsparse\.(\w+)$", page, re.MULTILINE)

    assert set(listed) == set(rs.__all__) - {"__version__"}


def test_manual_includes_the_tables_of_every_suite_once():
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    suites = [path.stem for path in ROOT.glob("benchmarks/suites/[!_]*.py")]

    assert sorted(re.findall(r"\{include\} figures/(\w+)\.md", text)) == sorted(suites)


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=file_name)
def test_example_runs_and_prints(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])

    runpy.run_path(str(script), run_name="__main__")

    assert capsys.readouterr().out
