/* GIFT's constants and permutation as macros, from which the ARMv8 ciphers make their tables. */
#ifndef GIFT_TABLES_H
#define GIFT_TABLES_H

#include <stddef.h>

#include "gates.h"

#define CELLS (2 * BLOCK_BYTES)
#define ROUNDS (CELLS == 16 ? 28 : 40)

/* The images of 0 to 15, from the lowest nibble. */
#define SBOX(x) (0xe8057bd293f6c4a1 >> 4 * (x)&15)
#define INVERSE_SBOX(x) (0x5f93a17eb4c2680d >> 4 * (x)&15)

#define IMAGE(box, x) box(x)

/* PermBits keeps each bit in its slice. These give the cell that bit i of cell j goes to, and came
 * from. */
#define CELL_AFTER(i, j) ((j) / 4 + CELLS / 4 * (((i) + 3 * (j)) % 4))
#define CELL_BEFORE(i, j) ((j) % (CELLS / 4) * 4 + ((i) + 3 * ((j) / (CELLS / 4))) % 4)

/* clang-format off */
/* The rounds, unrolled in fours unless the build is for size. All the ARMv8 ciphers loop alike. */
#ifdef __OPTIMIZE_SIZE__
#define EACH_ROUND(round) for (size_t round = 0; round < ROUNDS; round++)
#else
#define EACH_ROUND(round)                              \
    for (size_t first = 0; first < ROUNDS; first += 4) \
        UNROLL for (size_t step = 0, round = first; step < 4; step++, round++)
#endif

/* f(c) for each round, where bit j of c is added to bit 3 of cell j. */
#define TOP (1u << (CELLS - 1))
#define FOUR_ROUNDS(f, a, b, c, d) f((TOP | a)), f((TOP | b)), f((TOP | c)), f((TOP | d))
#define FIRST_28_CONSTANTS(f)                                                      \
    FOUR_ROUNDS(f, 0x01, 0x03, 0x07, 0x0f), FOUR_ROUNDS(f, 0x1f, 0x3e, 0x3d, 0x3b), \
    FOUR_ROUNDS(f, 0x37, 0x2f, 0x1e, 0x3c), FOUR_ROUNDS(f, 0x39, 0x33, 0x27, 0x0e), \
    FOUR_ROUNDS(f, 0x1d, 0x3a, 0x35, 0x2b), FOUR_ROUNDS(f, 0x16, 0x2c, 0x18, 0x30), \
    FOUR_ROUNDS(f, 0x21, 0x02, 0x05, 0x0b)
#if BLOCK_BYTES == 8
#define EACH_CONSTANT(f) FIRST_28_CONSTANTS(f)
#else
#define EACH_CONSTANT(f)                                                           \
    FIRST_28_CONSTANTS(f),                  FOUR_ROUNDS(f, 0x17, 0x2e, 0x1c, 0x38), \
    FOUR_ROUNDS(f, 0x31, 0x23, 0x06, 0x0d), FOUR_ROUNDS(f, 0x1b, 0x36, 0x2d, 0x1a)
#endif

/* The initialiser of an array of f(a, n), for sixteen n from `first` on. */
#define FOUR(f, a, first) f(a, (first)), f(a, (first + 1)), f(a, (first + 2)), f(a, (first + 3))
#define SIXTEEN(f, a, first) \
    {FOUR(f, a, first), FOUR(f, a, first + 4), FOUR(f, a, first + 8), FOUR(f, a, first + 12)}
/* clang-format on */

#endif
