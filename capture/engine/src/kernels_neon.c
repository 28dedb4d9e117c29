/* The kernels for arm64, whose NEON counts the bits of each byte. */
#include "kernels.h"
#include "noise.h"

#if HAVE_NEON_PATH
#include <arm_neon.h>

/* The population count of each byte of one term, in the four lanes from `at`. */
ALWAYS_INLINE uint8x16_t byte_counts(const Distance *term, int at)
{
    uint32x4_t b = term->b ? vld1q_u32(term->b + at) : vdupq_n_u32(term->constant);
    return vcntq_u8(vreinterpretq_u8_u32(veorq_u32(vld1q_u32(term->a + at), b)));
}

/* One term's Hamming distance in the 16 lanes from `at`. Adding pairs twice keeps their order. */
ALWAYS_INLINE uint8x16_t distances(const Distance *term, int at)
{
    return vpaddq_u8(vpaddq_u8(byte_counts(term, at), byte_counts(term, at + 4)),
                     vpaddq_u8(byte_counts(term, at + 8), byte_counts(term, at + 12)));
}

static void weigh(int16_t *out, const Distance *terms, int count, int base, int lanes)
{
    uint16_t *sums = (uint16_t *)out;
    for (int at = 0; at < lanes; at += 16) {
        uint16x8_t low = vaddq_u16(vld1q_u16(sums + at), vdupq_n_u16((uint16_t)base));
        uint16x8_t high = vaddq_u16(vld1q_u16(sums + at + 8), vdupq_n_u16((uint16_t)base));
        for (const Distance *term = terms; term < terms + count; term++) {
            uint8x16_t bits = distances(term, at), weight = vdupq_n_u8((uint8_t)term->weight);
            low = vmlal_u8(low, vget_low_u8(bits), vget_low_u8(weight));
            high = vmlal_high_u8(high, bits, weight);
        }
        vst1q_u16(sums + at, low);
        vst1q_u16(sums + at + 8, high);
    }
}

static void count(uint8_t *out, const Distance *term, int lanes)
{
    const Distance local = *term; /* which the stores below cannot alias */
    for (int at = 0; at < lanes; at += 16)
        vst1q_u8(out + at, vaddq_u8(vld1q_u8(out + at), distances(&local, at)));
}

static void tally(Tally *out, const uint8_t *bits, const Cells *cells, int lanes)
{
    for (int cell = 0; cell < CELLS; cell++) {
        uint16x8_t sum = vdupq_n_u16(0);
        uint32x4_t squares = vdupq_n_u32(0);
        for (int at = 0; at < lanes; at += 16) {
            uint8x16_t x = vandq_u8(vld1q_u8(bits + at), vld1q_u8(cells->masks[cell] + at));
            sum = vpadalq_u8(sum, x);
            squares =
                vpadalq_u16(squares, vmlal_high_u8(vmull_u8(vget_low_u8(x), vget_low_u8(x)), x, x));
        }
        out[cell].sum += vaddlvq_u16(sum);
        out[cell].squares += vaddvq_u32(squares);
    }
}

#define TARGET
#define ADD_NOISE add_noise_neon
#define KERNELS neon_kernels
#include "kernels_common.h"
#endif
