"""Reads the Markdown of the manual."""

import json
import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.md")])

_BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    code: str
    is_run: bool


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    found = _BLOCK.findall(page.read_text())
    return [Block(language, code, not mark) for mark, language, code in found]


def prose(page):
    """All but the fenced blocks of a page, or the Markdown cells of a notebook."""
    if page.suffix == ".md":
        return _BLOCK.sub("", page.read_text())
    cells = json.loads(page.read_text())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
