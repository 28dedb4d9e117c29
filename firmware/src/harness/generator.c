/*
 * The generator of masks: ChaCha20 (RFC 8439), with the seed as its key. See generator.h.
 *
 * The state is a 4 by 4 matrix of words, row by row: four constants, the eight words of the key,
 * the block counter, and three words of nonce, which are zero here.
 */
#include <string.h>

#include "generator.h"

enum { KEY_WORDS = 8, STATE_WORDS = 16, STATE_BYTES = 4 * STATE_WORDS, CHACHA_ROUNDS = 20 };

static uint32_t key[KEY_WORDS];
static int seeded;

/* One of the four steps of a quarter round: add, XOR and rotate. */
static inline void mix(uint32_t *sum, uint32_t addend, uint32_t *turned, unsigned count)
{
    *sum += addend;
    *turned ^= *sum;
    *turned = *turned << count | *turned >> (32 - count);
}

/* Mixes one column or, if `slant` is 1, the diagonal that starts at the top of that column. */
static void quarter_round(uint32_t x[STATE_WORDS], unsigned column, unsigned slant)
{
    uint32_t *b = &x[4 + (column + slant) % 4], *c = &x[8 + (column + 2 * slant) % 4];
    uint32_t *d = &x[12 + (column + 3 * slant) % 4];
    uint32_t w[4] = {x[column], *b, *c, *d};
    mix(&w[0], w[1], &w[3], 16);
    mix(&w[2], w[3], &w[1], 12);
    mix(&w[0], w[1], &w[3], 8);
    mix(&w[2], w[3], &w[1], 7);
    x[column] = w[0], *b = w[1], *c = w[2], *d = w[3];
}

/* Word i of the state before the rounds. */
static uint32_t starting_word(unsigned i, uint32_t counter)
{
    /* "expand 32-byte k" */
    static const uint32_t sigma[4] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    return i < 4 ? sigma[i] : i < 12 ? key[i - 4] : i == 12 ? counter : 0;
}

/* Fills x with one block of keystream. */
static void chacha20(uint32_t x[STATE_WORDS], uint32_t counter)
{
    for (unsigned i = 0; i < STATE_WORDS; i++)
        x[i] = starting_word(i, counter);
    for (unsigned round = 0; round < CHACHA_ROUNDS; round++)
        for (unsigned column = 0; column < 4; column++)
            quarter_round(x, column, round % 2); /* columns, then diagonals */
    for (unsigned i = 0; i < STATE_WORDS; i++)
        x[i] += starting_word(i, counter);
}

int generator_seed_from(int (*source)(uint32_t *words, size_t count))
{
    return seeded = source(key, KEY_WORDS);
}

void generator_seed(const uint8_t *seed, size_t count)
{
    memset(key, 0, sizeof key);
    memcpy(key, seed, count);
    seeded = 1;
}

int generator_is_seeded(void)
{
    return seeded;
}

void generator_xor(uint8_t *bytes, size_t count)
{
    uint32_t block[STATE_WORDS];
    if (!count)
        return;
    for (size_t i = 0; i < count; i++) {
        if (i % STATE_BYTES == 0)
            chacha20(block, 1 + i / STATE_BYTES);
        bytes[i] ^= ((const uint8_t *)block)[i % STATE_BYTES];
    }
    chacha20(block, 0);
    memcpy(key, block, sizeof key);
}
