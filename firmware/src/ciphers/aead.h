/*
 * What every authenticated mode provides. If the build defines HAS_KEY_SCHEDULE as 1, the key is
 * the one given to block_set_key(). The caller sees to it that no length is past the mode's limit.
 */
#ifndef AEAD_H
#define AEAD_H

#include <stddef.h>
#include <stdint.h>

/* Data in SHARES shares, each `stride` bytes after the last. Masked data are word-aligned. */
typedef struct {
    uint8_t *bytes;
    size_t stride;
} shared_buffer;

typedef struct {
    shared_buffer output, input, nonce, ad;
    size_t ad_bytes, message_bytes; /* the tag is not counted */
    const uint32_t *random;         /* MODE_RANDOM_WORDS of them */
    const uint8_t *key;             /* for a mode that has no key schedule */
} aead_call;

/* Writes the ciphertext, then the tag. */
void aead_encrypt(const aead_call *call);

/*
 * Reads the ciphertext, then the tag, and returns 1 if the tag is right. Otherwise it returns 0 and
 * leaves zeros in the output. Both cases run the same instructions.
 */
uint32_t aead_decrypt(const aead_call *call);

#endif
