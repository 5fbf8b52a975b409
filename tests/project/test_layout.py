"""The shape of the source tree, and the links between the pages of the manual."""

import graphlib
import re
import subprocess
from collections import Counter

import pytest
from kit import BUILD, ROOT, need

FOLDERS = re.search(r"foreach\(folder (.*)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_uses_only_those_before_it(folder):
    text = "".join(path.read_text() for path in (ROOT / folder).rglob("*.[ch]"))
    used = set(re.findall(r'#include "(\w+)/', text))
    assert folder in used and used <= set(FOLDERS[: FOLDERS.index(folder) + 1])


def subfolders(folder):
    """In the order of use, and last the folder's top level."""
    listed = re.search(r"FOLDERS([a-z_/\s]+)", (ROOT / folder / "CMakeLists.txt").read_text())
    return [*(f"{folder}/{name}" for name in (listed[1].split() if listed else [])), folder]


def includes(path):
    return re.findall(r'#include "(\w+/[^"]+)"', path.read_text())


@pytest.mark.parametrize("folder", [name for name in FOLDERS if len(subfolders(name)) > 1])
def test_a_subfolder_uses_only_those_before_it(folder):
    order = subfolders(folder)
    for path in (ROOT / folder).rglob("*.[ch]"):
        allowed = order[: order.index(str(path.parent.relative_to(ROOT))) + 1]
        for header in includes(path):
            if header.startswith(f"{folder}/"):
                assert header.rpartition("/")[0] in allowed, f"{path.name} includes {header}"


def test_no_files_call_each_other_in_a_circle():
    need("nm")
    defined, used = {}, {}
    for library in BUILD.glob("*/libflamekit_*.a"):
        listing = subprocess.check_output(["nm", "-gAP", library], text=True)
        for member, symbol, kind in re.findall(r"(?m)\[(.*)\]: (\S+) (\w)", listing):
            file = f"{library.parent.name}/{member}"
            if kind == "T":
                defined[symbol] = file
            elif kind == "U":
                used.setdefault(file, set()).add(symbol)
    calls = {file: {defined[s] for s in symbols if s in defined} for file, symbols in used.items()}
    assert len(calls) > 100
    graphlib.TopologicalSorter(calls).prepare()


def test_the_lower_libraries_print_no_messages():
    sources = [
        *ROOT.glob("demangle/*.c"),
        *ROOT.glob("symbols/**/*.c"),
        *ROOT.glob("record/*/**/*.c"),
    ]
    printing = re.compile(r"\b(diag_(error|warn|info|detail|fail)|perror)\(|\bstderr\)|\(stderr,")
    libraries = [path for path in sources if not path.name.endswith("_main.c")]
    assert len(libraries) > 100
    assert [path.name for path in libraries if printing.search(path.read_text())] == []


def test_file_names_tell_files_apart():
    for folder in FOLDERS:
        names = Counter(path.name for path in (ROOT / folder).rglob("*.c"))
        assert [name for name, count in names.items() if count > 1] == []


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
