"""What `harden` costs, beside mending by clears alone, and how its time grows with the code.

python benchmarks/repair.py [ciphers] [gadgets] [length]
"""

import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from masklab import capture, firmware, masking, workflows
from masklab.firmware import Random
from masklab.masking.repair.search.planner import Planner

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
import unhardened_code

COMPILERS = ("gcc", "clang")


def processor_time():
    """With that of the compilers."""
    return sum(os.times()[:4])


def repair(image):
    """The result, its extra cycles without the wiping as text, and the seconds of one core that it took."""
    started = processor_time()
    result = workflows.harden(capture.Simulator(image))
    seconds = processor_time() - started
    if result.leak is not False:
        return result, result.verdict, seconds
    return result, f"{(result.cycles_after - result.wipe_cycles) / result.cycles_before - 1:+6.1%}", seconds


def compare(title, image):
    result, extra, seconds = repair(image)
    search = Planner.search
    with patch.object(Planner, "search", lambda planner, *_: search(planner, only_inserts=True)):
        _, inserted, _ = repair(image)
    print(
        f"{title:<34} {result.verdict}, {result.cycles_before:>6,} cycles {extra} and "
        f"{result.wipe_cycles:>2} to wipe, {result.bytes_added:+,} bytes, {seconds:.0f} s; "
        f"clears alone {inserted}",
        flush=True,
    )


def ciphers(_):
    for cipher in ("giftb128", "giftb64"):
        compare(f"{cipher} masked-paper", firmware.build(cipher, variant="masked-paper"))
    for cipher in ("gift128", "aes128"):
        for compiler in COMPILERS:
            for level in ("-O2", "-Os"):
                image = firmware.build(cipher, variant="masked-c", compiler=compiler, cflags=level)
                compare(f"{cipher} masked-c {compiler} {level}", image)


def gadgets(folder):
    functions = [unhardened_code.gadget(folder, name) for name in unhardened_code.GADGETS]
    for function in (
        *functions,
        unhardened_code.boolean_to_arithmetic(folder),
        unhardened_code.adder(folder),
    ):
        for compiler in COMPILERS:
            for level in ("-O0", "-O1", "-O2", "-O3", "-Os") if function in functions else ("-O2",):
                image = firmware.build(function, compiler=compiler, cflags=level)
                compare(f"{function.symbol} {compiler} {level}", image)


def chain(folder, count):
    """So many different circuits of straight code in a row. In one function, gcc would take minutes."""
    files, calls, draws = [], [], 0
    for number in range(count):
        part = unhardened_code.circuit(folder, seed=number, gates=610, words=4, gadgets=["toffoli"])
        files.append(folder / f"part{number}.c")
        files[-1].write_text(part.paths[0].read_text().replace("void circuit(", f"void part{number}("))
        calls.append(f"void part{number}(uint32_t *, const uint32_t *, const uint32_t *);")
        calls.append(f"part{number}(y, {'y' if number else 'x'}, r + {draws});")
        draws += part.arguments[-1].count
    text = f"void chain(uint32_t *y, const uint32_t *x, const uint32_t *r) {{ {' '.join(calls)} }}"
    whole = unhardened_code.described(
        folder, "chain", text, [*part.arguments[:2], Random("r", "uint32", draws)]
    )
    return whole.with_files([*whole.paths, *files])


def length(folder):
    first = None
    for parts in (1, 10):
        image = firmware.build(chain(folder, parts), platform="cortex-m4")
        result, extra, seconds = repair(image)
        count = masking.verify(capture.single_step(capture.Simulator(image, model="value"))).instructions
        first = first or (count, seconds)
        print(
            f"{count:,} instructions ({count / first[0]:.1f}x): {result.verdict}, {extra}, "
            f"{seconds:.0f} s ({seconds / first[1]:.1f}x)",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ciphers, gadgets, length)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
