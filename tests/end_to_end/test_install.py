"""The package as users get it: installed outside the checkout, with no Arm toolchain on PATH."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, need

pytestmark = pytest.mark.install


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """A repository of the working tree's files, and the sdist and the wheel built from it."""
    need(shutil.which("git") and (ROOT / ".git").exists(), "a git checkout")
    folder = tmp_path_factory.mktemp("packages")
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if (ROOT / name).exists():
            (folder / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "repo" / name)
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            *command,
            cwd=folder / "repo",
        )
    run(sys.executable, "-m", "build", "--outdir", folder, folder / "repo")
    found = {
        kind: next(folder.glob(pattern)) for kind, pattern in (("wheel", "*.whl"), ("sdist", "*.tar.gz"))
    }
    return {**found, "git": f"git+{(folder / 'repo').as_uri()}"}


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_demo_works(kind, packages, tmp_path):
    """They share a cache, which starts empty. It holds generated code under a hash of the installed
    generator, so an install that lacks any file of that must still generate its own.
    """
    programs = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(sys.executable, "-m", "venv", programs.parent)
    run(programs / "python", "-m", "pip", "install", "-q", "--no-compile", packages[kind])
    (tmp_path / "analysis.py").write_text("raise SystemExit('the user has a file of this name')")
    environment = {
        **os.environ,
        "PATH": str(programs),
        "MASKLAB_CACHE": str(packages["wheel"].parent / "cache"),
    }
    report = json.loads(run(programs / "masklab", "demo", "--json", cwd=tmp_path, env=environment))
    assert {row["compiler"] for row in report["rows"]} == {"clang"}
    assert sum(row["cpa"]["confirmed"] for row in report["rows"]) >= 6
    assert (tmp_path / "masklab-demo/tvla.png").exists()
    run(programs / "python", "-c", "from masklab import analysis; analysis.tvla", cwd=tmp_path)
    shutil.rmtree(programs.parent)
