/*
 * GIFT with a cell in each byte lane of NEON registers: what `vperm` and `neon` share.
 *
 * The lanes hold the low nibbles of the block's bytes in order, and then the high nibbles. GIFT-64
 * fills one register, and GIFT-128 two. Any movement of cells is then a TBL with a constant index.
 */
#ifndef GIFT_LANES_H
#define GIFT_LANES_H

#include <arm_neon.h>

#include "block.h"
#include "gift_tables.h"

typedef uint8x16_t lanes;

#define REGISTERS (CELLS / 16)
#define CELL_IN(lane) (CELLS - 2 - (lane) % BLOCK_BYTES * 2 + (lane) / BLOCK_BYTES)
#define LANE_OF(j) ((CELLS - 1 - (j)) / 2 + (j) % 2 * BLOCK_BYTES)

/* The initialiser of a lanes[REGISTERS] that has f(a, lane) in each lane. */
/* clang-format off */
#if REGISTERS == 1
#define BY_LANE(f, a) {SIXTEEN(f, a, 0)}
#else
#define BY_LANE(f, a) {SIXTEEN(f, a, 0), SIXTEEN(f, a, 16)}
#endif
#define BY_SLICE(f) {BY_LANE(f, 0), BY_LANE(f, 1), BY_LANE(f, 2), BY_LANE(f, 3)}
/* clang-format on */

/* For each slice, the lane that each lane takes its bit from. */
typedef const lanes permutation[4][REGISTERS];
#define SOURCE(i, lane) LANE_OF(CELL_BEFORE(i, CELL_IN(lane)))
#define INVERSE_SOURCE(i, lane) LANE_OF(CELL_AFTER(i, CELL_IN(lane)))
static permutation forwards = BY_SLICE(SOURCE), backwards = BY_SLICE(INVERSE_SOURCE);

/* Each round's constant, with a bit as a lane of zeros or of ones. */
#define BIT_AS_LANE(c, lane) (c >> CELL_IN(lane) & 1 ? 0xff : 0)
#define BITS_AS_LANES(c) BY_LANE(BIT_AS_LANE, c)
static const lanes constants[ROUNDS][REGISTERS] = {EACH_CONSTANT(BITS_AS_LANES)};

/*
 * Two key words, W(2n) and W(2n + 1), with their bits as lanes. For GIFT-64 the parts are V and U.
 * For GIFT-128 they are the even and the odd cells of one of those.
 */
typedef struct {
    lanes part[2];
} key_pair;

/* Which of the pair's 32 bits a lane holds, where the key has it, and where it is before an update.
 */
#define PAIR_BIT(lane) ((lane) / CELLS * 16 + CELL_IN((lane) % CELLS))
#define PAIR_BYTE(unused, lane) (3 - PAIR_BIT(lane) / 8)
#define PAIR_MASK(unused, lane) (1 << PAIR_BIT(lane) % 8)
#define ROTATED(bit) ((bit) / 16 * 16 + ((bit) + ((bit) < 16 ? 12 : 2)) % 16)
#define PAIR_SOURCE(unused, lane) (LANE_OF(ROTATED(PAIR_BIT(lane)) % CELLS) % 16)

/* The pair that round n takes V from, for n from 0 to 3. Round n + 4 takes its update. */
INLINE key_pair first_pair(const uint8_t *key, unsigned n)
{
    static const lanes bytes[2] = {SIXTEEN(PAIR_BYTE, 0, 0), SIXTEEN(PAIR_BYTE, 0, 16)};
    static const lanes masks[2] = {SIXTEEN(PAIR_MASK, 0, 0), SIXTEEN(PAIR_MASK, 0, 16)};
    uint32_t both;
    __builtin_memcpy(&both, key + 12 - 4 * n, sizeof both);
    lanes words = vreinterpretq_u8_u32(vdupq_n_u32(both));
    return (key_pair){{vtstq_u8(vqtbl1q_u8(words, bytes[0]), masks[0]),
                       vtstq_u8(vqtbl1q_u8(words, bytes[1]), masks[1])}};
}

/* Both words rotate by an even count, so no bit leaves its part. */
INLINE key_pair updated_pair(key_pair pair)
{
    static const lanes from[2] = {SIXTEEN(PAIR_SOURCE, 0, 0), SIXTEEN(PAIR_SOURCE, 0, 16)};
    return (key_pair){{vqtbl1q_u8(pair.part[0], from[0]), vqtbl1q_u8(pair.part[1], from[1])}};
}

#endif
