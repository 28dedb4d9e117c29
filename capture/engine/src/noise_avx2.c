/* The noise of noise_portable.c, for AVX2. */
#include "noise_common.h"

#if HAVE_X86_PATHS
#include <immintrin.h>

#define HELPER TARGET_AVX2 ALWAYS_INLINE __m256i
#define WORDS(value) _mm256_set1_epi32((int)(value))
#define TIMES _mm256_mulhrs_epi16

HELPER load(const void *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

HELPER hash_of(const uint32_t *first_keys, const uint32_t *second_keys, __m256i index)
{
    __m256i x = _mm256_mullo_epi32(_mm256_add_epi32(load(first_keys), index), WORDS(MULTIPLIER_1));
    x = _mm256_xor_si256(_mm256_xor_si256(x, load(second_keys)), _mm256_srli_epi32(x, 16));
    x = _mm256_mullo_epi32(x, WORDS(MULTIPLIER_2));
    return _mm256_xor_si256(x, _mm256_srli_epi32(x, 16));
}

HELPER radius_of(__m256i hash)
{
    __m256i uniform = _mm256_or_si256(_mm256_srli_epi32(hash, 9), WORDS(1));
    __m256i bits = _mm256_castps_si256(_mm256_cvtepi32_ps(uniform));
    __m256 m = _mm256_cvtepi32_ps(_mm256_and_si256(bits, WORDS(MANTISSA)));
    __m256 cubic = _mm256_add_ps(_mm256_set1_ps(LOG_2), _mm256_mul_ps(m, _mm256_set1_ps(LOG_3)));
    cubic = _mm256_mul_ps(m, _mm256_add_ps(_mm256_set1_ps(LOG_1), _mm256_mul_ps(m, cubic)));
    __m256 square =
        _mm256_add_ps(_mm256_cvtepi32_ps(_mm256_sub_epi32(WORDS(BITS_OF_2_TO_23), bits)), cubic);
    return _mm256_cvttps_epi32(_mm256_sqrt_ps(_mm256_andnot_ps(_mm256_set1_ps(-0.0f), square)));
}

/* The low halves of eight even and eight odd lanes, in the lanes' order. */
HELPER interleave(__m256i even, __m256i odd)
{
    return _mm256_blend_epi16(even, _mm256_slli_epi32(odd, 16), 0xaa);
}

HELPER quadratic(__m256i zz, const int16_t c[3])
{
    __m256i inner = _mm256_add_epi16(_mm256_set1_epi16(c[1]), TIMES(zz, _mm256_set1_epi16(c[2])));
    return _mm256_add_epi16(_mm256_set1_epi16(c[0]), TIMES(zz, inner));
}

/* Each stage is a loop of its own, which keeps the chains of dependent instructions short. */
TARGET_AVX2 void add_noise_avx2(int16_t *samples, size_t count, const uint32_t *keys, float sigma,
                                int lanes)
{
    const Scaling s = scaling_for(sigma);
    const __m256i unit = _mm256_set1_epi16(s.unit);
    int16_t spare[MAX_LANES] = {0};
    uint32_t sorted[2][MAX_LANES]; /* in each sixteen, the even lanes and then the odd ones */
    __m256i hashes[MAX_LANES / 8], radii[MAX_LANES / 8];

    for (int i = 0; i < lanes; i++)
        for (int half = 0; half < 2; half++)
            sorted[half][i / 16 * 16 + i % 2 * 8 + i % 16 / 2] = keys[half * lanes + i];
    for (size_t sample = 0; sample < count; sample += 2) {
        int16_t *even = samples + sample * (size_t)lanes,
                *odd = sample + 1 < count ? even + lanes : spare;
        __m256i index = WORDS(hash_of_index(sample));
        for (int v = 0; v < lanes / 8; v++)
            hashes[v] = hash_of(sorted[0] + 8 * v, sorted[1] + 8 * v, index);
        for (int v = 0; v < lanes / 8; v++)
            radii[v] = radius_of(hashes[v]);
        for (int v = 0; v < lanes / 8; v += 2, even += 16, odd += 16) {
            __m256i angle = _mm256_slli_epi16(interleave(hashes[v], hashes[v + 1]), 6);
            angle = _mm256_or_si256(angle, _mm256_set1_epi16(32));
            __m256i radius = interleave(radii[v], radii[v + 1]);
            radius = _mm256_or_si256(_mm256_add_epi16(radius, radius), _mm256_set1_epi16(1));
            radius = _mm256_sign_epi16(radius, angle);
            __m256i z = _mm256_add_epi16(angle, angle), zz = TIMES(z, z);
            __m256i sine = TIMES(TIMES(radius, TIMES(z, quadratic(zz, s.sine))), unit);
            __m256i cosine = TIMES(TIMES(radius, quadratic(zz, s.cosine)), unit);
            _mm256_storeu_si256((__m256i *)even, _mm256_add_epi16(load(even), sine));
            _mm256_storeu_si256((__m256i *)odd, _mm256_add_epi16(load(odd), cosine));
        }
    }
}
#endif
