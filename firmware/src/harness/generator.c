#include <string.h>

#include "generator.h"

static uint32_t key[8];
static int seeded;

static inline void mix(uint32_t *sum, uint32_t addend, uint32_t *turned, unsigned count)
{
    *sum += addend;
    *turned ^= *sum;
    *turned = *turned << count | *turned >> (32 - count);
}

static void chacha20(uint32_t x[16], uint32_t counter)
{
    uint32_t start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    for (unsigned i = 0; i < 8; i++)
        start[4 + i] = key[i];
    start[12] = counter;
    for (unsigned i = 0; i < 16; i++)
        x[i] = start[i];
    for (unsigned round = 0; round < 20; round++) {
        unsigned slant = round % 2; /* columns, then diagonals */
        for (unsigned i = 0; i < 4; i++) {
            uint32_t *a = &x[i], *b = &x[4 + (i + slant) % 4];
            uint32_t *c = &x[8 + (i + 2 * slant) % 4], *d = &x[12 + (i + 3 * slant) % 4];
            mix(a, *b, d, 16);
            mix(c, *d, b, 12);
            mix(a, *b, d, 8);
            mix(c, *d, b, 7);
        }
    }
    for (unsigned i = 0; i < 16; i++)
        x[i] += start[i];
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
    uint32_t block[16];
    if (!count)
        return;
    for (size_t i = 0; i < count; i++) {
        if (i % 64 == 0)
            chacha20(block, 1 + i / 64);
        bytes[i] ^= ((const uint8_t *)block)[i % 64];
    }
    chacha20(block, 0);
    memcpy(key, block, sizeof key);
}
