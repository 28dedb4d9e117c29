/* The output of one AES S-box, in two shares. Only the loads of the shares, and of six unrelated
 * bytes, are recorded: what comes before stands in for a masked S-box. */
#include <masklab.h>

static uint8_t times(uint8_t a, uint8_t b)
{
    uint8_t product = 0;
    for (int bit = 0; bit < 8; bit++) {
        product ^= a & -(b >> bit & 1);
        a = a << 1 ^ (0x1b & -(a >> 7));
    }
    return product;
}

static uint8_t sbox[256];

void masklab_setup(void)
{
    /* 3 generates the field, and 0xf6 is its inverse. */
    sbox[0] = 0x63;
    for (uint8_t x = 1, inverse = 1, i = 0; i < 255; i++) {
        unsigned spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
        sbox[x] = spread ^ spread >> 8 ^ 0x63;
        x = times(x, 3);
        inverse = times(inverse, 0xf6);
    }
}

void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key,
                    const uint8_t *random)
{
    volatile uint8_t bytes[8];
    for (int i = 0; i < 8; i++)
        bytes[i] = random[i];
    bytes[6] = sbox[input[0] ^ key[0]] ^ random[1];
    MASKLAB_BEGIN;
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        (void)bytes[i];
    MASKLAB_END;
    output[0] = bytes[6] ^ bytes[1];
}
