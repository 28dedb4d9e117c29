/*
 * What every block cipher implementation provides. The build defines SHARES, BLOCK_BYTES and
 * KEY_BYTES, and how many random words a call takes: KEY_RANDOM_WORDS and BLOCK_RANDOM_WORDS.
 *
 * Buffers are word-aligned and hold SHARES shares back to back. Input and output may be the same.
 */
#ifndef BLOCK_H
#define BLOCK_H

#include <masklab.h>

/* Expands the key, in shares, for the calls below. */
void block_set_key(const uint8_t *key, const uint32_t *random);
void block_encrypt(uint8_t *output, const uint8_t *input, const uint32_t *random);
void block_decrypt(uint8_t *output, const uint8_t *input, const uint32_t *random);

/*
 * Marks the start of each round and the end of the last, for --window rounds:A-B. The arguments are
 * asm operands that name the state, so that no work on it moves across the mark. Rounds are
 * counted, so the mark gets a nop of its own: the compiler might jump to the instruction after it.
 */
#define MARK_ROUND(...)                                                                            \
    __asm__ volatile(MASKLAB_MARK_TEXT(MASKLAB_MARK_ROUND) "\nnop" : __VA_ARGS__)

#endif
