/*
 * GIFT's classical key schedule, run once by block_set_key() or, with ROUND_KEYS_ON_THE_FLY, in
 * every call. A call takes its keys from first_keys() forwards, or from last_keys() backwards.
 */
#ifndef GIFT_KEYS_H
#define GIFT_KEYS_H

#include "block.h"

#define ROUNDS (BLOCK_BYTES == 16 ? 40 : 28)
#define KEY_STEP static inline __attribute__((always_inline))

/* `constant` has the round's six bits, and the one at the top of the slice. */
typedef struct {
    uint32_t u, v, constant;
} round_key;

/* k[i] is W(2i) followed by W(2i + 1). `constant` is the last round's. */
typedef struct {
    uint32_t k[4], constant;
} key_register;

/* Rotates the high half right by `high`, and the low half by `low`. */
KEY_STEP uint32_t turn_halves(uint32_t word, unsigned high, unsigned low)
{
    uint32_t h = word >> 16, l = word & 0xffff;
    return (h >> high | h << (16 - high)) << 16 | ((l >> low | l << (16 - low)) & 0xffff);
}

KEY_STEP round_key extract_key(const uint32_t k[4], uint32_t constant)
{
    if (BLOCK_BYTES == 16)
        return (round_key){k[1], k[3], 1u << 31 | constant};
    return (round_key){k[3] >> 16, k[3] & 0xffff, 1u << 15 | constant};
}

KEY_STEP round_key step_forwards(key_register *r)
{
    uint32_t c = r->constant, *k = r->k, last = k[3];
    r->constant = (c << 1 & 0x3f) | ((c >> 5 ^ c >> 4 ^ 1) & 1);
    round_key key = extract_key(k, r->constant);
    k[3] = k[2], k[2] = k[1], k[1] = k[0], k[0] = turn_halves(last, 2, 12);
    return key;
}

KEY_STEP key_register load_key(const uint8_t *key)
{
    key_register r = {{0}, 0};
    for (unsigned i = 0; i < 4; i++, key += 4)
        r.k[i] = (uint32_t)key[0] << 24 | (uint32_t)key[1] << 16 | (uint32_t)key[2] << 8 | key[3];
    return r;
}

#ifdef ROUND_KEYS_ON_THE_FLY

typedef key_register key_state;
static key_register master_key;

void block_set_key(const uint8_t *key, const uint32_t *random)
{
    (void)random;
    master_key = load_key(key);
}

KEY_STEP key_state first_keys(void)
{
    return master_key;
}

/* Every four rounds update each word once. */
KEY_STEP key_state last_keys(void)
{
    key_register r = {{0}, BLOCK_BYTES == 16 ? 0x1a : 0x0b};
    for (unsigned i = 0; i < 4; i++)
        r.k[i] = turn_halves(master_key.k[i], 2 * (ROUNDS / 4) % 16, 12 * (ROUNDS / 4) % 16);
    return r;
}

#define next_key step_forwards

KEY_STEP round_key previous_key(key_state *r)
{
    uint32_t c = r->constant, *k = r->k, first = k[0];
    k[0] = k[1], k[1] = k[2], k[2] = k[3], k[3] = turn_halves(first, 14, 4);
    r->constant = c >> 1 | ((c ^ c >> 5 ^ 1) & 1) << 5;
    return extract_key(k, c);
}

#else

typedef const round_key *key_state;
static round_key round_keys[ROUNDS];

void block_set_key(const uint8_t *key, const uint32_t *random)
{
    key_register r = load_key(key);
    (void)random;
    for (unsigned round = 0; round < ROUNDS; round++)
        round_keys[round] = step_forwards(&r);
}

KEY_STEP key_state first_keys(void)
{
    return round_keys;
}

KEY_STEP key_state last_keys(void)
{
    return round_keys + ROUNDS;
}

KEY_STEP round_key next_key(key_state *keys)
{
    return *(*keys)++;
}

KEY_STEP round_key previous_key(key_state *keys)
{
    return *--*keys;
}

#endif
#endif
