"""C that decides on random words: samplers that discard some, and code whose branches tell more."""

from described_code import build

from masklab.firmware import Add, Output, Public, Secret

Q = 3329
COUNT = 4
ARGUMENTS = [
    Output("y", "uint32", COUNT, Add(2, modulus=Q)),
    Secret("x", "uint32", COUNT, Add(2, modulus=Q)),
    Public("p", "uint32", below=1000),
]
_BEFORE = f"enum {{ Q = {Q}, N = {COUNT} }};"
#: Each fills `mask` with N masks below Q.
SAMPLERS = {
    "one at a time": (
        "for (int i = 0; i < N; i++) { uint32_t r; do r = rng() & 4095; while (r >= Q); mask[i] = r; }"
    ),
    "seldom": (
        "for (int i = 0; i < N; i++) { uint32_t r = rng(); while (r >= 0xfff00000) r = rng();"
        " mask[i] = (r >> 16) * Q >> 16; }"
    ),
    "counted": "for (int i = 0; i < N;) { uint32_t r = rng() & 4095; if (r < Q) mask[i++] = r; }",
    "overwritten": "for (int i = 0; i < N;) { uint32_t r = rng() & 4095; mask[i] = r; i += r < Q; }",
    "two in a word": (
        "for (int i = 0; i < N;) { uint32_t r = rng(), a = r & 4095, b = r >> 16 & 4095;"
        " if (a < Q) mask[i++] = a; if (i < N && b < Q) mask[i++] = b; }"
    ),
    "public bound": (
        "for (int i = 0; i < N; i++) { uint32_t r; do r = rng() & 4095; while (r >= Q - p); mask[i] = r; }"
    ),
    "random delay": "for (int i = 0; i < N; i++) { if (rng() & 1) SLOW; mask[i] = rng() & 2047; }",
}
#: In these, the time tells of a mask or a share.
TELLING = {
    "reduced": (
        "for (int i = 0; i < N; i++) { uint32_t r = rng() & 4095; if (r >= Q) { SLOW; r -= Q; }"
        " mask[i] = r; }"
    ),
    "delay on the mask": "for (int i = 0; i < N; i++) { mask[i] = rng() & 2047; if (mask[i] & 1) SLOW; }",
    "chosen by the branch": (
        "for (int i = 0; i < N; i++) { mask[i] = 5; if (rng() & 1) { SLOW; mask[i] = 9; } }"
    ),
    "rejected half is used": (
        "for (int i = 0; i < N; i++) { uint32_t r = rng() & 4095, first = r; while (r >= Q) r = rng() & 4095;"
        " mask[i] = (r ^ first >> 1) & 2047; }"
    ),
    "tries are used": (
        "for (int i = 0; i < N; i++) { uint32_t odd = 0; while (rng() & 3) odd ^= 1;"
        " mask[i] = (rng() & 2046) | odd; }"
    ),
    "one mask in four billion": (
        "for (int i = 0; i < N; i++) { uint32_t r = rng(); if (r == 77) SLOW; mask[i] = r & 2047; }"
    ),
    "rejected by a share": (
        "for (int i = 0; i < N; i++) { uint32_t r; do r = rng() & 2047; while (r == x[i]); mask[i] = r; }"
    ),
    "a share on the second try": (
        "for (int i = 0; i < N; i++) { uint32_t r = rng(); while (r == 77) { if (x[0] & 1) SLOW; r = rng(); }"
        " mask[i] = r & 2047; }"
    ),
    "a share after three tries": (
        "for (int i = 0; i < N; i++) { int tries = 0;"
        " while ((rng() & 255) == 0) if (++tries == 3) { tries = 0;"
        " if (x[0] & 1) SLOW; } mask[i] = rng() & 2047; }"
    ),
    "mask cancels": (
        "for (int i = 0; i < N; i++) { uint32_t r = rng(), t = KEEP(x[i] ^ r); if (r & 1) SLOW;"
        " x[i] = KEEP(t) ^ r; mask[i] = 0; }"
    ),
    "many bits of a mask": (
        "uint32_t r = rng(); for (int b = 0; b < 32; b++) if (KEEP(r >> b) & 1) SLOW;"
        " for (int i = 0; i < N; i++) mask[i] = r >> 8 * i & 255;"
    ),
}
_REFRESH = (
    " for (int i = 0; i < N; i++) { uint32_t a = KEEP(x[i] + mask[i] - Q); y[i] = a + (Q & KEEP(-(a >> 31)));"
    " uint32_t b = KEEP(x[N + i] - mask[i]); y[N + i] = b + (Q & KEEP(-(b >> 31))); }"
)


def refresh(source, sampler, after="", **description):
    """Builds a refresh modulo Q whose masks come from that sampler."""
    before = f'{_BEFORE}\n#define SLOW __asm__ volatile("nop; nop; nop; nop; nop; nop")'
    body = f"uint16_t mask[N]; {sampler}{_REFRESH}{after}"
    parameters = "words y, words x, uint32_t p"
    return build(source, parameters, body, ARGUMENTS, before, reference=lambda x, p: x, **description)
