"""Small C functions with their descriptions, for tests of what is done with their traces."""

from masklab import analysis, capture, firmware
from masklab.firmware import Function, Secret, Xor

#: Volatile accesses and barriers keep the compilers from changing what leaks.
HEADER = """#include <masklab.h>
#define KEEP(value) __extension__({ uint32_t kept = (value); MASKLAB_KEEP(kept); kept; })
typedef volatile uint32_t *words;
uint32_t rng(void);
static volatile uint32_t sink;
"""
X = Secret("x", "uint32", 1, Xor(2))


def build(source, parameters, body, arguments, before="", returned="void", **description):
    """Builds a function `f` whose body is on line 8, if nothing comes `before` it."""
    path = source(f"{HEADER}{before}\n{returned} f({parameters}) {{\n{body}\n}}\n", "f.c")
    generator = "rng" if "rng()" in body else None
    return firmware.build(Function("f", [path], arguments, word_generator=generator, **description))


def tvla(image, n=2000, model="value", summed=False, **options):
    bench = capture.Simulator(image, model=model)
    return analysis.tvla(capture.campaign(bench, n=n, seed=1, **options), summed=summed, jobs=1)


def lines(result):
    return {finding.line for finding in result.findings}
