/*
 * ForkSkinny with look-up tables: section 4 of Deprez, Andreeva, Bermudo Mera, Karmakar and Purnal,
 * "Optimized Software Implementations for the Lightweight Encryption Scheme ForkAE". The addresses
 * depend on secrets, so it is only for processors without a cache.
 *
 * A word is a column, and its byte i holds the cell in row i. A table has a cell's S-box output in
 * the bytes to which MixColumns sends its row. ShiftRows is the choice of cells. With TABLES_1, one
 * table has the output in every byte, and a mask keeps the right ones.
 */
#include "block.h"
#include "forkskinny_sbox.h"
#include "forkskinny_tweakey.h"

/* The rows to which MixColumns sends each row, and those to which its inverse does. */
#define MIX_0 0x01000101u
#define MIX_1 0x00010000u
#define MIX_2 0x01010001u
#define MIX_3 0x00000001u
#define UNMIX_0 0x01000000u
#define UNMIX_1 0x00010101u
#define UNMIX_2 0x00000100u
#define UNMIX_3 0x01010100u

#ifdef TABLES_IN_RAM
#define FORWARD_PLACE __attribute__((section(".data.forkskinny_forward")))
#else
#define FORWARD_PLACE const
#endif
/* Eight large tables would fill the RAM of the paper's Cortex-M0, so four of them stay in ROM. */
#if defined(TABLES_IN_RAM) && (defined(TABLES_1) || CELL_BITS == 4)
#define INVERSE_PLACE __attribute__((section(".data.forkskinny_inverse")))
#else
#define INVERSE_PLACE const
#endif

/* Cells are read from memory: on a Cortex-M0 that beats shifting them out, and spares registers. */
#define BYTE(words, index) ((uint32_t)((const volatile uint8_t *)(words))[index])
#define CELL(s, row, column) (BYTE(s, 4 * ((column) % 4) + (row)) & CELL_MASK)
#define KEY_CELL(key, row, column)                                                                 \
    (BYTE(key, 4 * WORD_OF(4 * (row)) + (column) % 4) >> POSITION(4 * (row)) & CELL_MASK)

#ifdef TABLES_1

#define EVERYWHERE(x) 0x01010101u * x,
static FORWARD_PLACE uint32_t forward[1][CELL_MASK + 1] = {{SBOX(EVERYWHERE)}};
static INVERSE_PLACE uint32_t inverse[1][CELL_MASK + 1] = {{INVERSE_SBOX(EVERYWHERE)}};
#define TABLE_OF(row) 0
#define MASK_OF(rows) (0xff * (rows))

#else

#define MIXED_0(x) MIX_0 *x,
#define MIXED_1(x) MIX_1 *x,
#define MIXED_2(x) MIX_2 *x,
#define MIXED_3(x) MIX_3 *x,
#define UNMIXED_0(x) UNMIX_0 *x,
#define UNMIXED_1(x) UNMIX_1 *x,
#define UNMIXED_2(x) UNMIX_2 *x,
#define UNMIXED_3(x) UNMIX_3 *x,
static FORWARD_PLACE uint32_t forward[4][CELL_MASK + 1] = {
    {SBOX(MIXED_0)}, {SBOX(MIXED_1)}, {SBOX(MIXED_2)}, {SBOX(MIXED_3)}};
static INVERSE_PLACE uint32_t inverse[4][CELL_MASK + 1] = {{INVERSE_SBOX(UNMIXED_0)},
                                                           {INVERSE_SBOX(UNMIXED_1)},
                                                           {INVERSE_SBOX(UNMIXED_2)},
                                                           {INVERSE_SBOX(UNMIXED_3)}};
#define TABLE_OF(row) (row)
#define MASK_OF(rows) ((void)(rows), 0xffffffff)

#endif

#define UNSUBSTITUTE(cell) (inverse[0][cell] >> 24)

/*
 * A round goes row by row, so that one table's address is all that it needs beside the new columns.
 * The barriers keep the compiler from loading ahead, which on a Cortex-M0 ends in spills.
 */
INLINE const uint32_t *pinned(const uint32_t *table)
{
    MASKLAB_KEEP(table);
    return table;
}

INLINE void add_to(uint32_t *column, uint32_t term)
{
    *column ^= term;
    MASKLAB_KEEP(*column);
}

/* Transposes the matrix of bytes. */
static void rearrange(uint32_t s[4])
{
    uint8_t *bytes = (uint8_t *)s;
    for (unsigned i = 1; i < 4; i++)
        for (unsigned j = 0; j < i; j++) {
            uint8_t cell = bytes[4 * i + j];
            bytes[4 * i + j] = bytes[4 * j + i], bytes[4 * j + i] = cell;
        }
}

