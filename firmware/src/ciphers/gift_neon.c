/*
 * Sixteen blocks of GIFT-64, or eight of GIFT-128, bitsliced in eight NEON registers.
 *
 * s[4 * half + i] holds slice i. Each of its lanes is one cell, as gift_lanes.h lays them out, and
 * a lane's eight bits belong to eight blocks. So the S-box is logic, and PermBits only moves lanes,
 * by TBL. The halves are GIFT-64's even and odd blocks, or GIFT-128's even and odd cells.
 */
#include "gift_lanes.h"

_Static_assert(BLOCKS *BLOCK_BYTES == 8 * sizeof(lanes), "the blocks fill eight registers");

/* GIFT-128 takes U from the pair that gives V two rounds later. */
#define PAIRS (ROUNDS + 2 * (REGISTERS - 1))
static key_pair pairs[PAIRS];

/* The S-box ends by inverting slice 0. GIFT-64 adds V to that slice, so V is inverted instead. */
#define NOT_IS_IN_KEY (CELLS == 16)

void block_set_key(const uint8_t *key, const uint32_t *random)
{
    (void)random;
    UNROLL
    for (unsigned first = 0; first < 4; first++) {
        key_pair pair = first_pair(key, first);
        if (NOT_IS_IN_KEY)
            pair.part[0] = ~pair.part[0];
        UNROLL
        for (unsigned n = first; n < PAIRS; n += 4, pair = updated_pair(pair))
            pairs[n].part[0] = pair.part[0], pairs[n].part[1] = pair.part[1];
    }
}

/* In each lane, transposes the 8 by 8 bits of the eight registers. It is its own inverse. */
INLINE void transpose(lanes s[8])
{
    UNROLL
    for (unsigned step = 0; step < 3; step++) {
        uint8_t shift = (uint8_t)(1 << step);
        lanes low = vdupq_n_u8(0xff / ((1 << shift) + 1));
        UNROLL
        for (unsigned i = 0; i < 8; i++)
            if (!(i & shift)) {
                lanes a = s[i], b = s[i + shift];
                s[i] = vbslq_u8(low, a, b << shift);
                s[i + shift] = vbslq_u8(low, a >> shift, b);
            }
    }
}

/*
 * After the transposition, s[i] has the low nibbles of GIFT-64's even and odd blocks, and s[4 + i]
 * the high ones. This gives each register both nibbles of the same blocks. It is its own inverse
 * too.
 */
INLINE void regroup(lanes s[8])
{
    if (CELLS != 16)
        return;
    UNROLL
    for (unsigned i = 0; i < 4; i++) {
        uint64x2_t a = vreinterpretq_u64_u8(s[i]), b = vreinterpretq_u64_u8(s[4 + i]);
        s[i] = vreinterpretq_u8_u64(vzip1q_u64(a, b));
        s[4 + i] = vreinterpretq_u8_u64(vzip2q_u64(a, b));
    }
}

INLINE void pack(lanes s[8], const uint8_t *blocks)
{
    UNROLL
    for (unsigned i = 0; i < 8; i++)
        s[i] = vld1q_u8(blocks + 16 * i);
    transpose(s);
    regroup(s);
}

INLINE void unpack(uint8_t *blocks, lanes s[8])
{
    regroup(s);
    transpose(s);
    UNROLL
    for (unsigned i = 0; i < 8; i++)
        vst1q_u8(blocks + 16 * i, s[i]);
}

/* The GIFT designers' circuit, on one half. */
INLINE void sub_cells(lanes s[4])
{
    lanes s0 = s[0], s1 = s[1], s2 = s[2], s3 = s[3];
    s1 ^= s0 & s2;
    s0 ^= s1 & s3;
    s2 ^= s0 | s1;
    s3 ^= s2;
    s1 ^= s3;
    s2 ^= s0 & s1;
    s[0] = NOT_IS_IN_KEY ? s3 : ~s3, s[1] = s1, s[2] = s2, s[3] = s0;
}

INLINE void inverse_sub_cells(lanes s[4])
{
    lanes s0 = s[3], s1 = s[1], s2 = s[2], s3 = NOT_IS_IN_KEY ? s[0] : ~s[0];
    s2 ^= s0 & s1;
    s1 ^= s3;
    s3 ^= s2;
    s2 ^= s0 | s1;
    s0 ^= s1 & s3;
    s1 ^= s0 & s2;
    s[0] = s0, s[1] = s1, s[2] = s2, s[3] = s3;
}

/*
 * A TBL of two registers needs them to be neighbours. Given the intrinsic, gcc 12 copies both
 * before each use, so they are named here and the S-box leaves its results in them.
 */
#define PERMUTE_PAIR(s, from, i, even, odd)                                                        \
    do {                                                                                           \
        register lanes a __asm__(#even) = s[i], b __asm__(#odd) = s[4 + i];                        \
        __asm__("tbl %0.16b, {%2.16b, %3.16b}, %4.16b\n"                                           \
                "tbl %1.16b, {%2.16b, %3.16b}, %5.16b"                                             \
                : "=&w"(s[i]), "=w"(s[4 + i])                                                      \
                : "w"(a), "w"(b), "w"(from[i][0]), "w"(from[i][1]));                               \
    } while (0)

INLINE void perm_bits(lanes s[8], permutation from)
{
#if REGISTERS == 1
    UNROLL
    for (unsigned i = 0; i < 8; i++)
        s[i] = vqtbl1q_u8(s[i], from[i % 4][0]);
#else
    PERMUTE_PAIR(s, from, 0, v24, v25);
    PERMUTE_PAIR(s, from, 1, v26, v27);
    PERMUTE_PAIR(s, from, 2, v28, v29);
    PERMUTE_PAIR(s, from, 3, v30, v31);
#endif
}

INLINE void add_round_key(lanes s[8], const key_pair *pair, const lanes constant[REGISTERS])
{
    UNROLL
    for (unsigned half = 0; half < 2; half++, s += 4) {
#if REGISTERS == 1
        s[0] ^= pair->part[0], s[1] ^= pair->part[1], s[3] ^= constant[0];
#else
        s[1] ^= pair[0].part[half], s[2] ^= pair[2].part[half], s[3] ^= constant[half];
#endif
    }
}

#define FOUR_OPERANDS(s) "+w"((s)[0]), "+w"((s)[1]), "+w"((s)[2]), "+w"((s)[3])
#define MARK_NEON_ROUND(s) MARK_ROUND(FOUR_OPERANDS(s), FOUR_OPERANDS(s + 4))

void block_encrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    lanes s[8];
    (void)random;
    pack(s, input);
    EACH_ROUND(round)
    {
        MARK_NEON_ROUND(s);
        sub_cells(s), sub_cells(s + 4);
        perm_bits(s, forwards);
        add_round_key(s, &pairs[round], constants[round]);
    }
    MARK_NEON_ROUND(s);
    unpack(output, s);
}

void block_decrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    lanes s[8];
    (void)random;
    pack(s, input);
    EACH_ROUND(done)
    {
        size_t round = ROUNDS - 1 - done;
        MARK_NEON_ROUND(s);
        add_round_key(s, &pairs[round], constants[round]);
        perm_bits(s, backwards);
        inverse_sub_cells(s), inverse_sub_cells(s + 4);
    }
    MARK_NEON_ROUND(s);
    unpack(output, s);
}
