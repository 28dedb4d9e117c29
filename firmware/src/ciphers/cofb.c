/*
 * The COFB mode of GIFT-COFB, over any implementation of GIFTb-128. Blocks are four big-endian
 * words. Y is the cipher's latest output, and L a 64-bit offset that depends on the key.
 *
 * The mode is linear, so Y and L stay in shares from the nonce to the tag. Only the comparison of
 * tags needs AND gates, and only its verdict is unmasked. Lengths are public.
 */
#define BIG_ENDIAN_WORDS
#include "block.h"
#include "mode.h"

#define OFFSET_RANDOM_WORDS (2 * (SHARES - 1))
_Static_assert(MODE_RANDOM_WORDS == OFFSET_RANDOM_WORDS + TAG_RANDOM_WORDS, "see run()");
_Static_assert(BLOCK_RANDOM_WORDS == 0, "the cipher is called without randomness");

typedef struct {
    word y[4], offset[2];
} chain;

/* Keeps the first `count` bytes, and follows them with 80 00 ... 00 if they are fewer than 16. */
static void pad(word block[4], size_t count)
{
    for (size_t i = count / 4; i < 4; i++) {
        unsigned kept = i == count / 4 ? 8 * (count % 4) : 0;
        block[i] = and_public(block[i], ~(0xffffffff >> kept));
        if (i == count / 4)
            block[i] = xor_public(block[i], 0x80000000 >> kept);
    }
}

static void encipher(word y[4], const word x[4])
{
    block_buffer buffer;
    shared_buffer view = {buffer.bytes, 16};
    store_block(view, 0, 16, x);
    block_encrypt(buffer.bytes, buffer.bytes, NULL);
    load_block(y, view, 0, 16);
}

/* Multiplies by 2 modulo x^64 + x^4 + x^3 + x + 1, without a branch. */
INLINE void double_offset(word doubled[2], word high, word low)
{
    word carry = shr(high, 31);
    carry = xor2(carry, shl(carry, 1));
    doubled[0] = xor2(shl(high, 1), shr(low, 31));
    doubled[1] = xor2(shl(low, 1), xor2(carry, shl(carry, 3)));
}

/* Multiplies L by 3 that many times, or by 2 if that is none. Then Y = E(pad(block) + G(Y) + L). */
static void absorb(chain *c, word block[4], size_t count, unsigned triplings)
{
    word *y = c->y, *offset = c->offset;
    if (!triplings)
        double_offset(offset, offset[0], offset[1]);
    for (unsigned i = 0; i < triplings; i++) {
        word doubled[2];
        double_offset(doubled, offset[0], offset[1]);
        offset[0] = xor2(offset[0], doubled[0]);
        offset[1] = xor2(offset[1], doubled[1]);
    }
    pad(block, count);
    block[0] = xor2(block[0], xor2(y[2], offset[0]));
    block[1] = xor2(block[1], xor2(y[3], offset[1]));
    block[2] = xor2(block[2], xor2(shl(y[0], 1), shr(y[1], 31)));
    block[3] = xor2(block[3], xor2(shl(y[1], 1), shr(y[0], 31)));
    encipher(y, block);
}

/* None before the last block, one for a full last block and two for a short one. */
static unsigned triplings(size_t left)
{
    return left > 16 ? 0 : left == 16 ? 1 : 2;
}

/* Runs the mode and leaves the tag in Y. */
static void run(chain *c, const aead_call *call, int decrypting)
{
    const uint32_t *random = call->random;
    word block[4], other[4];
    size_t at = 0;

    load_block(block, call->nonce, 0, 16);
    encipher(c->y, block);
    /* With a mask of its own on L, each later cipher input has a uniform mask, as Y has. */
    c->offset[0] = refresh(c->y[0], &random);
    c->offset[1] = refresh(c->y[1], &random);

    do {
        size_t left = call->ad_bytes - at, count = left < 16 ? left : 16;
        load_block(block, call->ad, at, count);
        absorb(c, block, count, triplings(left) + (left <= 16 && !call->message_bytes ? 2 : 0));
        at += 16;
    } while (at < call->ad_bytes);

    for (at = 0; at < call->message_bytes; at += 16) {
        size_t left = call->message_bytes - at, count = left < 16 ? left : 16;
        load_block(block, call->input, at, count);
        for (unsigned i = 0; i < 4; i++)
            other[i] = xor2(block[i], c->y[i]);
        store_block(call->output, at, count, other);
        absorb(c, decrypting ? other : block, count, triplings(left));
    }
}

void aead_encrypt(const aead_call *call)
{
    chain c;
    run(&c, call, 0);
    store_block(call->output, call->message_bytes, 16, c.y);
}

uint32_t aead_decrypt(const aead_call *call)
{
    chain c;
    run(&c, call, 1);
    return check_tag(call, c.y, call->random + OFFSET_RANDOM_WORDS);
}
