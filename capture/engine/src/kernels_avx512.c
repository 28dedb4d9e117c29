/* The kernels for AVX-512 with its population count. */
#include "kernels.h"
#include "noise.h"

#if HAVE_X86_PATHS
#include <immintrin.h>

#define TARGET TARGET_AVX512
/* A vector holds 16 lanes. */
#define VECTORS (LANE_STEP / 16)

/* One term's Hamming distance in the 16 lanes from `at`. */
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
        for (int v = 0; v < VECTORS; v++) {
            __m256i *to = (__m256i *)(out + at + 16 * v);
            _mm256_storeu_si256(
                to, _mm256_add_epi16(_mm256_loadu_si256(to), _mm512_cvtepi32_epi16(sums[v])));
        }
    }
}

TARGET static void count(uint8_t *out, const Distance *term, int lanes)
{
    const Distance local = *term; /* which the stores below cannot alias */
    /* Packing shuffles the lanes in groups of four. This puts the groups back in order. */
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    for (int at = 0; at < lanes; at += 64) {
        __m512i low = _mm512_packus_epi32(distance(&local, at), distance(&local, at + 16));
        __m512i high = _mm512_packus_epi32(distance(&local, at + 32), distance(&local, at + 48));
        __m512i bytes = _mm512_permutexvar_epi32(order, _mm512_packus_epi16(low, high));
        _mm512_storeu_si512(out + at, _mm512_add_epi8(_mm512_loadu_si512(out + at), bytes));
    }
}

/* A half of a word holds the squares of 16 lanes at most, and so does not overflow. */
TARGET static void tally(Tally *out, const uint8_t *bits, const Cells *cells, int lanes)
{
    const __m512i zero = _mm512_setzero_si512();
    for (int cell = 0; cell < CELLS; cell++) {
        __m512i sums = zero, squares = zero;
        for (int at = 0; at < lanes; at += 64) {
            __m512i x = _mm512_and_si512(_mm512_loadu_si512(bits + at),
                                         _mm512_loadu_si512(cells->masks[cell] + at));
            sums = _mm512_add_epi64(sums, _mm512_sad_epu8(x, zero));
            squares = _mm512_add_epi16(squares, _mm512_maddubs_epi16(x, x));
        }
        /* The squares go to the upper word of each sum, so one reduction does for both. */
        squares = _mm512_madd_epi16(squares, _mm512_set1_epi16(1));
        squares = _mm512_add_epi32(squares, _mm512_slli_epi64(squares, 32));
        uint64_t both =
            (uint64_t)_mm512_reduce_add_epi64(_mm512_mask_mov_epi32(sums, 0xaaaa, squares));
        out[cell].sum += (uint32_t)both, out[cell].squares += (uint32_t)(both >> 32);
    }
}

#define ADD_NOISE add_noise_avx512
#define KERNELS avx512_kernels
#include "kernels_common.h"
#endif
