/*
 * GIFT in the classical bitsliced form, the baseline of Adomnicai, Najm and Peyrin (section 3).
 *
 * Bit j of slice i is bit i of cell j in every round, so PermBits has to transpose every
 * slice in every round. GIFT-64 runs two blocks, one in each half of a word. The second is spare.
 */
#include "bits.h"
#include "gift_sbox.h"

#define WIDTH (2 * BLOCK_BYTES)
#define ROUNDS (WIDTH == 32 ? 40 : 28)
#define LAYOUTS 1
#define EACH_BLOCK (WIDTH == 32 ? 1u : 0x00010001u)
_Static_assert(SHARES == 1, "this variant is not masked");

static struct {
    uint32_t u, v, constant;
} round_keys[ROUNDS];

void block_set_key(const uint8_t *key, const uint32_t *random)
{
    uint32_t k[4], constant = 0;
    (void)random;
    for (unsigned i = 0; i < 4; i++)
        k[i] = load_be(key, KEY_BYTES, i).share[0];
    for (unsigned round = 0; round < ROUNDS; round++) {
        uint32_t high = k[3] >> 16, low = k[3] & 0xffff;
        constant = (constant << 1 & 0x3f) | ((constant >> 5 ^ constant >> 4 ^ 1) & 1);
        round_keys[round].u = WIDTH == 32 ? k[1] : high * EACH_BLOCK;
        round_keys[round].v = WIDTH == 32 ? k[3] : low * EACH_BLOCK;
        round_keys[round].constant = (1u << (WIDTH - 1) | constant) * EACH_BLOCK;
        k[3] = k[2], k[2] = k[1], k[1] = k[0];
        k[0] = (high >> 2 | high << 14) << 16 | ((low >> 12 | low << 4) & 0xffff);
    }
}

/* Bit 4a + b of slice i moves to row i - b, column a. These steps take it to row 3 - b. */
static const bit_swap transposition[MAX_SWAPS] = {
    {3, 0x0a0a0a0a},
    {6, 0x00cc00cc},
    {WIDTH == 32 ? 12 : 4, WIDTH == 32 ? 0x0000f0f0 : 0x0f0f0f0f},
    {8, WIDTH == 32 ? 0x0000ff00 : 0x00ff00ff},
};

INLINE word reverse_rows(word a)
{
    return WIDTH == 32 ? swap_bytes(a) : a;
}

INLINE void perm_bits(word s[4], unsigned layout, int inverse)
{
    (void)layout;
    UNROLL
    for (unsigned i = 0; i < 4; i++) {
        if (inverse) {
            s[i] = reverse_rows(rotate_fields(s[i], WIDTH, (i + 1) * WIDTH / 4));
            UNROLL
            for (unsigned step = 1; step <= MAX_SWAPS; step++)
                s[i] = swap_bits(s[i], transposition[MAX_SWAPS - step].shift,
                                 transposition[MAX_SWAPS - step].mask);
        } else {
            s[i] = reverse_rows(swap_network(s[i], transposition));
            s[i] = rotate_fields(s[i], WIDTH, (3 - i) * WIDTH / 4);
        }
    }
}

INLINE void add_round_key(word s[4], unsigned round)
{
    s[WIDTH / 16].share[0] ^= round_keys[round].u;
    s[WIDTH / 16 - 1].share[0] ^= round_keys[round].v;
    s[3].share[0] ^= round_keys[round].constant;
}

/* The position of a slice's bit in the block, read as one big-endian number. */
static unsigned position(unsigned slice, unsigned cell)
{
    return SLICED_BLOCKS ? (3 - slice) * WIDTH + cell : 4 * cell + slice;
}

/* Bits that are neighbours in both a slice and the block move together. */
#define RUN (SLICED_BLOCKS ? 8 : 1)

INLINE void pack(word s[4], const uint8_t *block, const uint32_t *random)
{
    (void)random;
    UNROLL
    for (unsigned i = 0; i < 4; i++) {
        s[i].share[0] = 0;
        for (unsigned j = 0; j < WIDTH; j += RUN) {
            uint32_t byte = block[BLOCK_BYTES - 1 - position(i, j) / 8];
            s[i].share[0] |= (byte >> position(i, j) % 8 & ((1u << RUN) - 1)) << j;
        }
    }
}

INLINE void unpack(uint8_t *block, const word s[4])
{
    for (unsigned i = 0; i < BLOCK_BYTES; i++)
        block[i] = 0;
    UNROLL
    for (unsigned i = 0; i < 4; i++)
        for (unsigned j = 0; j < WIDTH; j += RUN)
            block[BLOCK_BYTES - 1 - position(i, j) / 8] |= (s[i].share[0] >> j & ((1u << RUN) - 1))
                                                           << position(i, j) % 8;
}

#include "gift_rounds.h"
