"""A masked gate in C that leaks, its repair, and the proof.

The gate is sound on paper: no value in it depends on a secret. It leaks because the compiler sends the two
shares of a word through the same parts of the processor, one after the other.
"""

from pathlib import Path

from masklab import analysis, capture, firmware, masking, workflows
from masklab.firmware import Function, Secret, Xor

# t ^= a & b. Each product joins a share of t at once, so the mask of t covers every partial sum.
Path("toffoli.c").write_text("""
#include <masklab.h>

void toffoli(uint32_t t[2], const uint32_t a[2], const uint32_t b[2])
{
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) {
            uint32_t sum = t[i] ^ (a[i] & b[j]);
            MASKLAB_KEEP(sum); /* so that the compiler does not join b[0] and b[1] */
            t[i] = sum;
        }
}
""")
gate = Function(
    "toffoli",
    files=[Path("toffoli.c").absolute()],
    arguments=[
        Secret("t", "uint32", 1, Xor(2), output=True),
        Secret("a", "uint32", 1, Xor(2)),
        Secret("b", "uint32", 1, Xor(2)),
    ],
    reference=lambda t, a, b: t ^ (a & b),
)

# The leak. Each finding also says what would mend it.
bench = capture.Simulator(firmware.build(gate))
before = masking.verify(capture.single_step(bench))
print(before.summary)
print(f"{before.findings[0].description}. To mend it, {before.findings[0].fix}.")
assert before.verdict == "counterexample"

# The repair, with its two proofs. It writes repaired/toffoli.S, and leaves toffoli.c alone.
repair = workflows.harden(bench, "repaired")
print(repair.summary)
for fix in repair.fixes:
    print(
        f"  {fix.instruction or 'on exit'}: {', '.join(fix.changes) or 'mended nearby'}, {fix.cycles} cycles"
    )
assert repair.verdict == "proved"

# Take nobody's word for it: build the new file, and test that.
image = firmware.build(gate.with_files([file.absolute() for file in repair.files]))
after = analysis.tvla(capture.campaign(capture.Simulator(image), n=10_000, seed=1))
print(after.summary)
assert after.leak is False
