"""Memory and time of the commands on a stored set of 10 GB, and on a tenth of it.

The peer is a plain read of the same bytes, in the same run. Needs 10 GB in the temporary folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SAMPLES, BLOCK = 5000, 1000
#: The options of each command. CPA gets no outputs, so it searches all the samples.
COMMANDS = {
    "tvla": ["--groups", "groups.npy", "--order", "2"],
    "snr": ["--inputs", "inputs.npy", "--intermediate", "input"],
    "cpa": ["--inputs", "inputs.npy", "--cipher", "aes128", "--hypothesis", "weight"],
}


def write(folder: Path, count: int) -> None:
    """Blocks of noise repeat, but the classes and the inputs do not, so nothing leaks."""
    random = np.random.default_rng(1)
    block = random.normal(2048, 100, (BLOCK, SAMPLES)).astype("<i2")
    with (folder / "traces.npy").open("wb") as file:
        header = {"descr": "<i2", "fortran_order": False, "shape": (count, SAMPLES)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(count // BLOCK):
            file.write(block.data)
    np.save(folder / "groups.npy", random.integers(0, 2, count, np.uint8))
    np.save(folder / "inputs.npy", random.integers(0, 256, (count, 16), np.uint8))


def run(folder: Path, *arguments: str) -> tuple[float, float]:
    """Seconds, and the peak resident memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "masklab.cli", *arguments]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3):
        raise SystemExit(f"{' '.join(arguments)} ended with status {process.returncode}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def read(path: Path) -> float:
    start, buffer = time.perf_counter(), bytearray(4 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thousands", type=int, default=1000, help="of traces, which take 10 MB a thousand")
    parser.add_argument("commands", nargs="*", default=list(COMMANDS))
    arguments = parser.parse_args()
    count = BLOCK * arguments.thousands
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"masklab --help: {min(run(folder, '--help')[0] for _ in range(5)):.2f} s")
        write(folder, count)
        plain = read(folder / "traces.npy")
        print(f"{count:,} traces, {2 * SAMPLES * count / 1e9:.1f} GB. A plain read takes {plain:.1f} s.")
        for command in arguments.commands:
            (short, small), (long, large) = (
                run(folder, command, "traces.npy", "-n", str(n), *COMMANDS[command])
                for n in (count // 10, count)
            )
            print(
                f"{command:5} {long:6.1f} s, {long / plain:.1f} times the read and {long / short:.1f} times "
                f"a tenth of the traces; {large:.0f} MB, against {small:.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
