/*
 * Box-Muller on a 32-bit hash, which gives a pair of samples. 22 bits make the radius, which
 * reaches 5.6 deviations, and 10 bits the angle. Logarithm, sine and cosine are minimax polynomials
 * good to 0.001. Only integer and correctly rounded operations occur, so both versions agree
 * exactly.
 */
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

static Scaling scaling_for(float sigma)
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
static uint32_t hash_of_index(size_t sample)
{
    uint32_t x = (uint32_t)(sample / 2) * 0x9e3779b9u;
    x = (x ^ (x >> 16)) * 0x21f0aaadu;
    return x ^ (x >> 15);
}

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
