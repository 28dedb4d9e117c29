/* The kernels for arm64: the loops of sums_common.h on NEON's vectors of 128 bits. */
#include "sums.h"

#if HAVE_NEON_PATH
#include <arm_neon.h>

#define TARGET
#define KERNELS neon_sums

typedef uint16x8_t Words;
#define words_zero() vdupq_n_u16(0)
#define words_load(from) vld1q_u16((const uint16_t *)(from))
#define words_store(to, x) vst1q_u16((uint16_t *)(to), x)
#define words_add vaddq_u16
#define words_min vminq_u16
#define words_max vmaxq_u16

typedef float64x2_t Doubles;
#define doubles_load vld1q_f64
#define doubles_store vst1q_f64
#define doubles_add vaddq_f64
#define doubles_subtract vsubq_f64
#define doubles_multiply vmulq_f64
#define doubles_multiply_add vfmaq_f64

ALWAYS_INLINE Doubles doubles_convert(const int16_t *from)
{
    return vcvtq_f64_s64(vsetq_lane_s64(from[1], vdupq_n_s64(from[0]), 1));
}

#include "sums_common.h"
#endif
