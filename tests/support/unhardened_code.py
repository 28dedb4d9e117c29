"""Masked C in two shares that is sound on values, and leaves its transitions to the compiler."""

import random
from string import Template

import numpy as np

from masklab.firmware import Add, Function, Output, Random, Secret, Xor

HEAD = """#include <stdint.h>
#define KEEP(x) __asm__ volatile("" : "+r"(x))
#define SET(x, value) do { x = (value); KEEP(x); } while (0)
"""
#: Each sets c0 and c1 to shares of a & b. The last adds that to shares of r.
GADGETS = (
    Template(
        "SET($c0, $a0 & $b0); SET($c0, $c0 ^ $r); SET(t, $a0 & $b1); SET($c1, $r ^ t);\n"
        "SET(t, $a1 & $b0); SET($c1, $c1 ^ t); SET(t, $a1 & $b1); SET($c1, $c1 ^ t);\n"
    ),
    Template(
        "SET(t, $b1 ^ $r); SET(t, t & $a0); SET($c0, $r & ~$a0); SET(t, t ^ $c0); SET($c0, $a0 & $b0);\n"
        "SET($c0, $c0 ^ t); SET(t, $b0 ^ $r); SET(t, t & $a1); SET($c1, $r & ~$a1); SET(t, t ^ $c1);\n"
        "SET($c1, $a1 & $b1); SET($c1, $c1 ^ t);\n"
    ),
    Template(
        "SET(t, $a0 & $b0); SET($c0, $r ^ t); SET(t, $a0 & $b1); SET($c0, $c0 ^ t);\n"
        "SET(t, $a1 & $b1); SET($c1, $r ^ t); SET(t, $a1 & $b0); SET($c1, $c1 ^ t);\n"
    ),
)
GADGETS = dict(zip(("isw", "pini", "toffoli"), GADGETS, strict=True))


def gate(name, c, a, b, r):
    return GADGETS[name].substitute(
        r=r, **{f"{k}{i}": f"{v}{i}" for k, v in zip("cab", (c, a, b), strict=True) for i in (0, 1)}
    )


def described(folder, name, text, arguments, **options):
    path = folder / f"{name}.c"
    path.write_text(HEAD + text)
    return Function(name, files=[path], arguments=arguments, **options)


def shared(name, count=1):
    return Secret(name, "uint32", count, Xor(2))


def gadget(folder, name):
    text = (
        f"void {name}(uint32_t *c, const uint32_t *a, const uint32_t *b, uint32_t r) {{\n"
        "uint32_t a0 = a[0], a1 = a[1], b0 = b[0], b1 = b[1], c0, c1, t;\n"
        f"{gate(name, 'c', 'a', 'b', 'r')}c[0] = c0; c[1] = c1;\n}}\n"
    )
    arguments = [Output("c", "uint32", 1, Xor(2)), shared("a"), shared("b"), Random("r", "uint32")]
    return described(folder, name, text, arguments, reference=lambda a, b: a & b)


def boolean_to_arithmetic(folder):
    """Goubin's conversion (CHES 2001), of eight words."""
    text = """void b2a(uint32_t *a, const uint32_t *x, const uint32_t *random) {
    for (int i = 0; i < 8; i++) {
        uint32_t x0 = x[i], x1 = x[8 + i], g = random[i], t, u;
        SET(t, x0 ^ g); SET(t, t - g); SET(t, t ^ x0);
        SET(g, g ^ x1); SET(u, x0 ^ g); SET(u, u - g);
        a[i] = u ^ t; a[8 + i] = x1;
    }\n}\n"""
    arguments = [Output("a", "uint32", 8, Add(2)), shared("x", 8), Random("g", "uint32", 8)]
    return described(folder, "b2a", text, arguments, reference=lambda x: x)


def adder(folder):
    """A Kogge-Stone adder on Boolean shares (Coron and others, FSE 2015), with a fresh mask for each AND."""
    text = f"""void adder(uint32_t *z, const uint32_t *x, const uint32_t *y, const uint32_t *r) {{
    uint32_t x0 = x[0], x1 = x[1], y0 = y[0], y1 = y[1], p0, p1, g0, g1, h0, h1, u0, u1, t, m;
    SET(p0, x0 ^ y0); SET(p1, x1 ^ y1); m = *r++;
    {gate("isw", "g", "x", "y", "m")}
    for (int shift = 1; shift < 32; shift *= 2) {{
        m = *r++; SET(h0, (g0 << shift) ^ m); SET(h1, (g1 << shift) ^ m); m = *r++;
        {gate("isw", "u", "p", "h", "m")}
        SET(g0, g0 ^ u0); SET(g1, g1 ^ u1);
        m = *r++; SET(h0, (p0 << shift) ^ m); SET(h1, (p1 << shift) ^ m); m = *r++;
        {gate("isw", "u", "p", "h", "m")}
        p0 = u0; p1 = u1;
    }}
    SET(x0, x0 ^ y0); SET(x1, x1 ^ y1);
    z[0] = x0 ^ (g0 << 1); z[1] = x1 ^ (g1 << 1);\n}}\n"""
    arguments = [Output("z", "uint32", 1, Xor(2)), shared("x"), shared("y"), Random("r", "uint32", 21)]
    return described(folder, "adder", text, arguments, reference=lambda x, y: (x + y) % 2**32)


def circuit(folder, seed, gates=None, words=None, gadgets=tuple(GADGETS)):
    """A random reversible circuit, perhaps in a loop. Each step keeps the masks uniform and independent."""
    dice = random.Random(seed)
    words, gates = words or dice.randint(3, 7), gates or dice.randint(4, 24)
    rounds = 1 if gates > 24 else dice.choice([1, 1, 3])
    steps = [
        (dice.choice("xxrrnaa"), *dice.sample(range(words), 3), dice.randint(1, 31)) for _ in range(gates)
    ]
    lines = [f"uint32_t s{i}_0 = x[{i}], s{i}_1 = x[{words + i}];" for i in range(words)]
    lines.append(f"for (int round = 0; round < {rounds}; round++) {{")
    for kind, c, a, b, n in steps:
        if kind == "a":
            lines += ["m = *r++;", gate(dice.choice(gadgets), "p", f"s{a}_", f"s{b}_", "m")]
        terms = {"x": f"s{a}_$", "r": f"(s{a}_$ >> {n} | s{a}_$ << {32 - n})", "a": "p$"}
        lines += [
            f"SET(s{c}_$, s{c}_$ ^ {terms[kind]});".replace("$", share) for share in "01" if kind != "n"
        ]
        lines += [f"s{c}_0 = ~s{c}_0;"] if kind == "n" else []
    lines += ["}", *(f"y[{i}] = s{i}_0; y[{words + i}] = s{i}_1;" for i in range(words))]

    def reference(x):
        state = x.astype(np.uint32)
        for kind, c, a, b, n in steps * rounds:
            p, q = state[:, a], state[:, b]
            state[:, c] ^= {"x": p, "r": p >> n | p << (32 - n), "a": p & q, "n": ~np.uint32(0)}[kind]
        return state

    head = "void circuit(uint32_t *y, const uint32_t *x, const uint32_t *r) {\nuint32_t p0, p1, t, m;\n"
    draws = max(rounds * sum(step[0] == "a" for step in steps), 1)
    arguments = [Output("y", "uint32", words, Xor(2)), shared("x", words), Random("r", "uint32", draws)]
    return described(folder, "circuit", head + "\n".join(lines) + "\n}\n", arguments, reference=reference)
