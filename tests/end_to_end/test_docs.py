"""The examples in docstrings and in the manual run as written."""

import doctest
import importlib
import re
import resource
import shlex
from pathlib import Path

import pytest
from faulty_scopes import build_vendor_elf
from helpers import ROOT, need_module

from masklab.cli.dispatch import masklab

FOLDERS = ("core", "masking", "firmware", "capture", "analysis", "dudect", "notebooks", "workflows")
SOURCES = [path for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*.py"))]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ADDRESS_SPACE = 4 * 10**9
#: These commands succeed or fail, so their examples need not say that they end in status 0.
WITHOUT_VERDICT = {"assign", "build", "capture", "convert", "doctor", "export", "grade", "labs", "list"}


def blocks(page):
    return re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.parametrize("path", [p for p in SOURCES if ">>>" in p.read_text("utf-8")], ids=lambda p: p.name)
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
        if name := re.match(r"(?://|#) (\S+\.(c|py|txt))\n", text):
            Path(name[1]).parent.mkdir(exist_ok=True)
            Path(name[1]).write_text(text)
        elif kind == "console":
            for line in text.splitlines():
                if line.startswith("$"):
                    printed = run(line.removeprefix("$ masklab "), cli, request)
                else:
                    assert " ".join(line.split()) in printed
        elif kind == "python":
            if "chipwhisperer" in text:
                need_module("chipwhisperer")
            exec(text, {})
        else:
            assert kind == "c"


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
        *(ROOT / "notebooks", "workflows").rglob("*.ipynb"),
    ]
    by_name = re.compile(r"""pip install [^.`\n]*masklab|masklab\[""")
    assert not [path.name for path in files if by_name.search(path.read_text("utf-8"))]


def test_no_command_is_in_a_block_that_is_not_run():
    assert not [
        page.name for page in PAGES if re.search(r"^ {4}(\$ )?masklab ", page.read_text("utf-8"), re.M)
    ]


def test_the_manual_lists_every_command_and_public_name():
    text = (ROOT / "docs/commands.md").read_text("utf-8")
    assert set(re.findall(r"^\| `masklab (\w+)", text, re.M)) == set(masklab.commands)
    for package, row in re.findall(r"^\| `(masklab\.[\w.]+)` \| (.*)", text, re.M):
        names = re.findall(r"`(\w+)`", row.partition("Each cipher")[0])
        assert sorted(names) == sorted(importlib.import_module(package).__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
