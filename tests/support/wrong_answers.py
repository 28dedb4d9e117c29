"""A plausible slip for each exercise: a text of the solution, what replaces it, and a part of the hint."""

GATE = "xor(xor(r, and(a0, b0)), and(a0, b1))"
SLIPS = {
    "0.1": [
        ("axis=0", "axis=1", "other axis"),
        ("samples.mean(axis=0)", "sum(samples) / len(samples)", "overflows"),
        ("samples.mean", "samples[1:].mean", "all the traces"),
    ],
    "0.2": [
        (
            "[bits == 1]) - mean_trace(samples[bits == 0]",
            "[bits == 0]) - mean_trace(samples[bits == 1]",
            "reversed",
        )
    ],
    "0.3": [("np.abs(difference)", "difference", "up or down")],
    "1.1": [("range(8)", "range(7)", "top bit")],
    "1.2": [("aes.SBOX[known[:, None] ^ guesses]", "aes.SBOX[known[:, None]] ^ guesses", "before the S-box")],
    "1.3": [
        (
            "predictions - predictions.mean(axis=0), samples - samples.mean(axis=0)",
            "predictions, 1.0 * samples",
            "mean first",
        ),
    ],
    "1.4": [("np.abs(r).max", "r.max", "turned round"), ("bytes(found)", "key.tobytes()", "of 16 bytes")],
    "2.1": [("for i in range(4)]", "for i in (3, 2, 1, 0)]", "Slice 0 comes first")],
    "2.2": [("s2 ^= s0 & s1", "s2 ^= s0 & s3", "Output bit 2"), ("s3 ^= 0xFFFF", "s3 = ~s3", "negative")],
    "2.3": [("places != sorted(places)", "places[0] != 0", "at the same time")],
    "2.4": [("layout(r + 1).index", "layout(r).index", "layout(r + 1)")],
    "2.5": [
        ("(x >> 1 & 0x77777777) | (x & 0x11111111) << 3", "x >> 1 | x << 31", "something else"),
        (
            "y = (x >> 1 & 0x77777777) | (x & 0x11111111) << 3;",
            "for (int b = 0; x; b++, x >>= 1) y |= (x & 1) << ((b & ~3) | ((b - 1) & 3));",
            "12 are allowed",
        ),
    ],
    "3.1": [("(guesses << 1)", "guesses", "GIFT-64")],
    "3.2": [("changes.all() or ", "", "opposite")],
    "3.3": [(".max(axis=2).sum(axis=1)", ".sum(axis=1).max(axis=1)", "time of its own")],
    "3.4": [("rounds:2-3", "rounds:1-2", "no key"), ("rounds:2-3", "rounds:1-3", "Two are enough")],
    "4.1": [(", ddof=1", "", "n - 1")],
    "4.2": [("tests / 2", "tests", "both tails")],
    "4.3": [(" & (first * second > 0)", "", "same sign")],
    "4.4": [("(2 * t / d) ** 2", "2 * (t / d) ** 2", "one class")],
    "4.5": [("== (w ^ 0x2B7E1516).bit_count() == 16", "== 16 < (w ^ 0x2B7E1516).bit_count()", "weight 16")],
    "5.1": [
        ("integers(0, 256", "integers(0, 255", "one short"),
        (
            "random.integers(0, 256, values.shape, np.uint8)",
            "np.arange(len(values)).astype(np.uint8)",
            "that of the next",
        ),
        ("random.integers", "np.random.default_rng(1).integers", "same masks"),
    ],
    "5.2": [(GATE, "xor(r, xor(and(a0, b0), and(a0, b1)))", "line 11 of masked_and.c leaks")],
    "5.3": [("xor(xor(t1, and(a1, b0)), and(a1, b1))", "xor(t1, and(a1, b1))", "something else")],
    "5.4": [("s3.x0 = ~s3.x0;", "s3.x0 = ~s3.x0, s3.x1 = ~s3.x1;", "word 0")],
    "6.1": [("MASKLAB_KEEP(second);", "", "regrouping")],
    "6.2": [("r7", "r5", "after `ror.w r5, r4, #8`"), ("bx      lr", "nop; bx lr", "Add no instruction")],
    "6.3": [("{8, 12,", "{8, 11,", "leaves a share behind"), (", 16}", "}", "store-bus")],
    "6.4": [
        ("str     r12, [r0, #4]", "nop", "store bus"),
        ("bx      lr", "nop; nop; nop; nop; bx lr", "18 are allowed"),
    ],
    "7.1": [("r[1])", "~r[0])", "both operands")],
    "7.2": [
        ("(uint32_t)library_rand(&pool) << 16", "library_rand(&pool)", "bit 31"),
        ("0x7fffffff", "0xffffffff", "as it is"),
        ("(uint32_t)library_rand(&pool) << 16", "pool[0]", "as it is"),
    ],
    "7.3": [("update(k[1])", "update(k[1]) ^ 0x80000001", "something else")],
    "7.4": [("np.abs(weights - 8)", "weights % 8", "still depends on the mask")],
    "8.1": [("(a - a.mean()) * (b - b.mean())", "a * b.astype(float)", "Centre")],
    "8.2": [("np.abs(r).max", "r.max", "rank by |r|")],
    "8.3": [(" / 8 ** ((shares - 1) / 2)", "", "shares = 2")],
    "9.1": [("for at in range(8)", "for at in range(7)", "last byte")],
    "9.2": [("range(120)", "range(3)", "mostly luck"), ("range(120)", "range(200)", "locks itself")],
    "9.3": [
        ("difference |=", "difference ^=", "cancel"),
        (
            "for (int i = 0; i < 8; i++)\n        difference |= input[i] ^ key[i];",
            "for (int i = 0; i < 4; i++) difference |= input[i] ^ key[i] ^ input[i + 4] ^ key[i + 4];",
            "cancel",
        ),
        ("difference |= input[i] ^ key[i]", "difference = (difference + input[i] - key[i]) & 255", "0 when"),
    ],
    "9.4": [("-(high >> 31) & 27", "high >> 31 ? 27 : 0", "-O0")],
    "10.1": [("(a0 & b0) ^ (a0 & b1)", "b0 ^ b1", "operand B")],
    "10.2": [
        ("str     r12, [r0, #4]", "nop", "store bus"),
        ("bx      lr", "nop; nop; nop; bx lr", "21 are allowed"),
    ],
    "10.3": [
        (
            "xor(xor(xor(b0, r), and(p0, q0)), and(p0, q1))",
            "xor(xor(b0, r), xor(and(p0, q0), and(p0, q1)))",
            "unmasked value",
        )
    ],
}
