/*
 * The harness is the firmware around the measured code. main.c takes commands from the host,
 * execute.c raises the trigger and makes the calls, and buffers.S holds their arguments. This is
 * what those parts share.
 *
 * The build defines:
 *
 *     SHARES                    1, or up to 8 for masked code
 *     KEY_BYTES, INPUT_BYTES,   the size of one share of each buffer
 *     OUTPUT_BYTES,
 *     NONCE_BYTES, AD_BYTES
 *     RANDOM_BYTES              the fresh randomness of one request
 *     TAG_BYTES                 0 unless the target is an AEAD
 *     BLOCKS                    the blocks in input and output, all but the first of them spare
 *     DEFAULT_SPAN              the span of NewAE's plaintext command
 *     ONE_STACK                 true on a chip too small for two stacks
 *
 * For a user's code it also defines USERS_CODE and, where they apply:
 *
 *     DESCRIBED                 masklab_described() calls a function with its own arguments
 *     POOL_BYTES                a board's room for the words of named generators
 *     HAS_FPU                   the chip has the FPU's registers
 */
#ifndef HARNESS_H
#define HARNESS_H

#include <masklab.h>

/* In buffers.S. Each holds its shares back to back. */
extern uint8_t masklab_key[], masklab_input[], masklab_output[], masklab_nonce[], masklab_ad[];
extern uint8_t masklab_random_bytes[], masklab_buffers_start[], masklab_buffers_end[];

/* A span names the calls during which the trigger is high. */
enum { SPAN_CIPHER, SPAN_KEY_SCHEDULE, SPAN_ALL };

/* What masklab_execute() is to do. The two lengths are for an AEAD. */
typedef struct {
    uint32_t decrypt, span, ad_bytes, message_bytes;
} request;

extern request masklab_request;
extern uint32_t masklab_rejected; /* set by an AEAD that refused a tag */

/* A built-in cipher adds these to masklab_target(). A user's code leaves them undefined. */
typedef void routine(uint8_t *output, const uint8_t *input, const uint8_t *key,
                     const uint8_t *random);
__attribute__((weak)) routine masklab_key_schedule, masklab_inverse;

#ifdef DESCRIBED
routine masklab_described;
__attribute__((weak)) routine masklab_described_setup;
#define MEASURED masklab_described
#else
#define MEASURED masklab_target
#endif

/* In stream.c: fills the pool for one call, and tells whether that call needed more. */
void stream_prepare(int masks_off);
int stream_ran_out(void);

/* Serves masklab_request from the buffers. The lock-step engine starts here. */
void masklab_execute(void);

/*
 * Runs a routine on the buffers, with cleared registers and on a clean stack. It is in call_thumb.S
 * or call_rv32.S.
 */
void masklab_call(routine *measured);

#endif
