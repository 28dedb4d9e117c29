/*
 * PAEF and, if the build defines SEQUENTIAL as 1, SAEF, over any implementation of ForkSkinny.
 *
 * Each block takes one call, whose tweakey is the key and then a tweak. A message block's C0 is its
 * ciphertext. The C1s go into D, which PAEF sums and SAEF chains. The last block's C1, cut to that
 * block's length, ends the output. With no message, the output is D.
 *
 * Lengths are public. Buffers may have any alignment, and the output may be the input.
 */
#include "aead.h"
#include "block.h"
#include "forkskinny.h"

typedef struct {
    fork_block d, block, c1;
    fork_tweakey tweakey;
} chain;

/* Byte by byte. The barrier keeps the compiler from calling a library for it. */
static void copy(uint8_t *to, const uint8_t *from, size_t count)
{
    while (count--) {
        MASKLAB_KEEP(count);
        to[count] = from[count];
    }
}

static void clear(uint8_t *bytes, size_t count)
{
    while (count--) {
        MASKLAB_KEEP(count);
        bytes[count] = 0;
    }
}

static void add(fork_block *to, const fork_block *from)
{
    for (unsigned i = 0; i < BLOCK_WORDS; i++)
        to->words[i] ^= from->words[i];
}

/* The size of the next block, when that many bytes are left. */
static size_t block_size(size_t left)
{
    return left < BLOCK_BYTES ? left : BLOCK_BYTES;
}

/* The block at `at`, filled with 80 00 ... 00 if it is short. */
static void load_padded(fork_block *block, const uint8_t *data, size_t at, size_t count)
{
    if (count < BLOCK_BYTES) {
        clear(block->bytes, BLOCK_BYTES);
        block->bytes[count] = 0x80;
    }
    if (count) /* empty data may be NULL */
        copy(block->bytes, data + at, count);
}

/* For the block at `at` in the associated data or in the message. */
static void set_tweak(chain *c, const aead_call *call, unsigned in_message, size_t at)
{
    uint8_t *ending = c->tweakey.bytes + KEY_BYTES + NONCE_BYTES;
    size_t left = (in_message ? call->message_bytes : call->ad_bytes) - at;
    unsigned is_last = left <= BLOCK_BYTES, is_short = left < BLOCK_BYTES;
#if SEQUENTIAL
    /* Only the first tweak holds the nonce. Each ends in a byte of flags. */
    unsigned opens = !at && !(in_message && call->ad_bytes);
    unsigned closes = in_message || !call->message_bytes;
    if (!opens)
        clear(c->tweakey.bytes + KEY_BYTES, NONCE_BYTES);
    *ending =
        (uint8_t)(opens << 3 | (is_last ? closes << 2 | !in_message << 1 | is_short : in_message));
#else
    /* Three flags follow the nonce, and then the block's number, from 1. */
    size_t number = at / BLOCK_BYTES + 1;
    for (unsigned i = TWEAKEY_BYTES - KEY_BYTES - NONCE_BYTES; i--; number >>= 8)
        ending[i] = (uint8_t)number;
    *ending |= (uint8_t)(in_message << 7 | is_short << 6 | is_last << 5);
#endif
}

/* SAEF masks each input of the cipher with D. */
static void mask_input(chain *c)
{
    if (SEQUENTIAL)
        add(&c->block, &c->d);
}

/* SAEF masks each C0 too, and PAEF only the last. */
static void mask_output(chain *c, size_t left)
{
    if (SEQUENTIAL || left <= BLOCK_BYTES)
        add(&c->block, &c->d);
}

static void absorb(chain *c)
{
    if (SEQUENTIAL)
        copy(c->d.bytes, c->c1.bytes, BLOCK_BYTES);
    else
        add(&c->d, &c->c1);
}

/* Takes the key, the nonce and the associated data. With no data at all, that is an empty block. */
static void begin(chain *c, const aead_call *call)
{
    clear(c->d.bytes, BLOCK_BYTES);
    clear(c->tweakey.bytes + TWEAKEY_BYTES, sizeof c->tweakey - TWEAKEY_BYTES);
    copy(c->tweakey.bytes, call->key, KEY_BYTES);
    copy(c->tweakey.bytes + KEY_BYTES, call->nonce.bytes, NONCE_BYTES);
    for (size_t at = 0; at < call->ad_bytes || !(at || call->message_bytes); at += BLOCK_BYTES) {
        set_tweak(c, call, 0, at);
        load_padded(&c->block, call->ad.bytes, at, block_size(call->ad_bytes - at));
        mask_input(c);
        forkskinny_encrypt(&c->block, &c->c1, &c->tweakey, 0);
        absorb(c);
    }
}

void aead_encrypt(const aead_call *call)
{
    size_t length = call->message_bytes, count = BLOCK_BYTES;
    chain c;

    begin(&c, call);
    for (size_t at = 0; at < length; at += BLOCK_BYTES) {
        count = block_size(length - at);
        set_tweak(&c, call, 1, at);
        load_padded(&c.block, call->input.bytes, at, count);
        mask_input(&c);
        forkskinny_encrypt(&c.block, &c.c1, &c.tweakey, 1);
        mask_output(&c, length - at);
        copy(call->output.bytes + at, c.block.bytes, BLOCK_BYTES);
        absorb(&c);
    }
    copy(call->output.bytes + length + BLOCK_BYTES - count, length ? c.c1.bytes : c.d.bytes, count);
}

uint32_t aead_decrypt(const aead_call *call)
{
    size_t length = call->message_bytes, count = BLOCK_BYTES;
    uint32_t difference = 0;
    chain c;

    begin(&c, call);
    for (size_t at = 0; at < length; at += BLOCK_BYTES) {
        count = block_size(length - at);
        set_tweak(&c, call, 1, at);
        copy(c.block.bytes, call->input.bytes + at, BLOCK_BYTES);
        mask_output(&c, length - at);
        forkskinny_invert(&c.block, &c.c1, &c.tweakey);
        mask_input(&c);
        copy(call->output.bytes + at, c.block.bytes, count);
        absorb(&c);
    }

    /* A short block's padding stands in for the part of C1 that was cut off, so both must hold. */
    const uint8_t *expected = length ? c.c1.bytes : c.d.bytes;
    const uint8_t *received = call->input.bytes + length + BLOCK_BYTES - count;
    for (size_t i = 0; i < BLOCK_BYTES; i++) {
        difference |= i < count ? expected[i] ^ received[i] : c.block.bytes[i] ^ (i == count) << 7;
        MASKLAB_KEEP(difference); /* or the compiler might stop early */
    }
    uint32_t keep = (difference - 1) >> 8;
    MASKLAB_KEEP(keep); /* or it might branch on the verdict */
    for (size_t i = 0; i < length; i++)
        call->output.bytes[i] &= (uint8_t)keep;
    return keep & 1;
}
