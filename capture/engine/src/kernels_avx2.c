/* The kernels for AVX2, which has no population count: a byte shuffle looks up each nibble's. */
#include "kernels.h"
#include "noise.h"

#if HAVE_X86_PATHS
#include <immintrin.h>

#define TARGET TARGET_AVX2
/* A vector holds 8 lanes. */
#define VECTORS (LANE_STEP / 8)

TARGET ALWAYS_INLINE __m256i load(const void *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

/* Each 16-bit half's population count, times the weight in every byte of `weight`. */
TARGET ALWAYS_INLINE __m256i weighted_halves(__m256i x, __m256i weight)
{
    const __m256i nibble = _mm256_set1_epi8(15);
    const __m256i counts =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m256i low = _mm256_shuffle_epi8(counts, _mm256_and_si256(x, nibble));
    __m256i high = _mm256_shuffle_epi8(counts, _mm256_and_si256(_mm256_srli_epi16(x, 4), nibble));
    return _mm256_maddubs_epi16(_mm256_add_epi8(low, high), weight);
}

/* One term, with a constant spread over LANE_STEP lanes so that the loop below needs no branch. */
typedef struct {
    __m256i spread[VECTORS], weight;
    const uint32_t *a, *b;
    int moves; /* all ones if b advances with the lanes */
} Prepared;

TARGET ALWAYS_INLINE void prepare(Prepared *p, const Distance *term, int weight)
{
    p->weight = _mm256_set1_epi8((char)weight);
    p->a = term->a, p->b = term->b, p->moves = -1;
    if (!term->b) {
        for (int v = 0; v < VECTORS; v++)
            p->spread[v] = _mm256_set1_epi32((int)term->constant);
        p->b = (const uint32_t *)p->spread, p->moves = 0;
    }
}

/* Adds a term for LANE_STEP lanes from `at`. Each lane's sum is kept in two 16-bit halves. */
TARGET ALWAYS_INLINE void add_term(__m256i sums[VECTORS], const Prepared *p, int at)
{
    const uint32_t *a = p->a + at, *b = p->b + (at & p->moves);
    for (int v = 0; v < VECTORS; v++) {
        __m256i x = _mm256_xor_si256(load(a + 8 * v), load(b + 8 * v));
        sums[v] = _mm256_add_epi16(sums[v], weighted_halves(x, p->weight));
    }
}

/* Adds each lane's two halves, and packs sixteen lanes in the order 0-3, 8-11, 4-7, 12-15. */
TARGET ALWAYS_INLINE __m256i fold(__m256i first, __m256i second)
{
    const __m256i ones = _mm256_set1_epi16(1);
    return _mm256_packs_epi32(_mm256_madd_epi16(first, ones), _mm256_madd_epi16(second, ones));
}

TARGET static void weigh(int16_t *out, const Distance *terms, int count, int base, int lanes)
{
    Prepared prepared[MAX_TERMS];
    for (int i = 0; i < count; i++)
        prepare(&prepared[i], &terms[i], terms[i].weight);
    for (int at = 0; at < lanes; at += LANE_STEP) {
        __m256i sums[VECTORS];
        for (int v = 0; v < VECTORS; v++)
            sums[v] = _mm256_set1_epi32(base);
        for (int i = 0; i < count; i++)
            add_term(sums, &prepared[i], at);
        /* 0xd8 exchanges the two middle quarters, which undoes the order of fold(). */
        for (int v = 0; v < VECTORS; v += 2)
            _mm256_storeu_si256((__m256i *)(out + at + 8 * v),
                                _mm256_permute4x64_epi64(fold(sums[v], sums[v + 1]), 0xd8));
    }
}

TARGET static void count(uint8_t *out, const Distance *term, int lanes)
{
    /* Packing shuffles the lanes in groups of four. This puts the groups back in order. */
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    Prepared prepared;
    prepare(&prepared, term, 1);
    for (int at = 0; at < lanes; at += LANE_STEP) {
        __m256i sums[VECTORS];
        for (int v = 0; v < VECTORS; v++)
            sums[v] = _mm256_setzero_si256();
        add_term(sums, &prepared, at);
        for (int v = 0; v < VECTORS; v += 4) {
            __m256i bytes =
                _mm256_packus_epi16(fold(sums[v], sums[v + 1]), fold(sums[v + 2], sums[v + 3]));
            bytes = _mm256_permutevar8x32_epi32(bytes, order);
            uint8_t *to = out + at + 8 * v;
            _mm256_storeu_si256((__m256i *)to, _mm256_add_epi8(load(to), bytes));
        }
    }
}

#define ADD_NOISE add_noise_avx2
#define KERNELS avx2_kernels
#include "kernels_common.h"
#endif
