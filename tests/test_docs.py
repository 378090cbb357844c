"""The manual's code prints what it shows, its links lead somewhere, and its reference is fresh."""

import doctest
import re
from pathlib import Path

import pytest

from docs import generate_api

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(python|text)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def unplaced(text):
    """A page's blocks count their own lines, and call themselves example.py."""
    return re.sub(r'[^\s"]+\.(?:md|py)(:|", line )\d+', r"example.py\1", text)


def run(page, capsys):
    """Run a page as one program. A text block is part of what the code before it prints."""
    text, names, printed = page.read_text(), {"__name__": "__main__"}, None
    for block in BLOCK.finditer(text):
        marked, language, body = block.groups()
        if marked:
            printed = None
        elif language == "python":
            exec(compile("\n" * text.count("\n", 0, block.start(3)) + body, page, "exec"), names)
            printed = unplaced(capsys.readouterr().out)
        elif printed is not None:
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            shown = f"...{unplaced(body).strip()}..."
            assert doctest.OutputChecker().check_output(shown, printed, flags), printed


@pytest.mark.parametrize("page", [*PAGES, ROOT / "tests/manual_0_1.md"], ids=lambda page: page.name)
def test_code_runs_and_prints_what_is_shown(page, settings, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run(page, capsys)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pages
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


def test_wrong_output_is_noticed_unless_marked(tmp_path, capsys):
    page, blocks = tmp_path / "page.md", "```python\nprint(2)\n```\nSo:\n```text\n3\n```\n"
    page.write_text("<!-- not run -->\n" + blocks)
    run(page, capsys)
    page.write_text(blocks)
    with pytest.raises(AssertionError):
        run(page, capsys)


def test_api_page_is_current():
    assert generate_api.PAGE.read_text() == generate_api.page(), "run python -m docs.generate_api"
