/*
 * Box-Muller on a 32-bit hash, which gives a pair of samples. 22 bits make the radius, which
 * reaches 5.6 deviations, and 10 bits the angle. Logarithm, sine and cosine are minimax polynomials
 * good to 0.001. Only integer and correctly rounded operations occur, so all paths agree
 * exactly.
 */
#ifndef NOISE_COMMON_H
#define NOISE_COMMON_H

#include <math.h>
#include <string.h>

#include "kernels.h"
#include "noise.h"

/* The odd multipliers of the hash, which alternates them with shifts and XORs. */
#define MULTIPLIER_1 0x7feb352du
#define MULTIPLIER_2 0x846ca68bu

/* A float's bits are its logarithm, in units of 2^-23, but for this cubic in its mantissa. */
#define BITS_OF_2_TO_23 0x4b000000
#define MANTISSA 0x7fffff
#define LOG_1 -0.42286454f
#define LOG_2 (0.58208347f / 0x1p23f)
#define LOG_3 (-0.15921893f / 0x1p46f)

/* The angle covers half a circle, and this bit of the hash chooses the half. */
#define SIGN_OF_RADIUS 512

/* Sine and cosine of z pi / 2 for z in (-1, 1), and a last factor. Together they scale to sigma. */
typedef struct {
    int16_t sine[3], cosine[3], unit;
} Scaling;

static inline Scaling scaling_for(float sigma)
{
    static const double sine[3] = {1.57031978, -0.64211183, 0.07185946};
    static const double cosine[3] = {0.99940294, -1.22279291, 0.22398485};
    double factor = sigma * 32768.0 / 2459.9; /* one deviation is sqrt(2^23 / (2 ln 2)) */
    Scaling s = {.unit = (int16_t)ceil(factor)};
    for (int i = 0; i < 3; i++) {
        s.sine[i] = (int16_t)floor(16384 * sine[i] * factor / s.unit + 0.5);
        s.cosine[i] = (int16_t)floor(16384 * cosine[i] * factor / s.unit + 0.5);
    }
    return s;
}

/* Two samples in a row have one hash: one takes its sine, and the other its cosine. */
static inline uint32_t hash_of_index(size_t sample)
{
    uint32_t x = (uint32_t)(sample / 2) * 0x9e3779b9u;
    x = (x ^ (x >> 16)) * 0x21f0aaadu;
    return x ^ (x >> 15);
}

#endif
