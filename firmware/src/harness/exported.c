/* Exported code as the routines that the harness measures. What is tested is what users get. */
#include "CIPHER_FILE.h"
#include "harness/harness.h"

static cipher_key schedule;

#if SHARES == 2
#define RANDOM(first_word) , (const uint32_t *)random + (first_word)
#else
#define RANDOM(first_word)
#endif

void masklab_key_schedule(uint8_t *output, const uint8_t *input, const uint8_t *key,
                          const uint8_t *random)
{
    (void)output, (void)input, (void)key, (void)random;
#if HAS_KEY_SCHEDULE
    cipher_set_key(&schedule, key RANDOM(0));
#endif
}

#if TAG_BYTES == 0

void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key,
                    const uint8_t *random)
{
    (void)key, (void)random;
    cipher_encrypt(output, input, &schedule RANDOM(CIPHER_KEY_RANDOM_WORDS));
}

void masklab_inverse(uint8_t *output, const uint8_t *input, const uint8_t *key,
                     const uint8_t *random)
{
    (void)key, (void)random;
    cipher_decrypt(output, input, &schedule RANDOM(CIPHER_KEY_RANDOM_WORDS));
}

#else

/* A mode that has no key schedule to speak of gets its key anew with each message. */
static void describe(cipher_call *call, const uint8_t *random)
{
#if !HAS_KEY_SCHEDULE
    cipher_set_key(&schedule, masklab_key RANDOM(0));
#endif
    for (size_t s = 0; s < SHARES; s++) {
        call->output[s] = masklab_output + s * OUTPUT_BYTES;
        call->input[s] = masklab_input + s * INPUT_BYTES;
        call->ad[s] = masklab_ad + s * AD_BYTES;
    }
    call->nonce = masklab_nonce;
    call->message_bytes = masklab_request.message_bytes;
    call->ad_bytes = masklab_request.ad_bytes;
    call->random = (const uint32_t *)random + CIPHER_KEY_RANDOM_WORDS;
}

void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key,
                    const uint8_t *random)
{
    cipher_call call;
    (void)output, (void)input, (void)key;
    describe(&call, random);
    cipher_seal(&schedule, &call);
}

void masklab_inverse(uint8_t *output, const uint8_t *input, const uint8_t *key,
                     const uint8_t *random)
{
    cipher_call call;
    (void)output, (void)input, (void)key;
    describe(&call, random);
    masklab_rejected = (uint32_t)cipher_open(&schedule, &call);
}

#endif
