/* The noise of noise_portable.c, for NEON. */
#include "noise_common.h"

#if HAVE_NEON_PATH
#include <arm_neon.h>

/* It would saturate only at -32768 times -32768, and no factor is that. */
#define TIMES vqrdmulhq_s16

ALWAYS_INLINE uint32x4_t hash_of(const uint32_t *keys, int lanes, uint32x4_t index)
{
    uint32x4_t x = vmulq_n_u32(vaddq_u32(vld1q_u32(keys), index), MULTIPLIER_1);
    x = veorq_u32(veorq_u32(x, vld1q_u32(keys + lanes)), vshrq_n_u32(x, 16));
    x = vmulq_n_u32(x, MULTIPLIER_2);
    return veorq_u32(x, vshrq_n_u32(x, 16));
}

ALWAYS_INLINE uint32x4_t radius_of(uint32x4_t hash)
{
    uint32x4_t uniform = vorrq_u32(vshrq_n_u32(hash, 9), vdupq_n_u32(1));
    int32x4_t bits = vreinterpretq_s32_f32(vcvtq_f32_u32(uniform));
    float32x4_t m = vcvtq_f32_s32(vandq_s32(bits, vdupq_n_s32(MANTISSA)));
    float32x4_t cubic = vaddq_f32(vdupq_n_f32(LOG_2), vmulq_n_f32(m, LOG_3));
    cubic = vmulq_f32(m, vaddq_f32(vdupq_n_f32(LOG_1), vmulq_f32(m, cubic)));
    float32x4_t square =
        vaddq_f32(vcvtq_f32_s32(vsubq_s32(vdupq_n_s32(BITS_OF_2_TO_23), bits)), cubic);
    return vcvtq_u32_f32(vsqrtq_f32(vabsq_f32(square)));
}

/* The low halves of the words of two vectors, in order. */
ALWAYS_INLINE int16x8_t low_halves(uint32x4_t first, uint32x4_t second)
{
    return vuzp1q_s16(vreinterpretq_s16_u32(first), vreinterpretq_s16_u32(second));
}

ALWAYS_INLINE int16x8_t quadratic(int16x8_t zz, const int16_t c[3])
{
    int16x8_t inner = vaddq_s16(vdupq_n_s16(c[1]), TIMES(zz, vdupq_n_s16(c[2])));
    return vaddq_s16(vdupq_n_s16(c[0]), TIMES(zz, inner));
}

void add_noise_neon(int16_t *samples, size_t count, const uint32_t *keys, float sigma, int lanes)
{
    const Scaling s = scaling_for(sigma);
    const int16x8_t unit = vdupq_n_s16(s.unit);
    int16_t spare[MAX_LANES] = {0};

    for (size_t sample = 0; sample < count; sample += 2) {
        int16_t *even = samples + sample * (size_t)lanes,
                *odd = sample + 1 < count ? even + lanes : spare;
        uint32x4_t index = vdupq_n_u32(hash_of_index(sample));
        for (int at = 0; at < lanes; at += 8) {
            uint32x4_t first = hash_of(keys + at, lanes, index);
            uint32x4_t second = hash_of(keys + at + 4, lanes, index);
            int16x8_t hash = low_halves(first, second);
            int16x8_t radius = low_halves(radius_of(first), radius_of(second));
            radius = vorrq_s16(vaddq_s16(radius, radius), vdupq_n_s16(1));
            radius =
                vbslq_s16(vtstq_s16(hash, vdupq_n_s16(SIGN_OF_RADIUS)), vnegq_s16(radius), radius);
            int16x8_t z = vorrq_s16(vshlq_n_s16(hash, 7), vdupq_n_s16(64)), zz = TIMES(z, z);
            int16x8_t sine = TIMES(TIMES(radius, TIMES(z, quadratic(zz, s.sine))), unit);
            int16x8_t cosine = TIMES(TIMES(radius, quadratic(zz, s.cosine)), unit);
            vst1q_s16(even + at, vaddq_s16(vld1q_s16(even + at), sine));
            vst1q_s16(odd + at, vaddq_s16(vld1q_s16(odd + at), cosine));
        }
    }
}
#endif
