"""Speed of simulated TVLA on code that rejects random words, as a ratio to the same code without rejection.

Each function refreshes a polynomial in two shares modulo 3,329. In the twin, the bound is one that every
word meets, so all traces take the same path. Speed is in simulated traces a second, from image to verdict.
"""

import argparse
import tempfile
import time
from pathlib import Path

from masklab import analysis, capture, firmware
from masklab.firmware import Add, Function, Secret

SOURCE = """
#include <stdint.h>
uint32_t rng32(void);
static volatile uint32_t bound = BOUND;

static uint32_t mask(void)
{
    uint32_t word;
    do
        word = rng32() & BITS;
    while (word >= bound);
    return word;
}

void refresh(volatile uint16_t *x)
{
    uint16_t masks[COUNT + 2];
#ifdef IN_PAIRS
    for (int i = 0; i < COUNT;) {
        uint32_t word = rng32(), low = word & BITS, high = (word >> 16) & BITS;
        if (low < bound)
            masks[i++] = low;
        if (high < bound)
            masks[i++] = high;
    }
#else
    for (int i = 0; i < COUNT; i++)
        masks[i] = mask();
#endif
    for (int i = 0; i < COUNT; i++)
        x[i] = (x[i] + masks[i]) % 3329;
    for (int i = 0; i < COUNT; i++)
        x[COUNT + i] = (x[COUNT + i] + 2 * 3329 - (masks[i] & 0xfff)) % 3329;
}
"""
#: The coefficients, the bits of a drawn word, and further definitions.
SHAPES = {
    "One word at a time, 19% rejected": (32, 0xFFF, []),
    "The same, for a whole polynomial": (256, 0xFFF, []),
    "One word at a time, 59% rejected": (32, 0x1FFF, []),
    "Two candidates in each word, 19% rejected": (256, 0xFFF, ["IN_PAIRS"]),
}


def seconds(path: Path, count: int, defines: list[str], traces: int) -> float:
    x = Secret("x", "uint16", count, Add(2, modulus=3329), output=True)
    image = firmware.build(Function("refresh", [path], [x], word_generator="rng32", defines=defines))
    start = time.process_time()
    analysis.tvla(capture.campaign(capture.Simulator(image), n=traces, seed=1), jobs=1)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=10_000, help="traces in each run")
    traces = parser.parse_args().traces
    print("| Loop | Coefficients | Seconds | Seconds without rejection | Share of that speed |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "refresh.c")
        path.write_text(SOURCE)
        for name, (count, bits, more) in SHAPES.items():
            rejecting, straight = (
                seconds(path, count, [f"COUNT={count}", f"BITS={bits}", f"BOUND={bound}", *more], traces)
                for bound in (3329, bits + 1)
            )
            print(
                f"| {name} | {count} | {rejecting:.1f} | {straight:.1f} | {straight / rejecting:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
