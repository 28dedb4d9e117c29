/* The kernels for any processor, in plain C. kernels.h says what each computes. */
#include "kernels.h"
#include "noise.h"

/* One term's Hamming distance in each lane. */
static void distances(uint32_t *restrict out, const Distance *term, int lanes)
{
    const uint32_t *restrict a = term->a, *restrict b = term->b, constant = term->constant;
    if (b)
        for (int i = 0; i < lanes; i++)
            out[i] = count_bits(a[i] ^ b[i]);
    else
        for (int i = 0; i < lanes; i++)
            out[i] = count_bits(a[i] ^ constant);
}

static void weigh(int16_t *restrict out, const Distance *terms, int count, int base, int lanes)
{
    uint32_t bits[MAX_LANES];
    for (int i = 0; i < lanes; i++)
        out[i] = (int16_t)(out[i] + base);
    for (const Distance *term = terms; term < terms + count; term++) {
        int16_t weight = (int16_t)term->weight;
        distances(bits, term, lanes);
        for (int i = 0; i < lanes; i++)
            out[i] = (int16_t)(out[i] + weight * (int16_t)bits[i]);
    }
}

static void count(uint8_t *restrict out, const Distance *term, int lanes)
{
    uint32_t bits[MAX_LANES];
    distances(bits, term, lanes);
    for (int i = 0; i < lanes; i++)
        out[i] = (uint8_t)(out[i] + bits[i]);
}

static void tally(Tally *out, const uint8_t *bits, const Cells *cells, int lanes)
{
    for (int cell = 0; cell < CELLS; cell++) {
        uint32_t sum = 0, squares = 0;
        for (int i = 0; i < lanes; i++) {
            int16_t x = bits[i] & cells->masks[cell][i];
            sum += (uint32_t)x, squares += (uint32_t)(x * x);
        }
        out[cell].sum += sum, out[cell].squares += squares;
    }
}

#define TARGET
#define ADD_NOISE add_noise_portable
#define KERNELS portable_kernels
#include "kernels_common.h"
