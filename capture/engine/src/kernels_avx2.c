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

/* The population count of each byte. */
TARGET ALWAYS_INLINE __m256i byte_counts(__m256i x)
{
    const __m256i nibble = _mm256_set1_epi8(15);
    const __m256i counts =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m256i low = _mm256_shuffle_epi8(counts, _mm256_and_si256(x, nibble));
    __m256i high = _mm256_shuffle_epi8(counts, _mm256_and_si256(_mm256_srli_epi16(x, 4), nibble));
    return _mm256_add_epi8(low, high);
}

/* One term, with a constant spread over LANE_STEP lanes so that the loop below needs no branch. */
typedef struct {
    __m256i spread[VECTORS], weight;
    const uint32_t *a, *b;
    int moves; /* all ones if b advances with the lanes */
} Prepared;

TARGET ALWAYS_INLINE void prepare(Prepared *p, const Distance *term)
{
    p->weight = _mm256_set1_epi8((char)term->weight);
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
        sums[v] = _mm256_add_epi16(sums[v], _mm256_maddubs_epi16(byte_counts(x), p->weight));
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
        prepare(&prepared[i], &terms[i]);
    for (int at = 0; at < lanes; at += LANE_STEP) {
        __m256i sums[VECTORS];
        for (int v = 0; v < VECTORS; v++)
            sums[v] = _mm256_set1_epi32(base);
        for (int i = 0; i < count; i++)
            add_term(sums, &prepared[i], at);
        /* 0xd8 exchanges the two middle quarters, which undoes the order of fold(). */
        for (int v = 0; v < VECTORS; v += 2) {
            int16_t *to = out + at + 8 * v;
            __m256i added = _mm256_permute4x64_epi64(fold(sums[v], sums[v + 1]), 0xd8);
            _mm256_storeu_si256((__m256i *)to, _mm256_add_epi16(load(to), added));
        }
    }
}

/* Adds neighbouring bytes, and packs the sums from two vectors into one. */
TARGET ALWAYS_INLINE __m256i add_pairs(__m256i first, __m256i second)
{
    const __m256i ones = _mm256_set1_epi8(1);
    return _mm256_packus_epi16(_mm256_maddubs_epi16(first, ones),
                               _mm256_maddubs_epi16(second, ones));
}

TARGET ALWAYS_INLINE void count_with(uint8_t *out, const uint32_t *a, const uint32_t *b,
                                     uint32_t constant, int lanes)
{
    /* Packing shuffles the lanes in groups of four. This puts the groups back in order. */
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    for (int at = 0; at < lanes; at += 32) {
        __m256i bytes[4];
        for (int v = 0; v < 4; v++) {
            __m256i other = b ? load(b + at + 8 * v) : _mm256_set1_epi32((int)constant);
            bytes[v] = byte_counts(_mm256_xor_si256(load(a + at + 8 * v), other));
        }
        __m256i bits = add_pairs(add_pairs(bytes[0], bytes[1]), add_pairs(bytes[2], bytes[3]));
        bits = _mm256_permutevar8x32_epi32(bits, order);
        _mm256_storeu_si256((__m256i *)(out + at), _mm256_add_epi8(load(out + at), bits));
    }
}

/* Each of the two calls becomes a loop with no branch in it. */
TARGET static void count(uint8_t *out, const Distance *term, int lanes)
{
    if (term->b)
        count_with(out, term->a, term->b, 0, lanes);
    else
        count_with(out, term->a, NULL, term->constant, lanes);
}

/* Four parts of one cell's tally. The squares come in halves of words, which do not overflow. */
TARGET ALWAYS_INLINE __m256i as_tallies(__m256i sums, __m256i squares)
{
    squares = _mm256_add_epi32(_mm256_srli_epi32(squares, 16),
                               _mm256_and_si256(squares, _mm256_set1_epi32(0xffff)));
    squares = _mm256_add_epi32(squares, _mm256_slli_epi64(squares, 32));
    return _mm256_blend_epi32(sums, squares, 0xaa);
}

TARGET static void tally(Tally *out, const uint8_t *bits, const Cells *cells, int lanes)
{
    const __m256i zero = _mm256_setzero_si256();
    __m256i sums[CELLS] = {zero, zero, zero, zero}, squares[CELLS] = {zero, zero, zero, zero};
    for (int at = 0; at < lanes; at += 64) {
        __m256i x = load(bits + at), y = load(bits + at + 32);
        for (int cell = 0; cell < CELLS; cell++) {
            const uint8_t *mask = cells->masks[cell] + at;
            __m256i a = _mm256_and_si256(x, load(mask));
            __m256i b = _mm256_and_si256(y, load(mask + 32));
            __m256i both = _mm256_add_epi16(_mm256_maddubs_epi16(a, a), _mm256_maddubs_epi16(b, b));
            sums[cell] = _mm256_add_epi64(sums[cell], _mm256_sad_epu8(_mm256_add_epi8(a, b), zero));
            squares[cell] = _mm256_add_epi16(squares[cell], both);
        }
    }
    __m256i t[CELLS];
    for (int cell = 0; cell < CELLS; cell++)
        t[cell] = as_tallies(sums[cell], squares[cell]);
    __m256i low =
        _mm256_add_epi32(_mm256_unpacklo_epi64(t[0], t[1]), _mm256_unpackhi_epi64(t[0], t[1]));
    __m256i high =
        _mm256_add_epi32(_mm256_unpacklo_epi64(t[2], t[3]), _mm256_unpackhi_epi64(t[2], t[3]));
    __m256i total = _mm256_add_epi32(_mm256_permute2x128_si256(low, high, 0x20),
                                     _mm256_permute2x128_si256(low, high, 0x31));
    _mm256_storeu_si256((__m256i *)out, _mm256_add_epi32(load(out), total));
}

#define ADD_NOISE add_noise_avx2
#define KERNELS avx2_kernels
#include "kernels_common.h"
#endif
