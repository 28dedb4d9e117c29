/*
 * AES-128 and AES-256, fully fixsliced as in Adomnicai and Peyrin, "Fixslicing AES-like Ciphers"
 * (TCHES 2021), section 4, with the bitsliced key schedule.
 *
 * The state is eight slices of two blocks. Slice i holds bit i of the byte in row r and column c of
 * block b at the position 8r + 2c + b. Block 1 is spare and holds zeros.
 *
 * ShiftRows is left out. After n rounds, row r therefore lags by n * r columns, and MixColumns and
 * the round keys make up for it. The lag repeats every four rounds. With CLASSICAL, this is the
 * papers' bitsliced baseline instead: ShiftRows runs in every round, and nothing lags.
 */
#include "aes_sbox.h"
#include "bits.h"
#include "block.h"

#ifndef CLASSICAL
#define CLASSICAL 0
#endif
#define KEY_BLOCKS (KEY_BYTES / 16)
#define ROUNDS (6 + 4 * KEY_BLOCKS)
_Static_assert(KEY_RANDOM_WORDS == (ROUNDS + 1 - KEY_BLOCKS) * SBOX_RANDOM_WORDS,
               "one S-box layer for each derived round key");
_Static_assert(BLOCK_RANDOM_WORDS == ROUNDS * SBOX_RANDOM_WORDS + 4 * (SHARES - 1),
               "one S-box layer for each round, and the spare block");

static word round_keys[ROUNDS + 1][8];

/* Between slices and words 2c + b, each a little-endian column. It is its own inverse. */
static void transpose(word s[8])
{
    UNROLL
    for (unsigned bit = 0; bit < 3; bit++)
        exchange(s, 8, bit, bit);
}

static const uint32_t *pack(word s[8], const uint8_t *block, const uint32_t *random)
{
    for (unsigned column = 0; column < 4; column++) {
        s[2 * column] = load_le(block, BLOCK_BYTES, column);
        s[2 * column + 1] = fresh_zero(&random);
    }
    transpose(s);
    return random;
}

static void unpack(uint8_t *block, word s[8])
{
    transpose(s);
    for (unsigned column = 0; column < 4; column++)
        store_le(block, BLOCK_BYTES, column, s[2 * column]);
}

/* ShiftRows, applied `times` times. */
static void shift_rows(word s[8], unsigned times)
{
    static const uint32_t halves[4] = {0, 0x0c0f0300, 0x0f000f00, 0x030f0c00};

    for (unsigned i = 0; i < 8 && times % 4; i++) {
        s[i] = swap_bits(s[i], 4, halves[times % 4]);
        if (times % 2)
            s[i] = swap_bits(s[i], 2, 0x33003300);
    }
}

/* Brings to each byte the one `rows` further down its true column, when rows lag by `lag`. */
INLINE word below(word a, unsigned rows, unsigned lag)
{
    return rotate_fields(ror(a, 8 * rows), 8, 2 * rows * lag);
}

/* Multiplication by x modulo x^8 + x^4 + x^3 + x + 1. */
INLINE void times_x(word s[8])
{
    word top = s[7];
    s[7] = s[6], s[6] = s[5], s[5] = s[4];
    s[4] = xor2(s[3], top), s[3] = xor2(s[2], top), s[2] = s[1];
    s[1] = xor2(s[0], top), s[0] = top;
}

/* Row a of a column (a, b, c, d) becomes x(a + b) + b + (c + d). */
INLINE void mix_with_lag(word s[8], unsigned lag)
{
    word pairs[8];
    UNROLL
    for (unsigned i = 0; i < 8; i++) {
        word next = below(s[i], 1, lag);
        pairs[i] = xor2(s[i], next);
        s[i] = xor2(next, below(pairs[i], 2, lag));
    }
    times_x(pairs);
    UNROLL
    for (unsigned i = 0; i < 8; i++)
        s[i] = xor2(s[i], pairs[i]);
}

