"""The package as users get it: installed outside the checkout, with no Arm toolchain on PATH."""

import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest
from elftools.elf.elffile import ELFFile
from helpers import ROOT, need

pytestmark = pytest.mark.install

EXTENSIONS = {"_engine", "_kernels", "_backend", "_prover", "_search"}
#: Prints a digest of some noise for each vector path. Any change in rounding changes a digest.
NOISE = """
import hashlib
from masklab.capture import _engine
for path in range(_engine.BEST_PATH + 1):
    samples = bytearray(2 * _engine.LANE_STEP * 10_000)
    _engine.add_noise(samples, hashlib.shake_128(b"keys").digest(8 * _engine.LANE_STEP), 1234.5, path)
    assert any(samples)
    print(hashlib.sha256(samples).hexdigest())
"""


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """A repository of the working tree's files, and the sdist built from it."""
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
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, folder / "repo")
    return {"sdist": next(folder.glob("*.tar.gz")), "git": f"git+{(folder / 'repo').as_uri()}"}


@pytest.fixture
def programs(tmp_path):
    """The folder of programs in a new environment."""
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    yield tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    shutil.rmtree(tmp_path / "venv")


def only_python(programs):
    """The variables of a computer with nothing else on PATH."""
    return {name: value for name, value in os.environ.items() if name != "CC"} | {"PATH": str(programs)}


def require_demo(programs, packages, folder):
    """The installs share a cache, which starts empty. It holds generated code under a hash of the installed
    generator, so an install that lacks any file of that must still generate its own.
    """
    (folder / "analysis.py").write_text("raise SystemExit('the user has a file of this name')")
    environment = only_python(programs) | {"MASKLAB_CACHE": str(packages["sdist"].parent / "cache")}
    report = json.loads(run(programs / "masklab", "demo", "--json", cwd=folder, env=environment))
    assert {row["compiler"] for row in report["rows"]} == {"clang"}
    assert sum(row["cpa"]["confirmed"] for row in report["rows"]) >= 6
    assert (folder / "masklab-demo/tvla.png").exists()
    run(programs / "python", "-c", "from masklab import analysis; analysis.tvla", cwd=folder)


def linker_comment(path):
    with path.open("rb") as file:
        return ELFFile(file).get_section_by_name(".comment").data()


def test_pip_builds_a_wheel_that_works_with_only_python_on_path(packages, programs, tmp_path):
    """`pip install .` in the unpacked sdist, so that a file that the sdist lacks is missed too."""
    with tarfile.open(packages["sdist"]) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    (source,) = (tmp_path / "source").iterdir()
    run(programs / "pip", "install", "-q", "--no-compile", ".", cwd=source, env=only_python(programs))

    (record,) = programs.parent.rglob("masklab-*.dist-info/WHEEL")
    tag = "cp311-abi3" if sys.version_info >= (3, 11) else "cp310-cp310"
    assert f"Tag: {tag}-" in record.read_text()
    if sys.platform == "linux":
        modules = list(record.parents[1].glob("masklab/*/*.so"))
        assert {path.name.partition(".")[0] for path in modules} == EXTENSIONS
        assert all(b"clang" in linker_comment(path) for path in modules)
    digests = run(programs / "python", "-c", NOISE, cwd=tmp_path).split()
    assert digests == run(sys.executable, "-c", NOISE, cwd=tmp_path).split()
    assert len(set(digests)) == 1
    require_demo(programs, packages, tmp_path)


@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_the_demo_works_when_built_with_the_systems_compiler(kind, packages, programs, tmp_path):
    run(programs / "python", "-m", "pip", "install", "-q", "--no-compile", packages[kind])
    require_demo(programs, packages, tmp_path)
