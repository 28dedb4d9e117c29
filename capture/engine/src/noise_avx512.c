/* The noise of noise_portable.c, for AVX-512. */
#include "noise_common.h"

#if HAVE_X86_PATHS
#include <immintrin.h>

#define WORDS(value) _mm512_set1_epi32((int)(value))
#define TIMES _mm512_mulhrs_epi16
/* The truth table of a ^ b ^ c. */
#define XOR_OF_THREE 0x96

TARGET_AVX512 ALWAYS_INLINE __m512i hash_of(const uint32_t *keys, int lanes, __m512i index)
{
    __m512i x = _mm512_add_epi32(_mm512_loadu_si512(keys), index);
    x = _mm512_mullo_epi32(x, WORDS(MULTIPLIER_1));
    x = _mm512_ternarylogic_epi32(x, _mm512_loadu_si512(keys + lanes), _mm512_srli_epi32(x, 16),
                                  XOR_OF_THREE);
    x = _mm512_mullo_epi32(x, WORDS(MULTIPLIER_2));
    return _mm512_xor_si512(x, _mm512_srli_epi32(x, 16));
}

TARGET_AVX512 ALWAYS_INLINE __m512i radius_of(__m512i hash)
{
    __m512i uniform = _mm512_or_si512(_mm512_srli_epi32(hash, 9), WORDS(1));
    __m512i bits = _mm512_castps_si512(_mm512_cvtepi32_ps(uniform));
    __m512 m = _mm512_cvtepi32_ps(_mm512_and_si512(bits, WORDS(MANTISSA)));
    __m512 cubic = _mm512_add_ps(_mm512_set1_ps(LOG_2), _mm512_mul_ps(m, _mm512_set1_ps(LOG_3)));
    cubic = _mm512_mul_ps(m, _mm512_add_ps(_mm512_set1_ps(LOG_1), _mm512_mul_ps(m, cubic)));
    __m512 square =
        _mm512_add_ps(_mm512_cvtepi32_ps(_mm512_sub_epi32(WORDS(BITS_OF_2_TO_23), bits)), cubic);
    return _mm512_cvttps_epi32(_mm512_sqrt_ps(_mm512_abs_ps(square)));
}

/* The low halves of the words of two vectors, in order. */
TARGET_AVX512 ALWAYS_INLINE __m512i low_halves(__m512i first, __m512i second)
{
    static const uint16_t even[32] = {0,  2,  4,  6,  8,  10, 12, 14, 16, 18, 20,
                                      22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42,
                                      44, 46, 48, 50, 52, 54, 56, 58, 60, 62};
    return _mm512_permutex2var_epi16(first, _mm512_loadu_si512(even), second);
}

TARGET_AVX512 ALWAYS_INLINE __m512i quadratic(__m512i zz, const int16_t c[3])
{
    __m512i inner = _mm512_add_epi16(_mm512_set1_epi16(c[1]), TIMES(zz, _mm512_set1_epi16(c[2])));
    return _mm512_add_epi16(_mm512_set1_epi16(c[0]), TIMES(zz, inner));
}

TARGET_AVX512 void add_noise_avx512(int16_t *samples, size_t count, const uint32_t *keys,
                                    float sigma, int lanes)
{
    const Scaling s = scaling_for(sigma);
    const __m512i unit = _mm512_set1_epi16(s.unit);
    int16_t spare[MAX_LANES] = {0};
    __m512i hashes[MAX_LANES / 16], radii[MAX_LANES / 16];

    for (size_t sample = 0; sample < count; sample += 2) {
        int16_t *even = samples + sample * (size_t)lanes,
                *odd = sample + 1 < count ? even + lanes : spare;
        for (int v = 0; v < lanes / 16; v++)
            hashes[v] = hash_of(keys + 16 * v, lanes, WORDS(hash_of_index(sample)));
        for (int v = 0; v < lanes / 16; v++)
            radii[v] = radius_of(hashes[v]);
        for (int v = 0; v < lanes / 16; v += 2, even += 32, odd += 32) {
            __m512i hash = low_halves(hashes[v], hashes[v + 1]);
            __m512i radius = low_halves(radii[v], radii[v + 1]);
            radius = _mm512_or_si512(_mm512_add_epi16(radius, radius), _mm512_set1_epi16(1));
            __mmask32 is_negative = _mm512_test_epi16_mask(hash, _mm512_set1_epi16(SIGN_OF_RADIUS));
            radius = _mm512_mask_sub_epi16(radius, is_negative, _mm512_setzero_si512(), radius);
            __m512i z = _mm512_or_si512(_mm512_slli_epi16(hash, 7), _mm512_set1_epi16(64));
            __m512i zz = TIMES(z, z);
            __m512i sine = TIMES(TIMES(radius, TIMES(z, quadratic(zz, s.sine))), unit);
            __m512i cosine = TIMES(TIMES(radius, quadratic(zz, s.cosine)), unit);
            _mm512_storeu_si512(even, _mm512_add_epi16(_mm512_loadu_si512(even), sine));
            _mm512_storeu_si512(odd, _mm512_add_epi16(_mm512_loadu_si512(odd), cosine));
        }
    }
}
#endif