static void mix_columns(word s[8], unsigned round)
{
    switch (round % 4) {
    case 0:
        mix_with_lag(s, 0);
        break;
    case 1:
        mix_with_lag(s, 1);
        break;
    case 2:
        mix_with_lag(s, 2);
        break;
    default:
        mix_with_lag(s, 3);
    }
}

/* The inverse is MixColumns after adding x^2 (a + c) to each row a. */
static void inverse_mix_columns(word s[8], unsigned round)
{
    word sums[8];
    for (unsigned i = 0; i < 8; i++)
        sums[i] = xor2(s[i], round % 2 ? below(s[i], 2, 1) : below(s[i], 2, 0));
    times_x(sums);
    times_x(sums);
    for (unsigned i = 0; i < 8; i++)
        s[i] = xor2(s[i], sums[i]);
    mix_columns(s, round);
}

INLINE void add_round_key(word s[8], unsigned round)
{
    UNROLL
    for (unsigned i = 0; i < 8; i++)
        s[i] = xor2(s[i], round_keys[round][i]);
}

void block_set_key(const uint8_t *key, const uint32_t *random)
{
    for (unsigned round = 0; round < KEY_BLOCKS; round++) {
        for (unsigned i = 0; i < 8; i++)
            round_keys[round][i] = load_le(key, KEY_BYTES, 4 * round + i / 2);
        transpose(round_keys[round]);
    }

    unsigned constant = 1;
    for (unsigned round = KEY_BLOCKS; round <= ROUNDS; round++) {
        int rotates = round % KEY_BLOCKS == 0;
        word *next = round_keys[round];
        for (unsigned i = 0; i < 8; i++)
            next[i] = round_keys[round - 1][i];
        random = sub_bytes(next, random);
        for (unsigned i = 0; i < 8; i++) {
            /* SubWord of the last column, with RotWord and the constant, enters column 0. */
            word column = and_public(ror(next[i], rotates ? 14 : 6), 0x03030303);
            if (rotates)
                column = xor_public(column, 3 * (constant >> i & 1));
            /* Each column then adds all those before it. */
            word k = xor2(round_keys[round - KEY_BLOCKS][i], column);
            k = xor2(k, and_public(shl(k, 2), 0xfcfcfcfc));
            next[i] = xor2(k, and_public(shl(k, 4), 0xf0f0f0f0));
        }
        if (rotates)
            constant = constant << 1 ^ (constant >> 7) * 0x11b;
    }

    /* Each key lags as the state does. The state catches up before the last one. */
    for (unsigned round = 1; round < ROUNDS && !CLASSICAL; round++)
        shift_rows(round_keys[round], -round);
}

void block_encrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    word s[8];
    random = pack(s, input, random);
    for (unsigned round = 1; round <= ROUNDS; round++) {
        MARK_ROUND("+m"(s));
        if (round == 1)
            add_round_key(s, 0);
        random = sub_bytes(s, random);
        if (CLASSICAL || round == ROUNDS)
            shift_rows(s, CLASSICAL ? 1 : ROUNDS);
        if (round < ROUNDS)
            mix_columns(s, CLASSICAL ? 0 : round);
        add_round_key(s, round);
    }
    MARK_ROUND("+m"(s));
    unpack(output, s);
}

void block_decrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    word s[8];
    random = pack(s, input, random);
    for (unsigned round = ROUNDS; round >= 1; round--) {
        MARK_ROUND("+m"(s));
        add_round_key(s, round);
        if (round < ROUNDS)
            inverse_mix_columns(s, CLASSICAL ? 0 : round);
        if (CLASSICAL || round == ROUNDS)
            shift_rows(s, CLASSICAL ? 3 : -(unsigned)ROUNDS);
        random = inverse_sub_bytes(s, random);
    }
    add_round_key(s, 0);
    MARK_ROUND("+m"(s));
    unpack(output, s);
}
