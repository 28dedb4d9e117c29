/*
 * Gates on 32-bit words that are split into SHARES Boolean shares: 1 for fixsliced-c, 2 for
 * masked-c. The ciphers are written once, in these gates.
 *
 * Linear gates act on each share alone. Only toffoli() and and_fresh() touch both, and unmask() is
 * the one place that joins them.
 *
 * Goal: no single value depends on a secret. Which values follow one another in a register or on a
 * bus is left to the compiler, and those transitions do leak.
 */
#ifndef GATES_H
#define GATES_H

#include <stdint.h>

/* Findings point past artificial functions, to the line that used the gate. */
#ifdef __OPTIMIZE__
#define GATE static inline __attribute__((always_inline, artificial))
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#else
#define GATE static inline
#define INLINE static inline
#define UNROLL
#endif

#define EACH_SHARE(s)                                                                              \
    UNROLL                                                                                         \
    for (unsigned s = 0; s < SHARES; s++)

typedef struct {
    uint32_t share[SHARES];
} word;

GATE word xor2(word a, word b)
{
    EACH_SHARE (s)
        a.share[s] ^= b.share[s];
    return a;
}

/* A public constant goes into one share only. */
GATE word xor_public(word a, uint32_t constant)
{
    a.share[0] ^= constant;
    return a;
}

GATE word invert(word a)
{
    return xor_public(a, 0xffffffff);
}

GATE word xnor2(word a, word b)
{
    return invert(xor2(a, b));
}

GATE word and_public(word a, uint32_t constant)
{
    EACH_SHARE (s)
        a.share[s] &= constant;
    return a;
}

GATE word shl(word a, unsigned count)
{
    EACH_SHARE (s)
        a.share[s] <<= count;
    return a;
}

GATE word shr(word a, unsigned count)
{
    EACH_SHARE (s)
        a.share[s] >>= count;
    return a;
}

GATE word ror(word a, unsigned count)
{
    EACH_SHARE (s)
        a.share[s] = a.share[s] >> (count & 31) | a.share[s] << (-count & 31);
    return a;
}

GATE word swap_bytes(word a)
{
    EACH_SHARE (s)
        a.share[s] = __builtin_bswap32(a.share[s]);
    return a;
}

#if SHARES == 1

GATE word refresh(word a, const uint32_t **random)
{
    (void)random;
    return a;
}

GATE word toffoli(word t, word a, word b)
{
    t.share[0] ^= a.share[0] & b.share[0];
    return t;
}

GATE word and_fresh(word a, word b, const uint32_t **random)
{
    (void)random;
    return and_public(a, b.share[0]);
}

GATE uint32_t unmask(word a)
{
    return a.share[0];
}

#elif SHARES == 2

/*
 * The optimisation barrier. Without it, (a0 & b0) ^ (a0 & b1) may be compiled as a0 & (b0 ^ b1),
 * which computes b.
 */
GATE uint32_t opaque(uint32_t value)
{
    __asm__("" : "+r"(value));
    return value;
}

/* The same value under a mask that is independent of all others. Takes one random word. */
GATE word refresh(word a, const uint32_t **random)
{
    uint32_t mask = *(*random)++;
    EACH_SHARE (s)
        a.share[s] = opaque(a.share[s] ^ mask);
    return a;
}

/*
 * t ^ (a & b), with no randomness. The masks of t, a and b must be uniform and independent. Each
 * product joins t's share at once, so t's mask covers every partial sum. The gate permutes the
 * masks, which therefore stay uniform and independent.
 */
GATE word toffoli(word t, word a, word b)
{
    EACH_SHARE (i)
        EACH_SHARE (j)
            t.share[i] = opaque(t.share[i] ^ opaque(a.share[i] & b.share[j]));
    return t;
}

/* a & b, as a Toffoli gate on a fresh sharing of zero. The masks of a and b must be independent. */
GATE word and_fresh(word a, word b, const uint32_t **random)
{
    word zero = {{0, 0}};
    return toffoli(refresh(zero, random), a, b);
}

/* Joins the shares. Only for values that are public. */
GATE uint32_t unmask(word a)
{
    return opaque(a.share[0]) ^ opaque(a.share[1]);
}

#endif
#endif
