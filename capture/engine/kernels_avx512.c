/* The kernels for AVX-512 with its population count. */
#include "kernels.h"
#include "noise.h"

#if HAVE_X86_PATHS
#include <immintrin.h>

#define TARGET TARGET_AVX512
#define VECTORS (LANE_STEP / 16)

TARGET ALWAYS_INLINE __m512i distance(const Distance *term, int at)
{
    __m512i b = term->b ? _mm512_loadu_si512(term->b + at) : _mm512_set1_epi32((int)term->constant);
    return _mm512_popcnt_epi32(_mm512_xor_si512(_mm512_loadu_si512(term->a + at), b));
}

TARGET static void weigh(int16_t *out, const Distance *terms, int count, int base, int lanes)
{
    for (int at = 0; at < lanes; at += LANE_STEP) {
        __m512i sums[VECTORS];
        for (int v = 0; v < VECTORS; v++)
            sums[v] = _mm512_set1_epi32(base);
        for (const Distance *term = terms; term < terms + count; term++) {
            __m512i weight = _mm512_set1_epi32(term->weight);
            for (int v = 0; v < VECTORS; v++)
                sums[v] = _mm512_add_epi32(sums[v],
                                           _mm512_mullo_epi16(distance(term, at + 16 * v), weight));
        }
        for (int v = 0; v < VECTORS; v++)
            _mm256_storeu_si256((__m256i *)(out + at + 16 * v), _mm512_cvtepi32_epi16(sums[v]));
    }
}

TARGET static void count(uint8_t *out, const Distance *term, int lanes)
{
    const Distance local = *term; /* which the stores below cannot alias */
    for (int at = 0; at < lanes; at += 16) {
        __m128i *to = (__m128i *)(out + at), bytes = _mm512_cvtepi32_epi8(distance(&local, at));
        _mm_storeu_si128(to, _mm_add_epi8(_mm_loadu_si128(to), bytes));
    }
}

#define ADD_NOISE add_noise_avx2
#define KERNELS avx512_kernels
#include "kernels_common.h"
#endif
