"""The examples in docstrings and in the manual run as written."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest
from support import ROOT, need_module

FOLDERS = ("core", "masking", "firmware", "capture", "analysis", "dudect", "notebooks")
SOURCES = [path for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*.py"))]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    found = re.findall(r"```(c|console|python)\n(.*?)```", page.read_text("utf-8"), re.S)
    return [(kind, text) for kind, text in found if kind != "console" or "$ masklab" in text]


@pytest.mark.parametrize("path", [p for p in SOURCES if ">>>" in p.read_text("utf-8")], ids=lambda p: p.name)
def test_docstring_examples(path):
    name = ".".join(("masklab", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__")
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_in_the_manual(page, cli):
    for kind, text in blocks(page):
        if name := re.match(r"(?://|#) (\S+\.(c|py))\n", text):
            Path(name.group(1)).write_text(text)
        elif kind == "console":
            for command in re.findall(r"^\$ masklab (.*)", text, re.M):
                status, _, errors = cli(*shlex.split(command, comments=True))
                assert status in (0, 1) and not errors, command
        elif kind == "python":
            if "chipwhisperer" in text:
                need_module("chipwhisperer")
            exec(text, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
