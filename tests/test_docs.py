"""The manual's code runs, its links lead somewhere, and its reference is current."""

import re
from pathlib import Path

import pytest

from docs import generate_api

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)

pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def program(page):
    """A page's blocks, as one program in which every line keeps its number."""
    text, source = page.read_text(), ""
    for block in BLOCK.finditer(text):
        if not block[1]:
            source += "\n" * (text.count("\n", 0, block.start(2)) - source.count("\n")) + block[2]
    return source


@pages
def test_code_runs(page, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(program(page), str(page), "exec"), {"__name__": "__main__"})


@pages
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_blocks_are_found_unless_marked(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\na\n```\n<!-- not run -->\n```python\nb\n```\n```python\nc\n```\n")
    assert program(page) == "\na\n" + "\n" * 6 + "c\n"


def test_api_page_is_current():
    assert generate_api.PAGE.read_text() == generate_api.page(), "run python -m docs.generate_api"