INLINE void forward_row(uint32_t next[4], const uint32_t s[4], unsigned row, uint32_t rows)
{
    const uint32_t *table = pinned(forward[TABLE_OF(row)]);
    add_to(&next[0], table[CELL(s, row, 4 - row)] & MASK_OF(rows));
    add_to(&next[1], table[CELL(s, row, 5 - row)] & MASK_OF(rows));
    add_to(&next[2], table[CELL(s, row, 6 - row)] & MASK_OF(rows));
    add_to(&next[3], table[CELL(s, row, 7 - row)] & MASK_OF(rows));
}

/* Column j of the round key, which holds the constants, after ShiftRows and MixColumns. */
INLINE uint32_t mixed_key(const half *key, unsigned j)
{
    uint32_t column = KEY_CELL(key, 0, j) * MIX_0 ^ KEY_CELL(key, 1, j + 3) * MIX_1;
    MASKLAB_KEEP(column);
    return column;
}

/* The paper's equation 10. */
APART void forward_round(uint32_t s[4], const half *key)
{
    uint32_t next[4] = {mixed_key(key, 0), mixed_key(key, 1), mixed_key(key, 2) ^ 2 * MIX_2,
                        mixed_key(key, 3)};
    forward_row(next, s, 0, MIX_0);
    forward_row(next, s, 1, MIX_1);
    forward_row(next, s, 2, MIX_2);
    forward_row(next, s, 3, MIX_3);
    s[0] = next[0], s[1] = next[1], s[2] = next[2], s[3] = next[3];
}

/*
 * The paper's section 4.2. An inverse round is MixColumns, ShiftRows, the key and SubCells, which
 * no table can join. So each MixColumns moves to the end of the round before it, and the key is
 * added to the cells as ShiftRows picks them. The first one of a run is left over, and the last
 * round has none.
 */
static void start_inverse(uint32_t s[4])
{
    for (unsigned j = 0; j < 4; j++) {
        uint32_t a = CELL(s, 0, j), b = CELL(s, 1, j), c = CELL(s, 2, j), d = CELL(s, 3, j);
        s[j] = b | (b ^ c ^ d) << 8 | (b ^ d) << 16 | (a ^ d) << 24;
    }
}

/* The cell that the inverse ShiftRows brings to column j, with its key or constant. */
INLINE uint32_t keyed_cell(const uint32_t s[4], const half *key, unsigned row, unsigned j)
{
    return CELL(s, row, j + row) ^ (row < 2 ? KEY_CELL(key, row, j) : row == 2 && j == 0 ? 2 : 0);
}

INLINE void inverse_row(uint32_t next[4], const uint32_t s[4], const half *key, unsigned row,
                        uint32_t rows)
{
    const uint32_t *table = pinned(inverse[TABLE_OF(row)]);
    add_to(&next[0], table[keyed_cell(s, key, row, 0)] & MASK_OF(rows));
    add_to(&next[1], table[keyed_cell(s, key, row, 1)] & MASK_OF(rows));
    add_to(&next[2], table[keyed_cell(s, key, row, 2)] & MASK_OF(rows));
    add_to(&next[3], table[keyed_cell(s, key, row, 3)] & MASK_OF(rows));
}

APART void mixing_inverse_round(uint32_t s[4], const half *key)
{
    uint32_t next[4];
    next[0] = next[1] = next[2] = next[3] = 0;
    inverse_row(next, s, key, 0, UNMIX_0);
    inverse_row(next, s, key, 1, UNMIX_1);
    inverse_row(next, s, key, 2, UNMIX_2);
    inverse_row(next, s, key, 3, UNMIX_3);
    s[0] = next[0], s[1] = next[1], s[2] = next[2], s[3] = next[3];
}

APART void last_inverse_round(uint32_t s[4], const half *key)
{
    const uint32_t before[4] = {s[0], s[1], s[2], s[3]};
    for (unsigned j = 0; j < 4; j++)
        for (unsigned row = 0; row < 4; row++)
            ((uint8_t *)s)[4 * j + row] = (uint8_t)UNSUBSTITUTE(keyed_cell(before, key, row, j));
}

INLINE void inverse_round(uint32_t s[4], const half *key, int ends_run)
{
    (ends_run ? last_inverse_round : mixing_inverse_round)(s, key);
}

#include "forkskinny_branches.h"
