/*
 * GIFT-64, GIFT-128 and, with SLICED_BLOCKS, their GIFTb forms, as the specification writes them: a
 * cell at a time, with the S-box as a table. Nothing is protected, and the table's addresses depend
 * on the key.
 *
 * The state is one 4-bit cell to a byte. Cell 0 is the lowest nibble of the block.
 */
#include "block.h"

#define CELLS (2 * BLOCK_BYTES)
#define QUARTER (CELLS / 4)
#define ROUNDS (CELLS == 16 ? 28 : 40)

static const uint8_t sbox[16] = {1, 10, 4, 12, 6, 15, 3, 9, 2, 13, 11, 7, 5, 0, 8, 14};
static const uint8_t inverse_sbox[16] = {13, 0, 8, 6, 2, 12, 4, 11, 14, 7, 1, 10, 3, 9, 15, 5};

/* What each round adds to each cell: two key bits and the round constant's bit. */
static uint8_t round_keys[ROUNDS][CELLS];

void block_set_key(const uint8_t *key, const uint32_t *random)
{
    uint32_t k[4], constant = 0; /* k[i] is W(2i) followed by W(2i + 1) */
    (void)random;
    for (unsigned i = 0; i < 4; i++, key += 4)
        k[i] = (uint32_t)key[0] << 24 | (uint32_t)key[1] << 16 | (uint32_t)key[2] << 8 | key[3];

    for (unsigned round = 0; round < ROUNDS; round++) {
        uint32_t w6 = k[3] >> 16, w7 = k[3] & 0xffff;
        uint32_t u = CELLS == 16 ? w6 : k[1], v = CELLS == 16 ? w7 : k[3];
        constant = (constant << 1 & 0x3f) | ((constant >> 5 ^ constant >> 4 ^ 1) & 1);
        uint32_t top = constant | 1u << (CELLS - 1);
        for (unsigned j = 0; j < CELLS; j++) {
            uint32_t key_bits = (u >> j & 1) << 1 | (v >> j & 1);
            round_keys[round][j] = (uint8_t)((top >> j & 1) << 3 | key_bits << (CELLS == 32));
        }
        k[3] = k[2], k[2] = k[1], k[1] = k[0];
        k[0] = (w6 >> 2 | w6 << 14) << 16 | ((w7 >> 12 | w7 << 4) & 0xffff);
    }
}

/* The number, from the least significant, of the block's bit that is bit i of cell j. */
static unsigned bit_number(unsigned i, unsigned j)
{
    return SLICED_BLOCKS ? CELLS * (3 - i) + j : 4 * j + i;
}

static void load(uint8_t state[CELLS], const uint8_t *block)
{
    for (unsigned j = 0; j < CELLS; j++) {
        unsigned cell = 0;
        for (unsigned i = 0; i < 4; i++)
            cell |= (block[BLOCK_BYTES - 1 - bit_number(i, j) / 8] >> bit_number(i, j) % 8 & 1u)
                    << i;
        state[j] = (uint8_t)cell;
    }
}

static void store(uint8_t *block, const uint8_t state[CELLS])
{
    for (unsigned i = 0; i < BLOCK_BYTES; i++)
        block[i] = 0;
    for (unsigned j = 0; j < CELLS; j++)
        for (unsigned i = 0; i < 4; i++)
            block[BLOCK_BYTES - 1 - bit_number(i, j) / 8] |=
                (uint8_t)((state[j] >> i & 1) << bit_number(i, j) % 8);
}

static void sub_cells(uint8_t to[CELLS], const uint8_t from[CELLS], const uint8_t table[16])
{
    for (unsigned j = 0; j < CELLS; j++)
        to[j] = table[from[j]];
}

/* Bit 0 of a, bit 1 of b, bit 2 of c and bit 3 of d. */
static inline uint8_t gather(uint8_t a, uint8_t b, uint8_t c, uint8_t d)
{
    return (a & 1) | (b & 2) | (c & 4) | (d & 8);
}

/*
 * Bit i of cell j moves to cell j / 4 + QUARTER * ((i - j) mod 4). So four neighbours trade bits
 * with four cells a quarter of the state apart, and the same trade takes them back.
 */
static inline void trade(uint8_t *to, unsigned to_step, const uint8_t *from, unsigned from_step)
{
    uint8_t a = from[0], b = from[from_step], c = from[2 * from_step], d = from[3 * from_step];
    to[0] = gather(a, b, c, d);
    to[to_step] = gather(d, a, b, c);
    to[2 * to_step] = gather(c, d, a, b);
    to[3 * to_step] = gather(b, c, d, a);
}

static void add_round_key(uint8_t state[CELLS], unsigned round)
{
    for (unsigned j = 0; j < CELLS; j++)
        state[j] ^= round_keys[round][j];
}

void block_encrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    uint8_t state[CELLS], substituted[CELLS];
    (void)random;
    load(state, input);
    for (unsigned round = 0; round < ROUNDS; round++) {
        MARK_ROUND("+m"(state));
        sub_cells(substituted, state, sbox);
        for (unsigned group = 0; group < QUARTER; group++)
            trade(state + group, QUARTER, substituted + 4 * group, 1);
        add_round_key(state, round);
    }
    MARK_ROUND("+m"(state));
    store(output, state);
}

void block_decrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    uint8_t state[CELLS], substituted[CELLS];
    (void)random;
    load(state, input);
    for (unsigned round = ROUNDS; round-- > 0;) {
        MARK_ROUND("+m"(state));
        add_round_key(state, round);
        for (unsigned group = 0; group < QUARTER; group++)
            trade(substituted + 4 * group, 1, state + group, QUARTER);
        sub_cells(state, substituted, inverse_sbox);
    }
    MARK_ROUND("+m"(state));
    store(output, state);
}
