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

#define EVERYWHERE(x) x * 0x01010101u,
static FORWARD_PLACE uint32_t forward[CELL_MASK + 1] = {SBOX(EVERYWHERE)};
static INVERSE_PLACE uint32_t inverse[CELL_MASK + 1] = {INVERSE_SBOX(EVERYWHERE)};
#define FORWARD(row, column) (forward[CELL(s, row, column)] & MIX_##row * 0xff)
#define INVERSE(row, cell) (inverse[cell] & UNMIX_##row * 0xff)
#define UNSUBSTITUTE(cell) (inverse[cell] >> 24)

#else

/* The four tables are interleaved, so that one base address reaches them all. */
#define MIXED(x) {x * MIX_0, x * MIX_1, x * MIX_2, x * MIX_3},
#define UNMIXED(x) {x * UNMIX_0, x * UNMIX_1, x * UNMIX_2, x * UNMIX_3},
static FORWARD_PLACE uint32_t forward[CELL_MASK + 1][4] = {SBOX(MIXED)};
static INVERSE_PLACE uint32_t inverse[CELL_MASK + 1][4] = {INVERSE_SBOX(UNMIXED)};
#define FORWARD(row, column) forward[CELL(s, row, column)][row]
#define INVERSE(row, cell) inverse[cell][row]
#define UNSUBSTITUTE(cell) (inverse[cell][0] >> 24)

#endif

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

/* The paper's equation 10. The round key, which holds the constants, is shifted and mixed too. */
INLINE uint32_t forward_column(const uint32_t s[4], const half *key, unsigned j)
{
    uint32_t column = KEY_CELL(key, 0, j) * MIX_0 ^ KEY_CELL(key, 1, j + 3) * MIX_1;
    column ^= FORWARD(0, j);
    column ^= FORWARD(1, j + 3);
    column ^= FORWARD(2, j + 2);
    column ^= FORWARD(3, j + 1);
    MASKLAB_KEEP(column); /* or the compiler starts all columns at once, and spills them */
    return column;
}

APART void forward_round(uint32_t s[4], const half *key)
{
    uint32_t a = forward_column(s, key, 0), b = forward_column(s, key, 1);
    uint32_t c = forward_column(s, key, 2), d = forward_column(s, key, 3);
    s[0] = a, s[1] = b, s[2] = c ^ 2 * MIX_2, s[3] = d;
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

INLINE uint32_t inverse_column(const uint32_t s[4], const half *key, unsigned j)
{
    uint32_t column = INVERSE(0, keyed_cell(s, key, 0, j));
    column ^= INVERSE(1, keyed_cell(s, key, 1, j));
    column ^= INVERSE(2, keyed_cell(s, key, 2, j));
    column ^= INVERSE(3, keyed_cell(s, key, 3, j));
    MASKLAB_KEEP(column);
    return column;
}

APART void mixing_inverse_round(uint32_t s[4], const half *key)
{
    uint32_t a = inverse_column(s, key, 0), b = inverse_column(s, key, 1);
    uint32_t c = inverse_column(s, key, 2), d = inverse_column(s, key, 3);
    s[0] = a, s[1] = b, s[2] = c, s[3] = d;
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
