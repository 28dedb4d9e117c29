import json
import os
import shutil
import textwrap
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import MISSING, is_sampled, need, need_module
from hypothesis import settings

from masklab import firmware
from masklab.capture.hardware import scope
from masklab.cli.main import invoke
from masklab.firmware.build_spec import builtin_target
from masklab.firmware.catalogue import fixslicing
from masklab.firmware.platforms import PLATFORMS

os.environ["MASKLAB_WERROR"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the parallel workers, which fill the cores as it is
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
PYTESTS_OWN_MARKS = {"parametrize", "skipif", "usefixtures", "filterwarnings"}


def pytest_addoption(parser):
    parser.addoption(
        "--list-missing", type=Path, metavar="FILE", help="list the tests that skip for want of a tool"
    )


def pytest_terminal_summary(terminalreporter, config):
    """The list has a test to a line, as `pytest @FILE` takes it."""
    if path := config.getoption("--list-missing"):
        skipped = terminalreporter.stats.get("skipped", [])
        names = sorted({report.nodeid for report in skipped if report.longrepr[2].endswith(MISSING)})
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{name}\n" for name in names), "utf-8")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test of gcc that belongs to no other suite is left to `make test-catalogue`."""
    for item in items:
        uses_gcc = hasattr(item, "callspec") and item.callspec.params.get("compiler") == "gcc"
        if uses_gcc and {mark.name for mark in item.iter_markers()} <= PYTESTS_OWN_MARKS:
            item.add_marker("catalogue")


def pytest_collection_finish(session):
    """In a whole parallel run, each worker first generates its share of the catalogue for all to use."""
    worker, workers = os.environ.get("PYTEST_XDIST_WORKER"), os.environ.get("PYTEST_XDIST_WORKER_COUNT")
    if worker and len(session.items) > 1000:
        entries = [entry for entry in fixslicing.ENTRIES if not entry.sources and is_sampled(entry)]
        entries.sort(key=lambda entry: entry.variant)
        for entry in entries[int(worker.removeprefix("gw")) :: int(workers)]:
            builtin_target(entry.cipher, entry.variant, "speed", {}, PLATFORMS["CWLITEARM"])


@pytest.fixture(params=["gcc", "clang"])
def compiler(request):
    need(request.param == "clang" or shutil.which("arm-none-eabi-gcc"), "arm-none-eabi-gcc")
    return request.param


@pytest.fixture
def source(tmp_path):
    """Writes a source file and returns its path."""

    def write(text, name="target.c"):
        path = tmp_path / name
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    return write


@pytest.fixture
def c_target(source):
    """Builds the body of a masklab_target in C. Its first line is line 4."""

    def build(body, before="", **options):
        header = "void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, "
        text = f"#include <masklab.h>\n{before}\n{header}const uint8_t *random) {{\n{body}\n}}\n"
        return firmware.build(source(text), **options)

    return build


@pytest.fixture
def asm_target(source):
    """Builds instructions, separated by semicolons, as a masklab_target. The first is on line 6."""

    def build(body, **options):
        lines = [line.strip() for line in body.replace("\n", ";").split(";") if line.strip()]
        header = ["#include <masklab.h>", ".syntax unified", ".thumb", ".global masklab_target"]
        text = "\n".join([*header, "masklab_target:", *lines, "bx lr", ""])
        return firmware.build(source(text, "target.S"), **options)

    return build


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder. Returns the status, the output (parsed if JSON) and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = invoke([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments else out, err

    return run


@pytest.fixture
def quick_usb(monkeypatch):
    """A stand-in answers at once or never, so the bench need not wait. Returns the package."""
    package = need_module("chipwhisperer")
    monkeypatch.setattr(scope, "time", SimpleNamespace(monotonic=count(0, 0.25).__next__, sleep=abs))
    return package


@pytest.fixture
def plug_in(quick_usb, monkeypatch):
    """Plugs in a scope, whose target runs other firmware, and returns it."""
    from faulty_scopes import usb_port

    return usb_port(quick_usb, monkeypatch)
