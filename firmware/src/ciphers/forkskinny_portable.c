/*
 * ForkSkinny in constant-time 32-bit C: section 3 of Deprez, Andreeva, Bermudo Mera, Karmakar and
 * Purnal, "Optimized Software Implementations for the Lightweight Encryption Scheme ForkAE".
 *
 * A word is a row, and its byte j holds the cell in column j. For SubCells the rows are turned into
 * bit slices and back, so that each gate serves all 16 cells and the S-box's wiring costs nothing.
 */
#include "forkskinny_tweakey.h"

INLINE uint32_t rotate_left(uint32_t x, unsigned count)
{
    return x << count | x >> (32 - count);
}

/* SWAPMOVE (May, Penna and Clark): exchange b's bits under `mask` with a's bits `shift` higher. */
#define SWAPMOVE(a, b, shift, mask)                                                                \
    do {                                                                                           \
        uint32_t difference = ((b) ^ (a) >> (shift)) & (mask);                                     \
        (b) ^= difference, (a) ^= difference << (shift);                                           \
    } while (0)

/* Bit j of each nibble of word i changes places with bit i of that nibble of word j. */
#define TRANSPOSE(w0, w1, w2, w3)                                                                  \
    do {                                                                                           \
        SWAPMOVE(w0, w1, 1, 0x55555555);                                                           \
        SWAPMOVE(w2, w3, 1, 0x55555555);                                                           \
        SWAPMOVE(w0, w2, 2, 0x33333333);                                                           \
        SWAPMOVE(w1, w3, 2, 0x33333333);                                                           \
    } while (0)

#define NOR(a, b) (~((a) | (b)))

/* Slice xi has bit i of every cell in its low nibbles. Its high nibbles mean nothing. */
#if CELL_BITS == 8

#define JOIN(low, high) ((low) ^ (((low) ^ (high) << 4) & 0xf0f0f0f0))

INLINE void sub_cells(uint32_t s[4])
{
    TRANSPOSE(s[0], s[1], s[2], s[3]);
    /* The first layer treats both nibbles alike, so it comes before they are parted. */
    uint32_t x0 = s[0] ^ NOR(s[3], s[2]), x1 = s[1], x2 = s[2], x3 = s[3];
    uint32_t x4 = x0 >> 4, x5 = (x1 >> 4) ^ NOR(x4, x0), x6 = (x2 >> 4) ^ NOR(x2, x1);
    uint32_t x7 = (x3 >> 4) ^ NOR(x6, x5);
    x1 ^= NOR(x0, x3);
    x3 ^= NOR(x5, x4);
    x2 ^= NOR(x1, x7);
    s[0] = JOIN(x2, x3), s[1] = JOIN(x7, x0), s[2] = JOIN(x6, x4), s[3] = JOIN(x1, x5);
    TRANSPOSE(s[0], s[1], s[2], s[3]);
}

INLINE void unsub_cells(uint32_t s[4])
{
    TRANSPOSE(s[0], s[1], s[2], s[3]);
    uint32_t x7 = s[1], x6 = s[2], x1 = s[3], x0 = x7 >> 4, x4 = x6 >> 4, x5 = x1 >> 4;
    uint32_t x3 = (s[0] >> 4) ^ NOR(x5, x4), x2 = s[0] ^ NOR(x1, x7);
    x1 ^= NOR(x0, x3);
    x7 ^= NOR(x6, x5);
    x6 ^= NOR(x2, x1);
    x5 ^= NOR(x4, x0);
    s[3] = JOIN(x3, x7), s[2] = JOIN(x2, x6), s[1] = JOIN(x1, x5);
    s[0] = JOIN(x0, x4) ^ NOR(s[3], s[2]);
    TRANSPOSE(s[0], s[1], s[2], s[3]);
}

#else

INLINE void sub_cells(uint32_t s[4])
{
    TRANSPOSE(s[0], s[1], s[2], s[3]);
    uint32_t x0 = s[0] ^ NOR(s[3], s[2]), x3 = s[3] ^ NOR(s[2], s[1]);
    uint32_t x2 = s[2] ^ NOR(s[1], x0), x1 = s[1] ^ NOR(x0, x3);
    s[0] = x1, s[1] = x2, s[2] = x3, s[3] = x0;
    TRANSPOSE(s[0], s[1], s[2], s[3]);
}

INLINE void unsub_cells(uint32_t s[4])
{
    TRANSPOSE(s[0], s[1], s[2], s[3]);
    uint32_t x1 = s[0] ^ NOR(s[3], s[2]), x2 = s[1] ^ NOR(x1, s[3]);
    uint32_t x3 = s[2] ^ NOR(x2, x1), x0 = s[3] ^ NOR(x3, x2);
    s[0] = x0, s[1] = x1, s[2] = x2, s[3] = x3;
    TRANSPOSE(s[0], s[1], s[2], s[3]);
}

#endif

APART void forward_round(uint32_t s[4], const half *key)
{
    uint32_t rows[4] = {s[0], s[1], s[2], s[3]};
    sub_cells(rows);
    uint32_t a = rows[0] ^ ROW_OF(*key, 0), b = rotate_left(rows[1] ^ ROW_OF(*key, 1), 8);
    uint32_t c = rotate_left(rows[2] ^ 2, 16), d = rotate_left(rows[3], 24);
    s[0] = a ^ c ^ d, s[1] = a, s[2] = b ^ c, s[3] = a ^ c;
}

APART void inverse_round(uint32_t s[4], const half *key, int ends_run)
{
    uint32_t rows[4] = {
        s[1] ^ ROW_OF(*key, 0),
        rotate_left(s[1] ^ s[2] ^ s[3], 24) ^ ROW_OF(*key, 1),
        rotate_left(s[1] ^ s[3], 16) ^ 2,
        rotate_left(s[0] ^ s[3], 8),
    };
    (void)ends_run;
    unsub_cells(rows);
    s[0] = rows[0], s[1] = rows[1], s[2] = rows[2], s[3] = rows[3];
}

/* The state stays in rows, and every inverse round is alike. */
#define rearrange(s) (void)(s)
#define start_inverse(s) (void)(s)

#include "forkskinny_branches.h"
