"""How long it takes to build, verify and test masked AES-128, beside the first release in the same run.

Each round starts from an empty cache, and times whole commands on one core. The first release has about half
the leakage effects, and its `tvla` makes no follow-up captures.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

RELEASE = "d885c62"
ROOT = Path(__file__).parent.parent
TARGET = ["aes128", "--variant", "masked"]
COMMANDS = {
    "Generate and build": ["build", *TARGET, "--out", "built"],
    "verify": ["verify", *TARGET],
    "tvla": ["tvla", *TARGET, "--jobs", "1"],
}


def install_release(folder: Path) -> Path:
    """It uses the libraries of this environment."""
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "source"], check=True)
    subprocess.run(["git", "checkout", "--quiet", RELEASE], cwd=folder / "source", check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "site"]
    subprocess.run([*pip, folder / "source"], check=True)
    return folder / "site"


def one_round(site: Path | None) -> list[float]:
    """The processor seconds of each command, with those of the compilers that it starts."""
    times = []
    with tempfile.TemporaryDirectory() as scratch:
        environment = {**os.environ, "MASKLAB_CACHE": scratch, "OPENBLAS_NUM_THREADS": "1"}
        if site:
            environment["PYTHONPATH"] = str(site.absolute())
        for arguments in COMMANDS.values():
            started = sum(os.times()[:4])
            command = [sys.executable, "-m", "masklab.cli", *arguments]
            subprocess.run(command, cwd=scratch, env=environment, check=True, capture_output=True)
            times.append(sum(os.times()[:4]) - started)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--release", type=Path, help="a folder in which that release is installed already")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        site = options.release or install_release(Path(scratch))
        rounds = [(one_round(site), one_round(None)) for _ in range(options.rounds)]
    for at, name in enumerate(COMMANDS):
        before, now = (median(times[side][at] for times in rounds) for side in (0, 1))
        print(f"{name}: {now:.1f} s, against {before:.1f} s: {before / now:.1f} times as fast")


if __name__ == "__main__":
    main()
