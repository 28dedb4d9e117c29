/* The noise in plain C. noise_common.h says how it is made. */
#include "noise_common.h"

/* A product in units of 2^-15, rounded. */
static inline int16_t times(int a, int b)
{
    return (int16_t)(((int16_t)a * (int16_t)b + 0x4000) >> 15);
}

void add_noise_portable(int16_t *samples, size_t count, const uint32_t *keys, float sigma,
                        int lanes)
{
    const Scaling s = scaling_for(sigma);
    int16_t spare[MAX_LANES] = {0};

    for (size_t sample = 0; sample < count; sample += 2) {
        int16_t *restrict even = samples + sample * (size_t)lanes;
        int16_t *restrict odd = sample + 1 < count ? even + lanes : spare;
        uint32_t index = hash_of_index(sample);
        for (int i = 0; i < lanes; i++) {
            uint32_t hash = (keys[i] + index) * MULTIPLIER_1;
            hash = (hash ^ (hash >> 16) ^ keys[lanes + i]) * MULTIPLIER_2;
            hash ^= hash >> 16;

            float uniform = (float)(int32_t)((hash >> 9) | 1);
            int32_t bits;
            memcpy(&bits, &uniform, sizeof bits);
            float m = (float)(bits & MANTISSA);
            float square = (float)(BITS_OF_2_TO_23 - bits) + m * (LOG_1 + m * (LOG_2 + m * LOG_3));
            int32_t radius = (int32_t)sqrtf(fabsf(square)) * 2 + 1;
            radius = hash & SIGN_OF_RADIUS ? -radius : radius;

            int16_t z = (int16_t)((hash << 7) | 64), zz = times(z, z);
            int16_t sine = times(z, s.sine[0] + times(zz, s.sine[1] + times(zz, s.sine[2])));
            int cosine = s.cosine[0] + times(zz, s.cosine[1] + times(zz, s.cosine[2]));
            even[i] = (int16_t)(even[i] + times(times(radius, sine), s.unit));
            odd[i] = (int16_t)(odd[i] + times(times(radius, cosine), s.unit));
        }
    }
}
