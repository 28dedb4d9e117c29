/* The kernels for AVX-512: the loops of sums_common.h on vectors of 512 bits. */
#include "sums.h"

#if HAVE_X86_PATHS
#include <immintrin.h>

#define TARGET TARGET_AVX512
#define KERNELS avx512_sums

typedef __m512i Words;
#define words_zero _mm512_setzero_si512
#define words_load(from) _mm512_loadu_si512((const Words *)(from))
#define words_store(to, x) _mm512_storeu_si512((Words *)(to), x)
#define words_add _mm512_add_epi16
#define words_min _mm512_min_epu16
#define words_max _mm512_max_epu16
/* For products.h. A pair is two int16 in 32 bits, and two pairs multiply as a dot product. */
#define pairs_repeat _mm512_set1_epi32
#define pairs_multiply_add(sum, a, b) _mm512_add_epi32(sum, _mm512_madd_epi16(a, b))
#define doubles_convert_sums(from) _mm512_cvtepi32_pd(_mm256_loadu_si256((const __m256i *)(from)))

typedef __m512d Doubles;
#define doubles_load _mm512_loadu_pd
#define doubles_store _mm512_storeu_pd
#define doubles_add _mm512_add_pd
#define doubles_subtract _mm512_sub_pd
#define doubles_multiply _mm512_mul_pd
#define doubles_multiply_add(sum, a, b) _mm512_fmadd_pd(a, b, sum)
#define doubles_convert(from)                                                                      \
    _mm512_cvtepi32_pd(_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)(from))))

#include "sums_common.h"
#endif
