/*
 * ForkSkinny with NEON on AArch64: section 5 of Deprez, Andreeva, Bermudo Mera, Karmakar and
 * Purnal, "Optimized Software Implementations for the Lightweight Encryption Scheme ForkAE".
 *
 * Lane i of one register holds cell i, so all S-boxes run at once. A 4-bit cell fills only the low
 * nibble of its lane, and after the fork the high nibbles carry C0's branch beside C1's. Look-ups
 * are made in registers, so no address depends on a secret.
 */
#include <arm_neon.h>

#include "block.h"
#include "forkskinny_constants.h"

#define INLINE static inline __attribute__((always_inline))
#define MARK(state) MARK_ROUND("+w"(state))
#define NONE 0xff /* an index that gives zero */

/* A stage of the S-box is the XOR of a look-up by each lane's low nibble and one by its high. */
#if CELL_BITS == 8

/*
 * Bits are named by their place in the S-box's input, and listed from the top. The gate 476 is
 * x4 ^= NOR(x7, x6). Each stage arranges the bits so that the inputs of a gate in the next stage
 * depend on one nibble.
 */
#define STAGES 3
static const uint8_t sbox[STAGES][2][16] = {
    /* 76543210 to 54067312, with the gates 476 032 621 103 */
    {{0x70, 0x52, 0x62, 0x40, 0x43, 0x61, 0x41, 0x63, 0x54, 0x74, 0x46, 0x66, 0x45, 0x65, 0x47,
      0x67},
     {0x00, 0x40, 0x80, 0xc0, 0x50, 0x10, 0xd0, 0x90, 0x48, 0x08, 0xc8, 0x88, 0x58, 0x18, 0xd8,
      0x98}},
    /* 54067312 to 54031672, with the gates 540 765 354 */
    {{0x80, 0x81, 0x88, 0x89, 0x90, 0x91, 0x98, 0x99, 0x82, 0x83, 0x8a, 0x8b, 0x92, 0x93, 0x9a,
      0x9b},
     {0x00, 0x04, 0xb2, 0xb4, 0xc2, 0xc4, 0xe2, 0xe4, 0x92, 0x94, 0x20, 0x24, 0x40, 0x44, 0x60,
      0x64}},
    /* 54031672 to 54031672, with the gates 217 */
    {{0x01, 0x00, 0x02, 0x03, 0x05, 0x04, 0x06, 0x07, 0x08, 0x09, 0x0a, 0x0b, 0x0c, 0x0d, 0x0e,
      0x0f},
     {0x00, 0x10, 0x20, 0x30, 0x40, 0x50, 0x60, 0x70, 0x80, 0x90, 0xa0, 0xb0, 0xc0, 0xd0, 0xe0,
      0xf0}},
};
static const uint8_t inverse_sbox[STAGES][2][16] = {
    /* 54031672 to 54067312, with the gates 217 354 103 */
    {{0x05, 0x04, 0x0c, 0x0d, 0x15, 0x14, 0x1c, 0x1d, 0x06, 0x07, 0x0e, 0x0f, 0x16, 0x17, 0x1e,
      0x1f},
     {0x00, 0x06, 0x20, 0x24, 0x46, 0x40, 0x64, 0x60, 0x86, 0x80, 0xa4, 0xa0, 0xc6, 0xc0, 0xe4,
      0xe0}},
    /* 54067312 to 76543210, with the gates 765 540 621 032 */
    {{0xe1, 0xa4, 0xa3, 0xa6, 0xe8, 0xac, 0xaa, 0xae, 0x61, 0x24, 0x23, 0x26, 0x68, 0x2c, 0x2a,
      0x2e},
     {0x00, 0xc0, 0x21, 0xe1, 0x30, 0xf0, 0x31, 0xf1, 0xa0, 0xe0, 0x81, 0xc1, 0x90, 0xd0, 0x91,
      0xd1}},
    /* 76543210 to 76543210, with the gates 476 */
    {{0x10, 0x11, 0x12, 0x13, 0x14, 0x15, 0x16, 0x17, 0x18, 0x19, 0x1a, 0x1b, 0x1c, 0x1d, 0x1e,
      0x1f},
     {0x00, 0x10, 0x20, 0x30, 0x50, 0x40, 0x70, 0x60, 0x90, 0x80, 0xb0, 0xa0, 0xd0, 0xc0, 0xf0,
      0xe0}},
};

#else

