"""Code that is not constant time, as bodies of a masklab_target. The guilty line ends in a comment."""

WORDS = "const uint32_t *x = (const uint32_t *)input, *k = (const uint32_t *)key; (void)x, (void)k;"
DELAY = "for (volatile int wait = 0; wait < 9; wait++);"

EARLY_EXIT = """
    output[0] = 0;
    for (int i = 0; i < 16; i++)
        if (((const volatile uint8_t *)input)[i] != key[i]) // guilty
            return;
    output[0] = 1;
"""
BRANCHING_DOUBLING = """
    volatile uint64_t offset = *(const uint64_t *)key;
    for (int i = 0; i < 4; i++) {
        if (offset >> 63) { // guilty
            offset = offset << 1;
            offset = offset ^ 27;
            for (volatile int once = 0; once < 1; once++);
        } else
            offset = offset << 1;
    }
    *(uint64_t *)output = offset;
"""
DIVISION = f"""{WORDS}
    *(uint32_t *)output = x[0] / (k[0] | 1); // guilty
"""
RARE_BRANCH = f"""{WORDS}
    if ((x[1] ^ k[2]) * 0x9e3779b1u == 0xdeadbeef) // guilty
        {DELAY}
"""
TAG_CHECK = """
    uint8_t difference = 0;
    for (int i = 0; i < 16; i++)
        difference |= input[i] ^ key[i];
"""


def guilty_line(body):
    """In the file that the c_target fixture writes."""
    return 4 + next(number for number, line in enumerate(body.split("\n")) if line.endswith("// guilty"))


def write(source, body):
    header = "void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, "
    return source(f"#include <masklab.h>\n\n{header}const uint8_t *random) {{\n{body}\n}}\n")
