/*
 * The firmware's serial code on the host, for AddressSanitizer. Each buffer is an array of its own,
 * of exactly its size. The line is standard input and output, where FE FF stands for a silence.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hal/hal.h"
#include "harness/harness.h"
#include "harness/simpleserial.h"

uint8_t masklab_key[SHARES * KEY_BYTES], masklab_input[SHARES * INPUT_BYTES];
uint8_t masklab_output[SHARES * OUTPUT_BYTES], masklab_nonce[SHARES * NONCE_BYTES];
uint8_t masklab_ad[SHARES * AD_BYTES], masklab_random_bytes[RANDOM_BYTES];
uint8_t masklab_frame[FRAME_BYTES];
const uint8_t masklab_identity[56] = "0123456789abcdeffuzz";

/* Touches all that the request says is there. */
void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key,
                    const uint8_t *random)
{
    for (size_t s = 0; s < SHARES; s++) {
        uint8_t *share = output + s * OUTPUT_BYTES;
        memcpy(share, input + s * INPUT_BYTES, masklab_request.message_bytes + TAG_BYTES);
        for (size_t i = 0; i < masklab_request.ad_bytes; i++)
            share[0] ^= masklab_ad[s * AD_BYTES + i] ^ key[0] ^ random[RANDOM_BYTES - 1];
    }
}

void masklab_call(routine *measured)
{
    measured(masklab_output, masklab_input, masklab_key, masklab_random_bytes);
}

int hal_read(void)
{
    static int silences;
    if (silences)
        return silences--, -1;
    int byte = getchar();
    if (byte == EOF)
        exit(0);
    if (byte == 0xfe) {
        int next = getchar();
        if (next == 0xff)
            return silences = 99, -1;
        ungetc(next, stdin);
    }
    return byte;
}

void hal_write(uint8_t byte)
{
    putchar(byte);
}

unsigned hal_init(void)
{
    return HAL_SCOPE_CLOCK;
}

void hal_trigger_high(void) {}

void hal_trigger_low(void) {}

uint32_t hal_take_trigger_cycles(void)
{
    return 0;
}

int hal_random(uint32_t *words, size_t count)
{
    (void)words, (void)count;
    return 0;
}

int main(void)
{
    masklab_main();
}
