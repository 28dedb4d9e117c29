/*
 * What the harness's parts share. The build defines SHARES, and the size of one share of each
 * buffer: KEY_BYTES, INPUT_BYTES, OUTPUT_BYTES, NONCE_BYTES and AD_BYTES. It also defines
 * RANDOM_BYTES, TAG_BYTES (0 unless the target is an AEAD) and DEFAULT_SPAN, and ONE_STACK on
 * a chip too small for two. Input and output hold
 * BLOCKS blocks, of which all but the first are spare.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include <masklab.h>

/* In buffers.S. Each holds its shares back to back. */
extern uint8_t masklab_key[], masklab_input[], masklab_output[], masklab_nonce[], masklab_ad[];
extern uint8_t masklab_random_bytes[];

/* The calls during which the trigger is high. */
enum { SPAN_CIPHER, SPAN_KEY_SCHEDULE, SPAN_ALL };

typedef struct {
    uint32_t decrypt, span, ad_bytes, message_bytes;
} request;

extern request masklab_request;
extern uint32_t masklab_rejected; /* set by an AEAD that refused a tag */

/* A built-in cipher adds these to masklab_target(). A user's code leaves them undefined. */
typedef void routine(uint8_t *output, const uint8_t *input, const uint8_t *key,
                     const uint8_t *random);
__attribute__((weak)) routine masklab_key_schedule, masklab_inverse;

/* Serves masklab_request from the buffers. The lock-step engine starts here. */
void masklab_execute(void);

/* In call_thumb.S or call_rv32.S. Runs a routine on the buffers, with cleared registers and on a
 * clean stack. */
void masklab_call(routine *measured);

#endif
