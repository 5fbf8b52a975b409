"""The shape of the source tree, and the links between the pages of the manual."""

import re

import pytest
from kit import ROOT

FOLDERS = re.search(r"foreach\(folder (.*)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_uses_only_those_before_it(folder):
    text = "".join(path.read_text() for path in (ROOT / folder).rglob("*.[ch]"))
    used = set(re.findall(r'#include "(\w+)/', text))
    assert folder in used and used <= set(FOLDERS[: FOLDERS.index(folder) + 1])


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [
        (page, *match)
        for page in PAGES
        for match in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text())
    ]
    assert len(links) > len(PAGES)
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to {path}"
        assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"
