/*
 * The engine's inner loops. A lane is one of the calls that the engine runs side by side, and a
 * kernel does one thing in every lane.
 *
 * kernels_portable.c, kernels_avx2.c, kernels_avx512.c and kernels_neon.c each give a full set, for
 * one vector path. A lane count is a multiple of LANE_STEP.
 */
#ifndef KERNELS_H
#define KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "cells.h"
#include "paths.h"

#define LANE_STEP 64
#define MAX_LANES 512
/* The most distances that one cycle adds up: no effect occurs more than three times. */
#define MAX_TERMS 120

/*
 * The operations on two words, as X(name, result). Shifts take any amount, as Arm's do. EQUAL gives
 * all ones or zero. REVERSE reverses the bytes of a, and ignores b.
 */
#define LANE_OPERATIONS(X)                                                                         \
    X(AND, (a & b))                                                                                \
    X(BIC, (a & ~b))                                                                               \
    X(ORR, (a | b))                                                                                \
    X(ORN, (a | ~b))                                                                               \
    X(EOR, (a ^ b))                                                                                \
    X(ADD, (a + b))                                                                                \
    X(SUB, (a - b))                                                                                \
    X(MUL, (a * b))                                                                                \
    X(LSL, ((a << (b & 31)) & (0u - (b < 32))))                                                    \
    X(LSR, ((a >> (b & 31)) & (0u - (b < 32))))                                                    \
    X(ASR, ((uint32_t)((int32_t)a >> (b < 32 ? b : 31))))                                          \
    X(ROR, (a >> (b & 31) | a << ((0u - b) & 31)))                                                 \
    X(EQUAL, (0u - (a == b)))                                                                      \
    X(REVERSE, (a >> 24 | (a >> 8 & 0xff00) | (a << 8 & 0xff0000) | a << 24 | (b & 0)))

#define ENUMERATE(name, expression) LANE_##name,
typedef enum { LANE_OPERATIONS(ENUMERATE) LANE_OPERATION_COUNT } LaneOperation;
#undef ENUMERATE

/*
 * One term of a cycle's leakage: in each lane, the Hamming distance from `a` to `b`, or to
 * `constant` if b is NULL.
 */
typedef struct {
    const uint32_t *a, *b;
    uint32_t constant;
    int weight, effect, lag;
} Distance;

typedef struct {
    uint8_t masks[CELLS][MAX_LANES]; /* all ones in the lanes of each cell. A lane may have none */
    uint32_t sizes[CELLS];
} Cells;
typedef struct {
    uint32_t sum, squares;
} Tally;

/* The kernels of one vector path. */
typedef struct {
    /* out = a OPERATION b, where b has a word for each lane, or is the same in all. */
    void (*with_lanes[LANE_OPERATION_COUNT])(uint32_t *out, const uint32_t *a, const uint32_t *b,
                                             int lanes);
    void (*with_constant[LANE_OPERATION_COUNT])(uint32_t *out, const uint32_t *a, uint32_t b,
                                                int lanes);
    /* out += base + the weighted sum of the distances. No weight exceeds 127. */
    void (*weigh)(int16_t *out, const Distance *terms, int count, int base, int lanes);
    /* out += one distance, unweighted. */
    void (*count)(uint8_t *out, const Distance *term, int lanes);
    /* Adds counts of up to 32 bits, and their squares, to the tally of each lane's cell. */
    void (*tally)(Tally *out, const uint8_t *bits, const Cells *cells, int lanes);
    /* Adds rounded Gaussian noise that depends only on a lane's two keys and the sample's index. */
    void (*add_noise)(int16_t *samples, size_t count, const uint32_t *keys, float sigma, int lanes);
    /* The twenty rounds of ChaCha on 16 words per lane, without the final addition of the input. */
    void (*chacha)(uint32_t state[16][MAX_LANES], int lanes);
} Kernels;

extern const Kernels portable_kernels, avx2_kernels, avx512_kernels, neon_kernels;

static inline const Kernels *kernels_for(int path)
{
#if HAVE_X86_PATHS
    if (path != PATH_PORTABLE)
        return path == PATH_AVX512 ? &avx512_kernels : &avx2_kernels;
#elif HAVE_NEON_PATH
    if (path != PATH_PORTABLE)
        return &neon_kernels;
#endif
    (void)path;
    return &portable_kernels;
}

/* The Hamming weight. It adds up the bits in fields of 2, 4, 8, 16 and then 32 bits. */
static inline uint32_t count_bits(uint32_t x)
{
    x -= x >> 1 & 0x55555555;
    x = (x & 0x33333333) + (x >> 2 & 0x33333333);
    x = (x + (x >> 4)) & 0x0f0f0f0f;
    x += x >> 8;
    return (x + (x >> 16)) & 63;
}

#endif
