"""Find the timing leak in a comparison, and check a version without it.

Both functions compare 16 bytes of input with a secret, as the check of a tag or a password does.
"""

from pathlib import Path

from masklab import capture, dudect, firmware

# This stops at the first wrong byte. An attacker who times it can find the secret one byte at a time.
EARLY_EXIT = """#include <masklab.h>

void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random)
{
    int i = 0;
    while (i < 16 && input[i] == key[i])
        i++;
    output[0] = i == 16;
}
"""
# This always reads every byte, and turns their differences into 0 or 1 by arithmetic.
EVERY_BYTE = """#include <masklab.h>

void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random)
{
    uint32_t difference = 0;
    for (int i = 0; i < 16; i++)
        difference |= input[i] ^ key[i];
    output[0] = ((difference - 1) >> 8) & 1;
}
"""


def check(name, source):
    """Check the compiled code exactly, for every input and key."""
    path = Path(name)
    path.write_text(source)
    with capture.Simulator(firmware.build(path)) as bench:
        result = dudect.check(bench, seed=1)
    print(result.summary)
    return result


leaky = check("early_exit.c", EARLY_EXIT)
assert leaky.leak is True
finding = leaky.findings[0]
print(f"  line {finding.line}, `{finding.instruction}`: {finding.description}")

# `leak` is None when a check is inconclusive, so a pass is `is False`, and never `not leak`.
fixed = check("every_byte.c", EVERY_BYTE)
assert fixed.leak is False

# That pass is for one binary, and a compiler may put a branch back. So try each level of optimisation.
# Without `compiler=`, this tries gcc too, if it is installed.
matrix = dudect.matrix("every_byte.c", compiler="clang")
print(matrix.summary)
assert matrix.leak is False
