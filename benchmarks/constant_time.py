"""What a constant-time check costs: the host's bookkeeping for each measurement, and a simulator run.

The bookkeeping is the time of measuring a function that does nothing: on the wall, and on the processors,
where the harness and masklab overlap. Its peer is a loop that only reads the same clock. The simulator's
peer is `masklab run`.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from masklab import dudect

COUNT = 20_000_000
EMPTY = "void masklab_target(void *output, const void *input, const void *key, const void *random) {}"
CLOCK = f"""
#define DUDECT_IMPLEMENTATION
#include "dudect.h"
void prepare_inputs(dudect_config_t *c, uint8_t *data, uint8_t *classes) {{}}
uint8_t do_one_computation(uint8_t *data) {{ return 0; }}
int main(void) {{ for (int i = 0; i < {COUNT}; i++) dudect_now(); }}
"""


def processor_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def bookkeeping(folder: Path) -> None:
    (folder / "empty.c").write_text(EMPTY)
    (folder / "clock.c").write_text(CLOCK)
    subprocess.run(
        ["cc", "-O2", f"-I{dudect.HEADER.parent}", "clock.c", "-lm", "-o", "clock"], cwd=folder, check=True
    )
    ours, wall, bare = [], [], []
    with dudect.Host(folder / "empty.c") as host:
        for _ in range(3):
            start, began = processor_seconds(), time.perf_counter()
            run = dudect.check(host, plan="fixed-vs-random", n=COUNT).deciding
            assert run is not None
            ours.append((processor_seconds() - start) / run.measurements * 1e9)
            wall.append((time.perf_counter() - began) / run.measurements * 1e9)
            start = processor_seconds()
            subprocess.run([folder / "clock"], check=True)
            bare.append((processor_seconds() - start) / COUNT * 1e9)
    print(
        f"Host: {min(wall):.0f} ns a measurement, {min(wall) / min(bare):.1f} times the clock's own "
        f"{min(bare):.0f} ns. Both processes together use {min(ours):.0f} ns of processor time"
    )


def command_seconds(*arguments: str) -> float:
    times = []
    for _ in range(4):  # the first fills the build cache
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "masklab.cli", *arguments], check=True, stdout=subprocess.DEVNULL
        )
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bookkeeping(Path(folder))
    for variant in ("fixsliced", "fixsliced-c", "masked"):
        target = ("gift-cofb", "--variant", variant)
        check = command_seconds("dudect", *target)
        call = command_seconds("run", *target, "--key", "00" * 16, "--nonce", "00" * 16)
        print(f"Simulator, gift-cofb {variant}: {check:.2f} s, {check / call:.1f} times `masklab run`")


if __name__ == "__main__":
    main()
