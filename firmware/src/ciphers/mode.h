/*
 * What the modes that are written in gates share. A block is four words, which are big-endian if
 * the including file defines BIG_ENDIAN_WORDS.
 */
#ifndef MODE_H
#define MODE_H

#include <masklab.h>

#include "aead.h"
#include "bits.h"

#ifdef BIG_ENDIAN_WORDS
#define load_word load_be
#define store_word store_be
#else
#define load_word load_le
#define store_word store_le
#endif

/* Three ANDs, and then five refreshes and five ANDs. */
#define TAG_RANDOM_WORDS (13 * (SHARES - 1))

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
        block[i] = load_word(from.bytes + at, from.stride, i);
}

static void store_block(shared_buffer to, size_t at, size_t count, const word block[4])
{
    block_buffer copy;
    int direct = count == 16 && (uintptr_t)(to.bytes + at) % 4 == 0;
    for (size_t i = 0; i < 4; i++)
        store_word(direct ? to.bytes + at : copy.bytes, direct ? to.stride : 16, i, block[i]);
    EACH_SHARE (s)
        for (size_t i = 0; i < count && !direct; i++)
            to.bytes[to.stride * s + at + i] = copy.bytes[16 * s + i];
}

/* All ones if the blocks are equal, else zero. */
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
    uint32_t verdict = unmask(same);
#if SHARES == 2
    MASKLAB_PUBLIC(verdict);
#endif
    return verdict;
}

/* Returns 1 if the given tag is the right one. Otherwise it returns 0 and wipes the message. */
__attribute__((noinline)) static uint32_t check_tag(const aead_call *call, const word right[4],
                                                    const uint32_t *random)
{
    word tag[4];
    load_block(tag, call->input, call->message_bytes, 16);
    uint32_t keep = same_block(right, tag, random);
    MASKLAB_KEEP(keep); /* or the compiler might branch on it */
    EACH_SHARE (s)
        for (size_t i = 0; i < call->message_bytes; i++)
            call->output.bytes[call->output.stride * s + i] &= (uint8_t)keep;
    return keep & 1;
}

#endif
