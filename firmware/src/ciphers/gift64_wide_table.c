/*
 * GIFT-64 with tables for a 64-bit core. The state is one word, and cell j is its nibble j. A table
 * for each cell holds the S-box's output with its bits already permuted, so a round is sixteen
 * look-ups. Their addresses depend on the key.
 */
#include "block.h"
#include "gift_tables.h"

typedef const uint64_t cell_table[16];

/* The four bits of x, as cell j, each moved to the cell that `to` names. */
#define MOVED_BIT(to, j, x, i) ((uint64_t)((x)&1 << i) << 4 * to(i, j))
#define MOVED(to, j, x)                                                                            \
    (MOVED_BIT(to, j, x, 0) | MOVED_BIT(to, j, x, 1) | MOVED_BIT(to, j, x, 2) |                    \
     MOVED_BIT(to, j, x, 3))
#define FOUR_TABLES(f, j)                                                                          \
    SIXTEEN(f, (j), 0), SIXTEEN(f, (j + 1), 0), SIXTEEN(f, (j + 2), 0), SIXTEEN(f, (j + 3), 0)
#define TABLES(f) FOUR_TABLES(f, 0), FOUR_TABLES(f, 4), FOUR_TABLES(f, 8), FOUR_TABLES(f, 12)

#define FORWARDS(j, x) MOVED(CELL_AFTER, j, SBOX(x))
#define UNPERMUTED(j, x) MOVED(CELL_BEFORE, j, x)
static cell_table forwards[CELLS] = {TABLES(FORWARDS)};
/* Backwards the permutation comes first, and spreads a cell over four S-boxes. So it takes two
 * passes. */
static cell_table unpermuted[CELLS] = {TABLES(UNPERMUTED)};
static const uint8_t inverse_sbox[16] = SIXTEEN(IMAGE, INVERSE_SBOX, 0);

/* Bit j of a 16-bit number, as the lowest bit of cell j. */
#define HALVE(x, shift, mask) (((x) | (x) << shift) & mask)
#define SPREAD_NIBBLES(x) HALVE(HALVE((uint64_t)(x), 24, 0xff000000ff), 12, 0x000f000f000f000f)
#define SPREAD(x) HALVE(HALVE(SPREAD_NIBBLES(x), 6, 0x0303030303030303), 3, 0x1111111111111111)

#define IN_SLICE_3(c) (SPREAD(c) << 3)
static const uint64_t constants[ROUNDS] = {EACH_CONSTANT(IN_SLICE_3)};
static uint64_t round_keys[ROUNDS];

INLINE uint64_t rotate_cells(uint64_t cells, unsigned count)
{
    return cells >> 4 * count | cells << (64 - 4 * count);
}

/* A pair of key words serves every fourth round. It is spread once, and then rotated by whole
 * cells. */
void block_set_key(const uint8_t *key, const uint32_t *random)
{
    (void)random;
    for (unsigned first = 0; first < 4; first++) {
        const uint8_t *pair = key + 12 - 4 * first;
        uint64_t u = SPREAD(pair[0] << 8 | pair[1]) << 1, v = SPREAD(pair[2] << 8 | pair[3]);
        UNROLL
        for (unsigned round = 0; round < ROUNDS; round += 4) {
            round_keys[first + round] = u | v | constants[first + round];
            u = rotate_cells(u, 2), v = rotate_cells(v, 12);
        }
    }
}

INLINE uint64_t load(const uint8_t *block)
{
    uint64_t state;
    __builtin_memcpy(&state, block, sizeof state);
    return __builtin_bswap64(state);
}

INLINE void store(uint8_t *block, uint64_t state)
{
    state = __builtin_bswap64(state);
    __builtin_memcpy(block, &state, sizeof state);
}

/* With each table's address kept in a register of its own, a look-up is three instructions. */
INLINE void hold(const uint64_t *held[CELLS], cell_table tables[CELLS])
{
    UNROLL
    for (unsigned j = 0; j < CELLS; j++) {
        held[j] = tables[j];
        MASKLAB_KEEP(held[j]);
    }
}

INLINE uint64_t look_up(const uint64_t *tables[CELLS], uint64_t state)
{
    uint64_t sum = 0;
    UNROLL
    for (unsigned j = 0; j < CELLS; j++)
        sum ^= tables[j][state >> 4 * j & 15];
    return sum;
}

INLINE uint64_t inverse_sub_cells(uint64_t state)
{
    uint64_t sum = 0;
    UNROLL
    for (unsigned j = 0; j < CELLS; j++)
        sum |= (uint64_t)inverse_sbox[state >> 4 * j & 15] << 4 * j;
    return sum;
}

void block_encrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    const uint64_t *tables[CELLS];
    uint64_t state = load(input);
    (void)random;
    hold(tables, forwards);
    EACH_ROUND(round)
    {
        MARK_ROUND("+r"(state));
        state = look_up(tables, state) ^ round_keys[round];
    }
    MARK_ROUND("+r"(state));
    store(output, state);
}

void block_decrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    const uint64_t *tables[CELLS];
    uint64_t state = load(input);
    (void)random;
    hold(tables, unpermuted);
    EACH_ROUND(done)
    {
        MARK_ROUND("+r"(state));
        state = inverse_sub_cells(look_up(tables, state ^ round_keys[ROUNDS - 1 - done]));
    }
    MARK_ROUND("+r"(state));
    store(output, state);
}
