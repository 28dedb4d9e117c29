"""The manual is true to the code: its examples run, its reference is current and its links lead somewhere."""

import doctest
import importlib
import re
import resource
import runpy
import shlex
from pathlib import Path

import pytest
from faulty_scopes import build_vendor_elf
from helpers import ROOT, need_module

from masklab.cli.dispatch import masklab
from masklab.core.leakage.model import MODELS

FOLDERS = ("core", "masking", "firmware", "capture", "analysis", "dudect", "notebooks", "workflows")
SOURCES = [path for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*.py"))]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
REFERENCE = ROOT / "docs/reference"
WRITTEN_PAGES = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "examples/README.md"]
#: In a command's output, this stands for lines that the page leaves out.
OMISSION = "[...]"
LINE_WIDTH = 120
ADDRESS_SPACE = 4 * 10**9
#: These commands succeed or fail, so their examples need not say that they end in status 0.
WITHOUT_VERDICT = {
    "assign",
    "build",
    "capture",
    "convert",
    "describe",
    "doctor",
    "export",
    "grade",
    "labs",
    "list",
}


def blocks(page):
    return re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.parametrize("path", [p for p in SOURCES if ">>>" in p.read_text("utf-8")], ids=lambda p: p.name)
@pytest.mark.catalogue
def test_docstring_examples(path):
    name = ".".join(("masklab", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__")
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed


def console_commands(page):
    lines = [line for kind, text in blocks(page) if kind == "console" for line in text.splitlines()]
    return [line.removeprefix("$ masklab ") for line in lines if line.startswith("$")]


def claimed_statuses(command):
    """What the comment after a command allows, as in `tvla gift64  # status 1: it is not masked`."""
    claim = re.search(r"# status ([0-3])( or 3)?(:|$)", command)
    if not claim:
        assert command.split()[0] in WITHOUT_VERDICT, f"end this example in `# status N`: {command}"
        return {0}
    if not claim[2]:
        return {int(claim[1])}
    assert "--on host" in command, f"only a real clock may leave a verdict in doubt: {command}"
    return {int(claim[1]), 3}


def run(command, cli, request):
    """Returns what it printed, with single spaces."""
    if "--on usb" in command and "plug_in" not in request.fixturenames:
        request.getfixturevalue("plug_in")()
    for name in re.findall(r"simpleserial-\S+\.elf", command):
        build_vendor_elf(Path()).replace(name)
    status, out, errors = cli(*shlex.split(command, comments=True))
    assert status in claimed_statuses(command), f"{command}\n{out}{errors}"
    assert bool(errors) == (status == 2), f"{command}\n{errors}"
    return " ".join(str(out).split())


@pytest.fixture
def limited_memory():
    """As under `ulimit -v`, for this process and the programs that it starts."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.notebooks
@pytest.mark.usefixtures("limited_memory")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_in_the_manual(page, cli, request):
    """A block that begins with a file's name is saved. Output that a page shows must be printed."""
    for kind, text in blocks(page):
        if name := re.match(r"(?://|#) (\S+\.(c|csv|py|txt))\n", text):
            Path(name[1]).parent.mkdir(exist_ok=True)
            Path(name[1]).write_text(text)
        elif kind == "console":
            for line in text.splitlines():
                if line.startswith("$"):
                    printed = run(line.removeprefix("$ masklab "), cli, request)
                elif line != OMISSION:
                    assert " ".join(line.split()) in printed
        elif kind == "python":
            if "chipwhisperer" in text:
                need_module("chipwhisperer")
            exec(text, {})
        else:
            assert kind in ("c", "text")


@pytest.mark.notebooks
@pytest.mark.usefixtures("limited_memory")
def test_the_readmes_table_of_commands(cli, request):
    rows = re.findall(r"\| `masklab (.*)` \|(.*)", PAGES[0].read_text("utf-8"))
    assert rows
    for command, status in rows:
        assert run(f"{command}  # status {status.strip(' |')}", cli, request)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_states_its_verdict(page):
    for command in console_commands(page):
        assert claimed_statuses(command)


@pytest.mark.parametrize("command", ["tvla gift64", "verify x.c  # proved", "tvla gift64  # status 0 or 3"])
def test_an_example_that_claims_no_verdict_is_refused(command):
    with pytest.raises(AssertionError, match=r"status N|real clock"):
        claimed_statuses(command)


def test_nothing_tells_users_to_install_masklab_by_name():
    """It is on no package index, so that command would fetch a stranger's package, or none."""
    files = [
        *PAGES,
        *SOURCES,
        *(ROOT / "cli").rglob("*.py"),
        *(ROOT / "notebooks").rglob("*.ipynb"),
    ]
    by_name = re.compile(r"""pip install [^.`\n]*masklab|masklab\[""")
    assert not [path.name for path in files if by_name.search(path.read_text("utf-8"))]


def test_no_command_is_in_a_block_that_is_not_run():
    assert not [
        page.name for page in PAGES if re.search(r"^ {4}(\$ )?masklab ", page.read_text("utf-8"), re.M)
    ]


@pytest.mark.notebooks
@pytest.mark.usefixtures("limited_memory")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_whole_examples(example, tmp_path, monkeypatch):
    """Each asserts its own verdicts."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")


def test_every_whole_example_is_listed():
    listed = re.findall(r"\]\((\w+\.py)\)", (ROOT / "examples/README.md").read_text("utf-8"))
    assert sorted(listed) == [path.name for path in EXAMPLES]


def test_the_manual_lists_every_command():
    text = (ROOT / "docs/commands.md").read_text("utf-8")
    assert set(re.findall(r"^\| `masklab (\w+)", text, re.M)) == set(masklab.commands)


def test_the_readme_lists_every_page():
    text = PAGES[0].read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in text]


def test_the_reference_is_current(monkeypatch):
    monkeypatch.syspath_prepend(REFERENCE)
    pages = runpy.run_path(str(REFERENCE / "generate.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert not stale, "run `make reference`"


def test_the_reference_covers_every_package():
    text = (REFERENCE / "api.md").read_text("utf-8")
    assert not [folder for folder in (*FOLDERS, "cli") if f"\n## masklab.{folder}\n" not in text]


def test_the_readmes_cycles_are_those_beside_the_papers():
    readme, papers = (path.read_text("utf-8") for path in (PAGES[0], ROOT / "docs/papers.md"))
    rows = re.findall(r"^\| (GIFTb-\d+|AES-128) \| (.*) \| (\S+) ", readme, re.M)
    assert len(rows) == 3
    for title, unmasked, masked in rows:
        cipher = title.lower().replace("-", "")
        assert f"| `{cipher}` | `fixsliced` | {unmasked} |" in papers
        assert f"| `{cipher}` | `masked` | {masked} (" in papers


def test_the_manual_gives_each_effect_its_weight():
    text = (ROOT / "docs/simulator.md").read_text("utf-8")
    listed = re.findall(r"^\| `([\w-]+)` \| [^|]* \| (\d+)(?: each)? \|", text, re.M)
    assert set(listed) == {(effect.name, str(effect.weight)) for effect in MODELS["strict"].effects}


def prose(page):
    """A page's text without its blocks of code."""
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*WRITTEN_PAGES, *sorted(REFERENCE.glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)(?:#([^)]+))?\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


@pytest.mark.parametrize("page", WRITTEN_PAGES, ids=lambda page: page.name)
def test_source_paths_exist(page):
    folders = "|".join((*FOLDERS, "cli", "tests", "benchmarks", "docs", "examples"))
    named = re.findall(rf"`((?:{folders})/[\w./-]*)", prose(page))
    elsewhere = {"tests/projects"}  # in NewAE's repository
    assert not [path for path in named if path not in elsewhere and not (ROOT / path).exists()]


@pytest.mark.parametrize("page", WRITTEN_PAGES, ids=lambda page: page.name)
def test_lines_of_prose_are_short(page):
    """A table's row and a picture cannot be broken."""
    lines = [line for line in prose(page).splitlines() if not line.startswith(("|", "!["))]
    assert not [line for line in lines if len(line) > LINE_WIDTH]
