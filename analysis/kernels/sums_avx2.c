/* The kernels for AVX2: the loops of sums_common.h on vectors of 256 bits. */
#include "sums.h"

#if HAVE_X86_PATHS
#include <immintrin.h>

#define TARGET TARGET_AVX2
#define KERNELS avx2_sums

typedef __m256i Words;
#define words_zero _mm256_setzero_si256
#define words_load(from) _mm256_loadu_si256((const Words *)(from))
#define words_store(to, x) _mm256_storeu_si256((Words *)(to), x)
#define words_add _mm256_add_epi16
#define words_min _mm256_min_epu16
#define words_max _mm256_max_epu16
/* For products.h. A pair is two int16 in 32 bits, and two pairs multiply as a dot product. */
#define pairs_repeat _mm256_set1_epi32
#define pairs_multiply_add(sum, a, b) _mm256_add_epi32(sum, _mm256_madd_epi16(a, b))
#define doubles_convert_sums(from) _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)(from)))

typedef __m256d Doubles;
#define doubles_load _mm256_loadu_pd
#define doubles_store _mm256_storeu_pd
#define doubles_add _mm256_add_pd
#define doubles_subtract _mm256_sub_pd
#define doubles_multiply _mm256_mul_pd
#define doubles_multiply_add(sum, a, b) _mm256_fmadd_pd(a, b, sum)
#define doubles_convert(from)                                                                      \
    _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(_mm_loadl_epi64((const __m128i *)(from))))

#include "sums_common.h"
#endif
