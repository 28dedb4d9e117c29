/* Loading words and moving their bits. All of it is linear, so it acts on each share alone. */
#ifndef BITS_H
#define BITS_H

#include <stddef.h>

#include "gates.h"

typedef uint32_t __attribute__((may_alias)) memory_word;
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the loads assume a little-endian core");

/* Word `index` of an aligned buffer whose shares lie `stride` bytes apart. */
GATE word load_le(const uint8_t *buffer, size_t stride, size_t index)
{
    word a;
    EACH_SHARE (s)
        a.share[s] = ((const memory_word *)(buffer + s * stride))[index];
    return a;
}

GATE void store_le(uint8_t *buffer, size_t stride, size_t index, word a)
{
    EACH_SHARE (s)
        ((memory_word *)(buffer + s * stride))[index] = a.share[s];
}

GATE word load_be(const uint8_t *buffer, size_t stride, size_t index)
{
    return swap_bytes(load_le(buffer, stride, index));
}

GATE void store_be(uint8_t *buffer, size_t stride, size_t index, word a)
{
    store_le(buffer, stride, index, swap_bytes(a));
}

/* Zero under a mask of its own, for a parallel block that is not in use. */
GATE word fresh_zero(const uint32_t **random)
{
    word zero = {{0}};
    return refresh(zero, random);
}

/* SWAPMOVE (May, Penna and Clark): exchange b's bits under `mask` with a's bits `shift` higher. */
GATE void swapmove(word *a, word *b, unsigned shift, uint32_t mask)
{
    word difference = and_public(xor2(*b, shr(*a, shift)), mask);
    *b = xor2(*b, difference);
    *a = xor2(*a, shl(difference, shift));
}

/* The same within one word. */
GATE word swap_bits(word a, unsigned shift, uint32_t mask)
{
    swapmove(&a, &a, shift, mask);
    return a;
}

/*
 * Think of each bit of an array of words as having an address: its word's index, then its position.
 * This exchanges bit `index_bit` of every index with bit `position_bit` of every position. Any
 * transposition is a few such steps, and the same steps in reverse order undo it.
 */
GATE void exchange(word *words, unsigned count, unsigned index_bit, unsigned position_bit)
{
    unsigned shift = 1u << position_bit, partner = 1u << index_bit;
    UNROLL
    for (unsigned i = 0; i < count; i++)
        if (!(i & partner))
            swapmove(&words[i], &words[i + partner], shift, 0xffffffff / ((1u << shift) + 1));
}

/* Rotate each field of `width` bits (4, 8, 16 or 32) right by `count`. */
GATE word rotate_fields(word a, unsigned width, unsigned count)
{
    count %= width;
    if (width == 32 || count == 0)
        return ror(a, count);
    uint32_t low = 0xffffffff / ((1u << width) - 1) * ((1u << (width - count)) - 1);
    return xor2(and_public(shr(a, count), low), and_public(shl(a, width - count), ~low));
}

/* A bit permutation as rotated copies of a word, each supplying the bits under its mask. */
#define MAX_MOVES 6
typedef struct {
    unsigned rotation;
    uint32_t mask;
} bit_move;

GATE word move_bits(word a, const bit_move moves[MAX_MOVES])
{
    word moved = {{0}};
    UNROLL
    for (unsigned i = 0; i < MAX_MOVES; i++)
        if (moves[i].mask)
            moved = xor2(moved, and_public(ror(a, moves[i].rotation), moves[i].mask));
    return moved;
}

/* A bit permutation as swap_bits() steps. */
#define MAX_SWAPS 4
typedef struct {
    unsigned shift;
    uint32_t mask;
} bit_swap;

GATE word swap_network(word a, const bit_swap swaps[MAX_SWAPS])
{
    UNROLL
    for (unsigned i = 0; i < MAX_SWAPS; i++)
        if (swaps[i].mask)
            a = swap_bits(a, swaps[i].shift, swaps[i].mask);
    return a;
}

#endif
