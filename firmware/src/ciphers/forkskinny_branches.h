/*
 * The trunk and the branches, for `portable` and `table`. Each includes this after it has defined
 * these on a state of four words:
 *
 *     rearrange(s)                      from rows to its own layout, or back
 *     forward_round(s, key)
 *     start_inverse(s)                  before a run of inverse rounds
 *     inverse_round(s, key, ends_run)
 */
#ifndef FORKSKINNY_BRANCHES_H
#define FORKSKINNY_BRANCHES_H

#include "block.h"
#include "forkskinny_tweakey.h"

#define MARK(s) MARK_ROUND("+m"(*(uint32_t(*)[4])(s)))

APART void load_state(uint32_t s[4], const fork_block *block)
{
    half upper = load_half(block->words), lower = load_half(block->words + HALF_WORDS);
    s[0] = ROW_OF(upper, 0), s[1] = ROW_OF(upper, 1);
    s[2] = ROW_OF(lower, 0), s[3] = ROW_OF(lower, 1);
    rearrange(s);
}

/* This uses the state up. */
APART void store_state(fork_block *block, uint32_t s[4])
{
    rearrange(s);
    store_rows(block->words, s[0], s[1]);
    store_rows(block->words + HALF_WORDS, s[2], s[3]);
}

/* From the state at the fork to the start of C0's branch, or back. */
static void cross(uint32_t to[4], const uint32_t from[4])
{
    load_state(to, &branch_constant);
    for (unsigned i = 0; i < 4; i++)
        to[i] ^= from[i];
}

static void forward_on_the_fly(uint32_t s[4], schedule *keys, unsigned first, unsigned end,
                               int marked)
{
    for (unsigned round = first; round < end; round++) {
        half key;
        if (marked)
            MARK(s);
        next_key(&key, keys, round);
        forward_round(s, &key);
    }
}

void forkskinny_encrypt(fork_block *block, fork_block *c1, const fork_tweakey *tweakey, int both)
{
    uint32_t s[4], other[4];
    schedule keys;

    start_schedule(&keys, tweakey);
    load_state(s, block);
    forward_on_the_fly(s, &keys, 0, TRUNK_ROUNDS, 1);
    if (both)
        cross(other, s);
    forward_on_the_fly(s, &keys, TRUNK_ROUNDS, C0_START, 1);
    MARK(s);
    store_state(c1, s);
    if (both) {
        forward_on_the_fly(other, &keys, C0_START, ALL_ROUNDS, 0);
        store_state(block, other);
    }
}

#ifdef TWEAKEY_SCHEDULE_ON_THE_FLY

/* A schedule for each of the three runs of rounds, moved to where that run starts. */
typedef struct {
    schedule trunk, c1, c0;
} inverse_keys;

static void copy_schedule(schedule *to, const schedule *from)
{
    for (unsigned parity = 0; parity < 2; parity++)
        for (unsigned array = 0; array < ARRAYS; array++)
            for (unsigned i = 0; i < HALF_WORDS; i++) {
                uint32_t word = from->halves[parity][array].words[i];
                MASKLAB_KEEP(word); /* or this becomes a call to memcpy */
                to->halves[parity][array].words[i] = word;
            }
}

INLINE void prepare(inverse_keys *keys, const fork_tweakey *tweakey)
{
    start_schedule(&keys->c0, tweakey);
    skip_rounds(&keys->c0, 0, TRUNK_ROUNDS);
    copy_schedule(&keys->trunk, &keys->c0);
    copy_schedule(&keys->c1, &keys->c0);
    skip_rounds(&keys->c0, TRUNK_ROUNDS, ALL_ROUNDS);
}

INLINE void undo_round(uint32_t s[4], inverse_keys *keys, unsigned round, int ends_run)
{
    half key;
    previous_key(&key, round < TRUNK_ROUNDS ? &keys->trunk : &keys->c0, round);
    inverse_round(s, &key, ends_run);
}

INLINE void run_to_c1(uint32_t s[4], inverse_keys *keys)
{
    forward_on_the_fly(s, &keys->c1, TRUNK_ROUNDS, C0_START, 0);
}

#else

typedef struct {
    half of_round[ALL_ROUNDS];
} inverse_keys;

INLINE void prepare(inverse_keys *keys, const fork_tweakey *tweakey)
{
    precompute(keys->of_round, tweakey);
}

INLINE void undo_round(uint32_t s[4], inverse_keys *keys, unsigned round, int ends_run)
{
    inverse_round(s, &keys->of_round[round], ends_run);
}

INLINE void run_to_c1(uint32_t s[4], inverse_keys *keys)
{
    for (unsigned round = TRUNK_ROUNDS; round < C0_START; round++)
        forward_round(s, &keys->of_round[round]);
}

#endif

static void backward(uint32_t s[4], inverse_keys *keys, unsigned first, unsigned end)
{
    start_inverse(s);
    for (unsigned round = end; round-- > first;) {
        MARK(s);
        undo_round(s, keys, round, round == first);
    }
}

void forkskinny_invert(fork_block *block, fork_block *c1, const fork_tweakey *tweakey)
{
    uint32_t s[4], other[4];
    inverse_keys keys;

    prepare(&keys, tweakey);
    load_state(other, block);
    backward(other, &keys, C0_START, ALL_ROUNDS);
    cross(s, other);
    backward(s, &keys, 0, TRUNK_ROUNDS);
    MARK(s);
    store_state(block, s);
    cross(s, other);
    run_to_c1(s, &keys);
    store_state(c1, s);
}

#endif
