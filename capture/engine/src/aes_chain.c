#include "aes_chain.h"

/* x^8 + x^4 + x^3 + x + 1, which defines the field of AES. */
#define POLYNOMIAL 0x11b

static uint32_t column(const uint8_t *p)
{
    return p[0] | (uint32_t)p[1] << 8 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 24;
}

/* One round through tables that hold each row's contribution to a column. */
static inline void look_up(uint32_t s[4], uint32_t table[4][256], const uint8_t *round_key)
{
    uint32_t old[4] = {s[0], s[1], s[2], s[3]};
    for (int c = 0; c < 4; c++)
        s[c] = table[0][old[c] & 255] ^ table[1][old[(c + 1) % 4] >> 8 & 255] ^
               table[2][old[(c + 2) % 4] >> 16 & 255] ^ table[3][old[(c + 3) % 4] >> 24] ^
               column(round_key + 4 * c);
}

void aes_chain(uint8_t *blocks, size_t count, const uint8_t round_keys[176],
               const uint8_t sbox[256])
{
    uint32_t mixing[4][256], last[4][256], s[4];

    for (int x = 0; x < 256; x++) {
        uint32_t once = sbox[x], twice = (once << 1) ^ ((once >> 7) * POLYNOMIAL);
        uint32_t mixed = twice | once << 8 | once << 16 | (once ^ twice) << 24;
        for (int row = 0; row < 4; row++, mixed = mixed << 8 | mixed >> 24)
            mixing[row][x] = mixed, last[row][x] = once << (8 * row);
    }
    for (size_t i = 1; i < count; i++, blocks += 16) {
        for (int c = 0; c < 4; c++)
            s[c] = column(blocks + 4 * c) ^ column(round_keys + 4 * c);
        for (int round = 1; round <= 10; round++)
            look_up(s, round < 10 ? mixing : last, round_keys + 16 * round);
        for (int j = 0; j < 16; j++)
            blocks[16 + j] = (uint8_t)(s[j / 4] >> (8 * (j % 4)));
    }
}
