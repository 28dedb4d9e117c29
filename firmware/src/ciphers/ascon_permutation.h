/*
 * Ascon's permutation, on plain lanes and in gates. The state is the low and the high word of x0,
 * then of x1, and so on. A shorter permutation runs the last rounds.
 */
#ifndef ASCON_PERMUTATION_H
#define ASCON_PERMUTATION_H

#include "block.h"
#include "gates.h"

enum { LANES = 5, STATE_WORDS = 2 * LANES, ROUNDS = 12, BLOCK_ROUNDS = 8 };

/* The linear layer XORs each lane with itself rotated right by these. */
static const uint8_t rotations[LANES][2] = {{19, 28}, {61, 39}, {1, 6}, {10, 17}, {7, 41}};

INLINE uint32_t round_constant(unsigned round)
{
    return 0xf0 - 15 * round;
}

INLINE uint64_t ror64(uint64_t lane, unsigned count)
{
    return lane >> count | lane << (64 - count);
}

INLINE void plain_round(uint64_t x[LANES], unsigned round)
{
    uint64_t y[LANES];
    x[2] ^= round_constant(round);
    x[0] ^= x[4], x[4] ^= x[3], x[2] ^= x[1];
    UNROLL
    for (unsigned i = 0; i < LANES; i++)
        y[i] = x[i] ^ (~x[(i + 1) % LANES] & x[(i + 2) % LANES]);
    y[1] ^= y[0], y[0] ^= y[4], y[3] ^= y[2], y[2] = ~y[2];
    UNROLL
    for (unsigned i = 0; i < LANES; i++)
        x[i] = y[i] ^ ror64(y[i], rotations[i][0]) ^ ror64(y[i], rotations[i][1]);
}

/* For a state that is all in share 0. A window counts only the rounds of the whole permutation. */
static inline void permute_plain(word state[STATE_WORDS], unsigned rounds)
{
    uint64_t x[LANES];
    for (unsigned i = 0; i < LANES; i++)
        x[i] = state[2 * i].share[0] | (uint64_t)state[2 * i + 1].share[0] << 32;
    for (unsigned round = ROUNDS - rounds; round < ROUNDS; round++) {
        if (rounds == ROUNDS)
            MARK_ROUND("+m"(x));
        plain_round(x, round);
    }
    if (rounds == ROUNDS)
        MARK_ROUND("+m"(x));
    for (unsigned i = 0; i < STATE_WORDS; i++)
        state[i].share[0] = (uint32_t)(x[i / 2] >> 32 * (i % 2));
}

/*
 * The S-box, on every second word. Each Toffoli gate may read the latest values. With the
 * complement on this operand, and not on the other, the five of them keep the masks uniform.
 */
INLINE void substitute(word *half)
{
    word x0 = xor2(half[0], half[8]), x1 = half[2], x2 = xor2(half[4], half[2]);
    word x3 = half[6], x4 = xor2(half[8], half[6]);
    word new_x2 = toffoli(x2, invert(x3), x4);
    x4 = toffoli(x4, invert(x0), x1);
    x1 = toffoli(x1, invert(x2), x3);
    x3 = toffoli(x3, invert(x4), x0);
    x0 = toffoli(x0, invert(x1), x2);
    half[0] = xor2(x0, x4), half[2] = xor2(x1, x0), half[4] = invert(new_x2);
    half[6] = xor2(x3, new_x2), half[8] = x4;
}

/* One word of a lane that is rotated right, by a count that is no multiple of 32. */
GATE word rotated_half(const word lane[2], unsigned half, unsigned count)
{
    unsigned from = half ^ count / 32;
    return xor2(shr(lane[from], count % 32), shl(lane[from ^ 1], 32 - count % 32));
}

static inline void permute_shared(word state[STATE_WORDS], unsigned rounds)
{
    for (unsigned round = ROUNDS - rounds; round < ROUNDS; round++) {
        if (rounds == ROUNDS)
            MARK_ROUND("+m"(*(word(*)[STATE_WORDS])state));
        state[4] = xor_public(state[4], round_constant(round));
        for (unsigned half = 0; half < 2; half++)
            substitute(state + half);
        UNROLL
        for (unsigned i = 0; i < LANES; i++) {
            word lane[2] = {state[2 * i], state[2 * i + 1]};
            UNROLL
            for (unsigned half = 0; half < 2; half++)
                state[2 * i + half] =
                    xor2(lane[half], xor2(rotated_half(lane, half, rotations[i][0]),
                                          rotated_half(lane, half, rotations[i][1])));
        }
    }
    if (rounds == ROUNDS)
        MARK_ROUND("+m"(*(word(*)[STATE_WORDS])state));
}

#endif
