/*
 * GIFT a bit at a time, as its specification draws it: the baseline of the papers on RV32I and
 * ARMv8. The state stays in words, the S-box is a table of nibbles, and PermBits and AddRoundKey
 * visit each bit. Bit n of the state is bit n % 32 of word n / 32.
 */
#include "block.h"
#include "gift_keys.h"

#define BITS (8 * BLOCK_BYTES)
#define WORDS (BITS / 32)

static const uint8_t sbox[16] = {1, 10, 4, 12, 6, 15, 3, 9, 2, 13, 11, 7, 5, 0, 8, 14};
static const uint8_t inverse_sbox[16] = {13, 0, 8, 6, 2, 12, 4, 11, 14, 7, 1, 10, 3, 9, 15, 5};

/* Where each bit goes, and where each comes from. */
#define TO(n) (4 * ((n) / 16) + BITS / 4 * ((3 * ((n) % 16 / 4) + (n) % 4) % 4) + (n) % 4)
#define FROM(n) (16 * ((n) % (BITS / 4) / 4) + 4 * ((3 * ((n) / (BITS / 4)) + (n)) % 4) + (n) % 4)

/* To be a fair baseline, the loops are unrolled: each bit then costs a few instructions. */
#define UNROLLED _Pragma("GCC unroll 32")

static void sub_cells(uint32_t s[WORDS], const uint8_t table[16])
{
    for (unsigned w = 0; w < WORDS; w++) {
        uint32_t substituted = 0;
        UNROLLED
        for (unsigned shift = 0; shift < 32; shift += 4)
            substituted |= (uint32_t)table[s[w] >> shift & 15] << shift;
        s[w] = substituted;
    }
}

static inline __attribute__((always_inline)) void perm_bits(uint32_t s[WORDS], int inverse)
{
    uint32_t old[WORDS];
    UNROLLED
    for (unsigned w = 0; w < WORDS; w++)
        old[w] = s[w];
    UNROLLED
    for (unsigned w = 0; w < WORDS; w++) {
        uint32_t word = 0;
        UNROLLED
        for (unsigned bit = 0; bit < 32; bit++) {
            unsigned source = inverse ? TO(32 * w + bit) : FROM(32 * w + bit);
            word |= (old[source / 32] >> source % 32 & 1) << bit;
        }
        s[w] = word;
    }
}

static void add_round_key(uint32_t s[WORDS], round_key key)
{
    for (unsigned w = 0; w < WORDS; w++) {
        uint32_t word = 0;
        UNROLLED
        for (unsigned shift = BITS / 128; shift < 32; shift += 4, key.u >>= 1, key.v >>= 1)
            word |= ((key.u & 1) << 1 | (key.v & 1)) << shift;
        s[w] ^= word;
    }
    UNROLLED
    for (unsigned bit = 0; bit < 6; bit++)
        s[0] ^= (key.constant >> bit & 1) << (4 * bit + 3);
    s[WORDS - 1] ^= 1u << 31;
}

/* The number, from the least significant, of the block's bit that is bit n of the state. */
static unsigned position(unsigned n)
{
    return SLICED_BLOCKS ? BITS / 4 * (3 - n % 4) + n / 4 : n;
}

/* Whole bytes move together, unless the block comes in slices. */
#define RUN (SLICED_BLOCKS ? 1 : 8)

static void load(uint32_t s[WORDS], const uint8_t *block)
{
    for (unsigned w = 0; w < WORDS; w++)
        s[w] = 0;
    for (unsigned n = 0; n < BITS; n += RUN) {
        uint32_t byte = block[BLOCK_BYTES - 1 - position(n) / 8];
        s[n / 32] |= (byte >> position(n) % 8 & ((1u << RUN) - 1)) << n % 32;
    }
}

static void store(uint8_t *block, const uint32_t s[WORDS])
{
    for (unsigned i = 0; i < BLOCK_BYTES; i++)
        block[i] = 0;
    for (unsigned n = 0; n < BITS; n += RUN)
        block[BLOCK_BYTES - 1 - position(n) / 8] |= (s[n / 32] >> n % 32 & ((1u << RUN) - 1))
                                                    << position(n) % 8;
}

void block_encrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    uint32_t s[WORDS];
    key_state keys = first_keys();
    (void)random;
    load(s, input);
    for (unsigned round = 0; round < ROUNDS; round++) {
        MARK_ROUND("+m"(s));
        sub_cells(s, sbox);
        perm_bits(s, 0);
        add_round_key(s, next_key(&keys));
    }
    MARK_ROUND("+m"(s));
    store(output, s);
}

void block_decrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    uint32_t s[WORDS];
    key_state keys = last_keys();
    (void)random;
    load(s, input);
    for (unsigned round = 0; round < ROUNDS; round++) {
        MARK_ROUND("+m"(s));
        add_round_key(s, previous_key(&keys));
        perm_bits(s, 1);
        sub_cells(s, inverse_sbox);
    }
    MARK_ROUND("+m"(s));
    store(output, s);
}
