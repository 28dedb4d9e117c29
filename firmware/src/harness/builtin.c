/* A built-in block cipher or AEAD as the routines that the harness measures. */
#include "../ciphers/block.h"
#include "harness.h"

void masklab_key_schedule(uint8_t *output, const uint8_t *input, const uint8_t *key,
                          const uint8_t *random)
{
    (void)output, (void)input, (void)key, (void)random;
#if HAS_KEY_SCHEDULE
    block_set_key(key, (const uint32_t *)random);
#endif
}

#if TAG_BYTES == 0

void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key,
                    const uint8_t *random)
{
    (void)key;
    block_encrypt(output, input, (const uint32_t *)random + KEY_RANDOM_WORDS);
}

void masklab_inverse(uint8_t *output, const uint8_t *input, const uint8_t *key,
                     const uint8_t *random)
{
    (void)key;
    block_decrypt(output, input, (const uint32_t *)random + KEY_RANDOM_WORDS);
}

#else

#include "../ciphers/aead.h"

static inline aead_call describe_call(const uint8_t *random)
{
    return (aead_call){
        .output = {masklab_output, OUTPUT_BYTES},
        .input = {masklab_input, INPUT_BYTES},
        .nonce = {masklab_nonce, NONCE_BYTES},
        .ad = {masklab_ad, AD_BYTES},
        .ad_bytes = masklab_request.ad_bytes,
        .message_bytes = masklab_request.message_bytes,
        .random = (const uint32_t *)random + KEY_RANDOM_WORDS,
        .key = masklab_key,
    };
}

void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key,
                    const uint8_t *random)
{
    aead_call call = describe_call(random);
    (void)output, (void)input, (void)key;
    aead_encrypt(&call);
}

void masklab_inverse(uint8_t *output, const uint8_t *input, const uint8_t *key,
                     const uint8_t *random)
{
    aead_call call = describe_call(random);
    (void)output, (void)input, (void)key;
    masklab_rejected = aead_decrypt(&call) ^ 1; /* which returns 1 for a right tag */
}

#endif
