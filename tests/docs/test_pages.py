"""The manual's links lead somewhere, and its tables match the code."""

import re
import tomllib

import msgspec
import pytest

from nbflow.model import limits
from nbflow.system.settings import Settings
from tests.support.pages import PAGES, ROOT, name_of, prose


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=name_of)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = map(name_of, ROOT.glob("docs/*.md"))
    assert [page for page in pages if f"]({page}) |" not in readme] == []


def test_every_setting_is_listed_with_its_default():
    text = (ROOT / "docs" / "settings.md").read_text()
    rows = re.findall(r"^\| `([a-z_]+)` \| (?:`(.+?)` )?\|", text, re.MULTILINE)
    listed = {key: tomllib.loads(f"x = {value}")["x"] if value else None for key, value in rows}
    defaults = msgspec.structs.asdict(Settings())
    assert listed == {key: None if value in ({}, []) else value for key, value in defaults.items()}


def test_every_limit_is_stated():
    text = (ROOT / "docs" / "guarantees.md").read_text()
    stated = {name: value for name, value in vars(limits).items() if name.isupper()}
    for name, value in stated.items():
        figure = f"{value / limits.MEGABYTE:,g} MB" if name.endswith("_BYTES") else f"{value:,}"
        assert name == "MEGABYTE" or f"| {figure} " in text, name
