/*
 * The tweakey schedule in 32-bit words.
 *
 * A round adds the upper half of each array to the state, and the halves then change places. The
 * one that comes up is permuted and, in TK2 and TK3, stepped by an LFSR. So each half serves every
 * second round. Here the halves stay where they are, and the round's parity picks one.
 *
 * Column j of a row is byte j of a word. With 4-bit cells, a half's two rows share one word: the
 * first has the low nibbles.
 */
#ifndef FORKSKINNY_TWEAKEY_H
#define FORKSKINNY_TWEAKEY_H

#include "forkskinny_constants.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the loads assume a little-endian core");

#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif
/* For loops that have barely enough registers on a Cortex-M0 as it is. */
#define APART static __attribute__((noinline))

#define HALF_WORDS (BLOCK_WORDS / 2)
#define CELL_MASK ((1u << CELL_BITS) - 1)
#define LOW_BITS (0xffffffff / CELL_MASK) /* bit 0 of every cell */

typedef struct {
    uint32_t words[HALF_WORDS];
} half;

/* Exchanges the bits under `mask` with those `shift` higher. */
INLINE uint32_t swap_bits(uint32_t x, unsigned shift, uint32_t mask)
{
    uint32_t difference = (x ^ x >> shift) & mask;
    return x ^ difference ^ difference << shift;
}

#if CELL_BITS == 8

#define POSITION(cell) (8 * ((cell) % 4))
#define WORD_OF(cell) ((cell) / 4)
#define HALF(first, second) ((half){{first, second}})
#define ROW_OF(h, row) ((h).words[row])
#define TAP 5

INLINE half load_half(const uint32_t *words)
{
    return HALF(words[0], words[1]);
}

INLINE void store_rows(uint32_t *words, uint32_t first, uint32_t second)
{
    words[0] = first, words[1] = second;
}

#else

#define POSITION(cell) (8 * ((cell) % 4) + 4 * ((cell) / 4))
#define WORD_OF(cell) 0
#define HALF(first, second) ((half){{(first) | (second)}})
#define ROW_OF(h, row) ((h).words[0] >> 4 * (row)) /* its high nibbles mean nothing */
#define TAP 2

INLINE half load_half(const uint32_t *words)
{
    uint32_t x = swap_bits(words[0], 4, 0x0f0f0f0f);
    return (half){{swap_bits(swap_bits(x, 8, 0x0000ff00), 4, 0x00f000f0)}};
}

INLINE void store_rows(uint32_t *words, uint32_t first, uint32_t second)
{
    uint32_t x = (first & 0x0f0f0f0f) | (second & 0x0f0f0f0f) << 4;
    words[0] = swap_bits(swap_bits(swap_bits(x, 4, 0x00f000f0), 8, 0x0000ff00), 4, 0x0f0f0f0f);
}

#endif

#define MOVE(h, from, to) (((h).words[WORD_OF(from)] >> POSITION(from) & CELL_MASK) << POSITION(to))
#define GATHER(h, to, a, b, c, d)                                                                  \
    (MOVE(h, a, to) | MOVE(h, b, to + 1) | MOVE(h, c, to + 2) | MOVE(h, d, to + 3))

INLINE half permute(half h)
{
    return HALF(GATHER(h, 0, 1, 7, 0, 5), GATHER(h, 4, 2, 6, 4, 3));
}

INLINE half unpermute(half h)
{
    return HALF(GATHER(h, 0, 2, 0, 4, 7), GATHER(h, 4, 6, 3, 5, 1));
}

/* TK2's LFSR, in every cell. */
INLINE uint32_t step_left(uint32_t x)
{
    return (x & ~(LOW_BITS << (CELL_BITS - 1))) << 1 |
           ((x >> (CELL_BITS - 1) ^ x >> TAP) & LOW_BITS);
}

/* TK3's, which is its inverse. */
INLINE uint32_t step_right(uint32_t x)
{
    return (x & ~LOW_BITS) >> 1 | ((x ^ x >> (TAP + 1)) & LOW_BITS) << (CELL_BITS - 1);
}

