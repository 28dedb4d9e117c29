/*
 * GIFT in the classical bitsliced form, the baseline of Adomnicai, Najm and Peyrin (section 3).
 *
 * Bit j of slice i is bit i of cell j in every round, so PermBits has to transpose every
 * slice in every round. GIFT-64 uses the low half of each word.
 */
#include "bits.h"
#include "gift_keys.h"
#include "gift_sbox.h"

#define WIDTH (2 * BLOCK_BYTES)
_Static_assert(SHARES == 1, "this variant is not masked");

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

INLINE void perm_bits(word s[4], int inverse)
{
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

INLINE void add_round_key(word s[4], round_key key)
{
    s[WIDTH / 16].share[0] ^= key.u;
    s[WIDTH / 16 - 1].share[0] ^= key.v;
    s[3].share[0] ^= key.constant;
}

/* The position of a slice's bit in the block, read as one big-endian number. */
static unsigned position(unsigned slice, unsigned cell)
{
    return SLICED_BLOCKS ? (3 - slice) * WIDTH + cell : 4 * cell + slice;
}

/* Bits that are neighbours in both a slice and the block move together. */
#define RUN (SLICED_BLOCKS ? 8 : 1)

INLINE void pack(word s[4], const uint8_t *block)
{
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

void block_encrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    word s[4];
    key_state keys = first_keys();
    (void)random;
    pack(s, input);
    for (unsigned round = 0; round < ROUNDS; round++) {
        MARK_GIFT_ROUND(s);
        sub_cells(s);
        perm_bits(s, 0);
        add_round_key(s, next_key(&keys));
    }
    MARK_GIFT_ROUND(s);
    unpack(output, s);
}

void block_decrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    word s[4];
    key_state keys = last_keys();
    (void)random;
    pack(s, input);
    for (unsigned round = 0; round < ROUNDS; round++) {
        MARK_GIFT_ROUND(s);
        add_round_key(s, previous_key(&keys));
        perm_bits(s, 1);
        inverse_sub_cells(s);
    }
    MARK_GIFT_ROUND(s);
    unpack(output, s);
}
