/*
 * The COFB mode of GIFT-COFB, over any implementation of GIFTb-128. Blocks are four big-endian
 * words. Y is the cipher's latest output, and L a 64-bit offset that depends on the key.
 *
 * The mode is linear, so Y and L stay in shares from the nonce to the tag. Only the comparison of
 * tags needs AND gates, and only its verdict is unmasked. Lengths are public.
 */
#include "aead.h"
#include "bits.h"
#include "block.h"

#define OFFSET_RANDOM_WORDS (2 * (SHARES - 1))
_Static_assert(MODE_RANDOM_WORDS == OFFSET_RANDOM_WORDS + 13 * (SHARES - 1), "see same_block()");
_Static_assert(BLOCK_RANDOM_WORDS == 0, "the cipher is called without randomness");

typedef struct {
    word y[4], offset[2];
} chain;

typedef struct {
    _Alignas(4) uint8_t bytes[SHARES * 16];
} block_buffer;

/* Reads `count` bytes, up to 16, and fills the block with zeros. */
static void load_block(word block[4], shared_buffer from, size_t at, size_t count)
{
    block_buffer copy;
    if (count < 16 || (uintptr_t)(from.bytes + at) % 4) {
        EACH_SHARE (s)
            for (size_t i = 0; i < 16; i++)
                copy.bytes[16 * s + i] = i < count ? from.bytes[from.stride * s + at + i] : 0;
        from = (shared_buffer){copy.bytes, 16}, at = 0;
    }
    for (size_t i = 0; i < 4; i++)
        block[i] = load_be(from.bytes + at, from.stride, i);
}

static void store_block(shared_buffer to, size_t at, size_t count, const word block[4])
{
    block_buffer copy;
    int direct = count == 16 && (uintptr_t)(to.bytes + at) % 4 == 0;
    for (size_t i = 0; i < 4; i++)
        store_be(direct ? to.bytes + at : copy.bytes, direct ? to.stride : 16, i, block[i]);
    EACH_SHARE (s)
        for (size_t i = 0; i < count && !direct; i++)
            to.bytes[to.stride * s + at + i] = copy.bytes[16 * s + i];
}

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

/* All ones if the blocks are equal, else zero. Takes 3 + 5 * 2 random words. */
static uint32_t same_block(const word a[4], const word b[4], const uint32_t *random)
{
    word same = xnor2(a[0], b[0]);
    for (unsigned i = 1; i < 4; i++)
        same = and_fresh(same, xnor2(a[i], b[i]), &random);
    /* Five folds put the AND of all 32 bits in every bit, so the word tells nothing else. */
    for (unsigned turn = 16; turn; turn /= 2) {
        word turned = refresh(ror(same, turn), &random);
        same = and_fresh(same, turned, &random);
    }
    return unmask(same); /* the verdict is public */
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
    word tag[4];
    run(&c, call, 1);
    load_block(tag, call->input, call->message_bytes, 16);
    uint32_t keep = same_block(c.y, tag, call->random + OFFSET_RANDOM_WORDS);
    MASKLAB_KEEP(keep); /* or the compiler might branch on it */
    EACH_SHARE (s)
        for (size_t i = 0; i < call->message_bytes; i++)
            call->output.bytes[call->output.stride * s + i] &= (uint8_t)keep;
    return keep & 1;
}