#define STAGES 1
static const uint8_t sbox[STAGES][2][16] = {
    {{0x0c, 0x06, 0x09, 0x00, 0x01, 0x0a, 0x02, 0x0b, 0x03, 0x08, 0x05, 0x0d, 0x04, 0x0e, 0x07,
      0x0f},
     {0xc0, 0x60, 0x90, 0x00, 0x10, 0xa0, 0x20, 0xb0, 0x30, 0x80, 0x50, 0xd0, 0x40, 0xe0, 0x70,
      0xf0}},
};
static const uint8_t inverse_sbox[STAGES][2][16] = {
    {{0x03, 0x04, 0x06, 0x08, 0x0c, 0x0a, 0x01, 0x0e, 0x09, 0x02, 0x05, 0x07, 0x00, 0x0b, 0x0d,
      0x0f},
     {0x30, 0x40, 0x60, 0x80, 0xc0, 0xa0, 0x10, 0xe0, 0x90, 0x20, 0x50, 0x70, 0x00, 0xb0, 0xd0,
      0xf0}},
};

#endif

/* ShiftRows and MixColumns together are the XOR of three shuffles. */
static const uint8_t mix[3][16] = {
    {0, 1, 2, 3, 0, 1, 2, 3, 7, 4, 5, 6, 0, 1, 2, 3},
    {10, 11, 8, 9, NONE, NONE, NONE, NONE, 10, 11, 8, 9, 10, 11, 8, 9},
    {13, 14, 15, 12, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE},
};
static const uint8_t unmix[3][16] = {
    {4, 5, 6, 7, 5, 6, 7, 4, 6, 7, 4, 5, 3, 0, 1, 2},
    {NONE, NONE, NONE, NONE, 13, 14, 15, 12, 14, 15, 12, 13, 15, 12, 13, 14},
    {NONE, NONE, NONE, NONE, 9, 10, 11, 8, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE},
};

INLINE uint8x16_t shuffle(uint8x16_t x, const uint8_t order[16])
{
    return vqtbl1q_u8(x, vld1q_u8(order));
}

INLINE uint8x16_t diffuse(uint8x16_t x, const uint8_t orders[3][16])
{
    return shuffle(x, orders[0]) ^ shuffle(x, orders[1]) ^ shuffle(x, orders[2]);
}

/* `wide` says whether the high nibbles are in use. */
INLINE uint8x16_t substitute(uint8x16_t x, const uint8_t stages[STAGES][2][16], int wide)
{
#pragma GCC unroll 3
    for (unsigned i = 0; i < STAGES; i++) {
        uint8x16_t low = vld1q_u8(stages[i][0]), high = vld1q_u8(stages[i][1]);
        x = wide ? vqtbl1q_u8(low, x & 15) ^ vqtbl1q_u8(high, x >> 4) : vqtbl1q_u8(low, x);
    }
    return x;
}

INLINE uint8x16_t load_cells(const uint8_t *bytes)
{
#if CELL_BITS == 8
    return vld1q_u8(bytes);
#else
    uint8x16_t pairs = vcombine_u8(vld1_u8(bytes), vdup_n_u8(0));
    return vzip1q_u8(pairs >> 4, pairs & 15);
#endif
}

INLINE void store_cells(fork_block *block, uint8x16_t x)
{
#if CELL_BITS == 8
    vst1q_u8(block->bytes, x);
#else
    vst1_u8(block->bytes, vget_low_u8(vsliq_n_u8(vuzp2q_u8(x, x), vuzp1q_u8(x, x), 4)));
#endif
}

/* The LFSRs of TK2 and TK3. */
INLINE uint8x16_t step_left(uint8x16_t x)
{
    uint8x16_t feedback = x >> (CELL_BITS - 1) ^ x >> (CELL_BITS == 8 ? 5 : 2);
    return vsliq_n_u8(feedback, x, 1) & (uint8_t)((1 << CELL_BITS) - 1);
}

INLINE uint8x16_t step_right(uint8x16_t x)
{
    return vsliq_n_u8(x >> 1, x ^ x >> (CELL_BITS == 8 ? 6 : 3), CELL_BITS - 1) &
           (uint8_t)((1 << CELL_BITS) - 1);
}

/* What each round adds to the two upper rows. They are made in pairs, so there is one to spare. */
typedef struct {
    uint8_t of_round[ALL_ROUNDS + 1][8];
} round_keys;

