/*
 * One block of GIFT-64 in one NEON register, a cell to each lane as gift_lanes.h lays them out. The
 * S-box is a table in a register too, so one TBL looks up all sixteen cells and no address depends
 * on a secret.
 */
#include "gift_lanes.h"

static const lanes sbox = SIXTEEN(IMAGE, SBOX, 0), inverse_sbox = SIXTEEN(IMAGE, INVERSE_SBOX, 0);

static lanes round_keys[ROUNDS];

/* In each lane, a's bits under the mask and b's elsewhere. clang splits this if it knows the mask.
 */
INLINE lanes merge(uint8_t mask, lanes a, lanes b)
{
    lanes masks = vdupq_n_u8(mask);
    __asm__("" : "+w"(masks));
    return vbslq_u8(masks, a, b);
}

void block_set_key(const uint8_t *key, const uint32_t *random)
{
    (void)random;
    for (unsigned first = 0; first < 4; first++) {
        key_pair pair = first_pair(key, first);
        UNROLL
        for (unsigned round = 0; round < ROUNDS; round += 4, pair = updated_pair(pair)) {
            lanes constant = constants[first + round][0] & 8;
            round_keys[first + round] = merge(3, merge(1, pair.part[0], pair.part[1]), constant);
        }
    }
}

INLINE lanes load(const uint8_t *block)
{
    uint8x8_t bytes = vld1_u8(block);
    return vcombine_u8(bytes & 15, bytes >> 4);
}

INLINE void store(uint8_t *block, lanes cells)
{
    vst1_u8(block, vsli_n_u8(vget_low_u8(cells), vget_high_u8(cells), 4));
}

/* Moves whole cells the way of each slice, and keeps only that slice's bit of the result. */
INLINE lanes perm_bits(lanes cells, permutation from)
{
    lanes low = merge(1, vqtbl1q_u8(cells, from[0][0]), vqtbl1q_u8(cells, from[1][0]));
    lanes high = merge(4, vqtbl1q_u8(cells, from[2][0]), vqtbl1q_u8(cells, from[3][0]));
    return merge(3, low, high);
}

void block_encrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    lanes cells = load(input);
    (void)random;
    EACH_ROUND(round)
    {
        MARK_ROUND("+w"(cells));
        cells = perm_bits(vqtbl1q_u8(sbox, cells), forwards) ^ round_keys[round];
    }
    MARK_ROUND("+w"(cells));
    store(output, cells);
}

void block_decrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    lanes cells = load(input);
    (void)random;
    EACH_ROUND(done)
    {
        MARK_ROUND("+w"(cells));
        cells =
            vqtbl1q_u8(inverse_sbox, perm_bits(cells ^ round_keys[ROUNDS - 1 - done], backwards));
    }
    MARK_ROUND("+w"(cells));
    store(output, cells);
}