/* Moves a half of one array two rounds on, or back. */
INLINE void move_half(half *h, unsigned array, int back)
{
    half moved = back ? unpermute(*h) : permute(*h);
    uint32_t first = moved.words[0], last = moved.words[HALF_WORDS - 1];
    if (array) {
        int left = (array == 1) != back;
        first = left ? step_left(first) : step_right(first);
        last = left ? step_left(last) : step_right(last);
    }
    h->words[0] = first, h->words[HALF_WORDS - 1] = last;
}

INLINE void add_half(half *sum, const half *h)
{
    sum->words[0] ^= h->words[0];
    if (HALF_WORDS == 2)
        sum->words[HALF_WORDS - 1] ^= h->words[HALF_WORDS - 1];
}

/* The constants of the two upper rows. They are treated as part of the round key. */
INLINE void set_constants(half *key, unsigned round)
{
    uint32_t constant = round_constants[round];
    if (HALF_WORDS == 2)
        key->words[HALF_WORDS - 1] = constant >> 4, constant &= 15;
    key->words[0] = constant | 2u << POSITION(2);
}

/* Before round r, `halves[r % 2]` are those of round r, and the others those of round r + 1. */
typedef struct {
    half halves[2][ARRAYS];
} schedule;

APART void start_schedule(schedule *s, const fork_tweakey *tweakey)
{
    for (unsigned array = 0; array < ARRAYS; array++) {
        s->halves[0][array] = load_half(tweakey->words + BLOCK_WORDS * array);
        s->halves[1][array] = load_half(tweakey->words + BLOCK_WORDS * array + HALF_WORDS);
        move_half(&s->halves[1][array], array, 0);
    }
}

INLINE void sum_halves(half *key, const half h[ARRAYS], unsigned round)
{
    half sum;
    set_constants(&sum, round);
    add_half(&sum, &h[0]);
    add_half(&sum, &h[1]);
    if (ARRAYS == 3)
        add_half(&sum, &h[ARRAYS - 1]);
    key->words[0] = sum.words[0], key->words[HALF_WORDS - 1] = sum.words[HALF_WORDS - 1];
}

INLINE void move_halves(half h[ARRAYS], int back)
{
    move_half(&h[0], 0, back);
    move_half(&h[1], 1, back);
    if (ARRAYS == 3)
        move_half(&h[ARRAYS - 1], 2, back);
}

/* Gives the key of the round that the schedule is before, and passes that round. */
APART void next_key(half *key, schedule *s, unsigned round)
{
    sum_halves(key, s->halves[round % 2], round);
    move_halves(s->halves[round % 2], 0);
}

#ifdef TWEAKEY_SCHEDULE_ON_THE_FLY

/* The inverse of next_key(), which gives the same key. */
APART void previous_key(half *key, schedule *s, unsigned round)
{
    move_halves(s->halves[round % 2], 1);
    sum_halves(key, s->halves[round % 2], round);
}

/* Passes rounds without making their keys. */
APART void skip_rounds(schedule *s, unsigned first, unsigned end)
{
    for (unsigned round = first; round < end; round++)
        move_halves(s->halves[round % 2], 0);
}

#else

/* Adds one array's part to every round key. Taken alone, a half can stay in registers. */
INLINE void add_array(half keys[ALL_ROUNDS], const fork_tweakey *tweakey, unsigned array)
{
    for (unsigned parity = 0; parity < 2; parity++) {
        half h = load_half(tweakey->words + BLOCK_WORDS * array + HALF_WORDS * parity);
        if (!parity)
            add_half(&keys[0], &h);
        for (unsigned round = 2 - parity; round < ALL_ROUNDS; round += 2) {
            move_half(&h, array, 0);
            add_half(&keys[round], &h);
        }
    }
}

/* The paper's section 3.1: run the schedule once, and keep only the sum of the upper halves. */
APART void precompute(half keys[ALL_ROUNDS], const fork_tweakey *tweakey)
{
    for (unsigned round = 0; round < ALL_ROUNDS; round++)
        set_constants(&keys[round], round);
    add_array(keys, tweakey, 0);
    add_array(keys, tweakey, 1);
    if (ARRAYS == 3)
        add_array(keys, tweakey, 2);
}

#endif

#endif