/* An array's halves take turns, so a register that holds both makes the keys of two rounds. */
static void expand(round_keys *keys, const fork_tweakey *tweakey, unsigned rounds)
{
    static const uint8_t order[16] = {1, 7, 0, 5, 2, 6, 4, 3, 9, 15, 8, 13, 10, 14, 12, 11};
    /* From the low nibbles of two constants, then their high ones, and a 2. */
    static const uint8_t spread[16] = {0, NONE, 4, NONE, 2, NONE, NONE, NONE,
                                       1, NONE, 4, NONE, 3, NONE, NONE, NONE};
    const uint8x16_t lower = vcombine_u8(vdup_n_u8(0), vdup_n_u8(0xff));
    uint8x16_t tk1 = load_cells(tweakey->bytes), tk2 = load_cells(tweakey->bytes + BLOCK_BYTES);
    uint8x16_t tk3 =
        ARRAYS == 3 ? load_cells(tweakey->bytes + (ARRAYS - 1) * BLOCK_BYTES) : vdupq_n_u8(0);

    tk1 = vbslq_u8(lower, shuffle(tk1, order), tk1);
    tk2 = vbslq_u8(lower, step_left(shuffle(tk2, order)), tk2);
    tk3 = vbslq_u8(lower, step_right(shuffle(tk3, order)), tk3);
    for (unsigned round = 0; round < rounds; round += 2) {
        uint64_t pair = round_constants[round] | round_constants[round + 1] << 8;
        uint8x8_t nibbles = vcreate_u8((pair & 0x0f0f) | (pair & 0xf0f0) << 12 | 2ull << 32);
        uint8x16_t sum = shuffle(vcombine_u8(nibbles, vdup_n_u8(0)), spread) ^ tk1 ^ tk2;
        vst1q_u8((uint8_t *)keys + 8 * round, ARRAYS == 3 ? sum ^ tk3 : sum);
        tk1 = shuffle(tk1, order);
        tk2 = step_left(shuffle(tk2, order));
        tk3 = step_right(shuffle(tk3, order));
    }
}

/* All that a round adds, with the 2 in cell 8. */
INLINE uint8x16_t addition(const round_keys *keys, unsigned round)
{
    return vcombine_u8(vld1_u8(keys->of_round[round]), vcreate_u8(2));
}

INLINE uint8x16_t forward(uint8x16_t x, const round_keys *keys, unsigned first, unsigned end,
                          int marked)
{
    for (unsigned round = first; round < end; round++) {
        if (marked)
            MARK(x);
        x = diffuse(substitute(x, sbox, CELL_BITS == 8) ^ addition(keys, round), mix);
    }
    return x;
}

INLINE uint8x16_t backward(uint8x16_t x, const round_keys *keys, unsigned first, unsigned end)
{
    for (unsigned round = end; round-- > first;) {
        MARK(x);
        x = substitute(diffuse(x, unmix) ^ addition(keys, round), inverse_sbox, CELL_BITS == 8);
    }
    return x;
}

void forkskinny_encrypt(fork_block *block, fork_block *c1, const fork_tweakey *tweakey, int both)
{
    round_keys keys;
    expand(&keys, tweakey, both ? ALL_ROUNDS : C0_START);
    uint8x16_t x = forward(load_cells(block->bytes), &keys, 0, TRUNK_ROUNDS, 1);
    uint8x16_t other = x ^ load_cells(branch_constant.bytes);

    if (CELL_BITS == 4 && both) { /* the paper's section 5.2 */
        x = vsliq_n_u8(x, other, 4);
        for (unsigned round = TRUNK_ROUNDS; round < C0_START; round++) {
            MARK(x);
            uint8x16_t key =
                vsliq_n_u8(addition(&keys, round), addition(&keys, round + BRANCH_ROUNDS), 4);
            x = diffuse(substitute(x, sbox, 1) ^ key, mix);
        }
        MARK(x);
        store_cells(c1, x);
        store_cells(block, x >> 4);
        return;
    }
    x = forward(x, &keys, TRUNK_ROUNDS, C0_START, 1);
    MARK(x);
    store_cells(c1, x);
    if (both)
        store_cells(block, forward(other, &keys, C0_START, ALL_ROUNDS, 0));
}

void forkskinny_invert(fork_block *block, fork_block *c1, const fork_tweakey *tweakey)
{
    round_keys keys;
    expand(&keys, tweakey, ALL_ROUNDS);
    uint8x16_t fork = backward(load_cells(block->bytes), &keys, C0_START, ALL_ROUNDS);
    fork ^= load_cells(branch_constant.bytes);
    uint8x16_t x = backward(fork, &keys, 0, TRUNK_ROUNDS);
    MARK(x);
    store_cells(block, x);
    store_cells(c1, forward(fork, &keys, TRUNK_ROUNDS, C0_START, 0));
}
