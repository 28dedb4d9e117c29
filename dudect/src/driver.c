/*
 * The harness that times a masklab_target() on the host, through dudect.h.
 *
 * Standard input holds a `request` (see harness.h), and then describes the test's two classes of
 * input. For each class it has the bits that are set, and then the bits that are random. Each of
 * those covers the fields key, input, nonce and ad, in that order. The program measures until
 * masklab stops it.
 */
#define DUDECT_IMPLEMENTATION
#include "dudect.h"

#include "harness/harness.h"

enum { CACHE_LINE = 64 };
/* A batch has as many inputs as fill BATCH_BYTES, and a few more in case they are very large. */
enum { BATCH_BYTES = 256 << 10, EXTRA_MEASUREMENTS = 200 };

/* The buffers that buffers.S gives the firmware. The spare byte keeps an unused one legal C. */
#define BUFFER(name, bytes) _Alignas(CACHE_LINE) uint8_t masklab_##name[(bytes) + 1]
BUFFER(key, SHARES *KEY_BYTES);
BUFFER(input, BLOCKS *SHARES *INPUT_BYTES);
BUFFER(output, BLOCKS *SHARES *OUTPUT_BYTES);
BUFFER(nonce, SHARES *NONCE_BYTES);
BUFFER(ad, SHARES *AD_BYTES);
BUFFER(random_bytes, RANDOM_BYTES);
request masklab_request;
uint32_t masklab_rejected;

__attribute__((weak)) void masklab_setup(void) {}

/* The fields of an input, and the most bytes that one share of them all can take. */
enum {
    KEY,
    INPUT,
    NONCE,
    AD,
    FIELDS,
    MOST_BYTES = KEY_BYTES + INPUT_BYTES + NONCE_BYTES + AD_BYTES
};
static uint8_t *const buffers[FIELDS] = {masklab_key, masklab_input, masklab_nonce, masklab_ad};
static const size_t strides[FIELDS] = {KEY_BYTES, INPUT_BYTES, NONCE_BYTES, AD_BYTES};

/*
 * A chunk is the input of one measurement: each share of the fields, then the random bytes. `sizes`
 * are the bytes in use of each field, and `plain` is their sum, the size of one share.
 */
static size_t sizes[FIELDS], plain;
static uint8_t set_bits[2][MOST_BYTES], random_bits[2][MOST_BYTES];

/*
 * Turns a random chunk into one of the class. Every share but the first stays random, and masks
 * the first.
 */
static void shape(uint8_t *restrict chunk, uint8_t class)
{
    const uint8_t *set = set_bits[class], *random = random_bits[class];
    const size_t count = TAG_BYTES ? plain : MOST_BYTES;
    for (size_t i = 0; i < count; i++)
        chunk[i] = set[i] ^ (chunk[i] & random[i]);
    for (size_t share = 1; share != SHARES; share++)
        for (size_t i = 0; i < count; i++)
            chunk[i] ^= chunk[share * count + i];
}

void prepare_inputs(dudect_config_t *config, uint8_t *input_data, uint8_t *classes)
{
    const size_t count = config->number_measurements, size = config->chunk_size;
    randombytes(input_data, count * size);
    randombytes(classes, count);
    for (size_t i = 0; i < count; i++)
        shape(input_data + i * size, classes[i] &= 1);
}

static void call(routine *measured)
{
    measured(masklab_output, masklab_input, masklab_key, masklab_random_bytes);
}

/* Copies a chunk to the buffers and makes the call, after the key schedule if `schedules`. */
static void run(const uint8_t *chunk, int schedules)
{
    for (size_t share = 0; share < SHARES; share++)
#pragma GCC unroll 4
        for (size_t field = 0; field < FIELDS; chunk += sizes[field++])
            if (strides[field])
                memcpy(buffers[field] + share * strides[field], chunk,
                       TAG_BYTES ? sizes[field] : strides[field]);
#if BLOCKS > 1
    for (size_t block = 1; block < BLOCKS; block++)
        memcpy(masklab_input + block * SHARES * INPUT_BYTES, masklab_input, SHARES * INPUT_BYTES);
#endif
    memcpy(masklab_random_bytes, chunk, RANDOM_BYTES);
#if BUILT_IN
    if (schedules)
        call(masklab_key_schedule);
    call(masklab_request.decrypt ? masklab_inverse : masklab_target);
#else
    (void)schedules;
    call(masklab_target);
#endif
}

uint8_t do_one_computation(uint8_t *data)
{
    run(data, masklab_request.span != SPAN_CIPHER);
    return masklab_output[0];
}

/* Reads exactly `count` bytes from standard input. */
static void take(void *to, size_t count)
{
    if (fread(to, 1, count, stdin) != count)
        dudect_stop("the request is too short");
}

int main(void)
{
    static uint8_t first[SHARES * MOST_BYTES + RANDOM_BYTES];
    static dudect_ctx_t ctx;
    const request *r = &masklab_request;

    take(&masklab_request, sizeof masklab_request);
    sizes[KEY] = KEY_BYTES, sizes[NONCE] = NONCE_BYTES, sizes[AD] = r->ad_bytes;
    sizes[INPUT] = TAG_BYTES ? r->message_bytes + r->decrypt * TAG_BYTES : INPUT_BYTES;
    plain = sizes[KEY] + sizes[INPUT] + sizes[NONCE] + sizes[AD];
    for (int class = 0; class < 2; class ++)
        take(set_bits[class], plain), take(random_bits[class], plain);

    /* One call loads the key, and lets masklab check the output. */
    masklab_setup();
    randombytes(first, sizeof first);
    shape(first, 1);
    run(first, 1);
    dudect_report(DUDECT_OUTPUT, first, SHARES * plain);
    dudect_report(DUDECT_OUTPUT, masklab_output, SHARES * OUTPUT_BYTES);

    /* A batch stays in the second-level cache, and no input straddles more lines than another. */
    dudect_config_t config = {
        (SHARES * plain + RANDOM_BYTES + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE, 0};
    config.number_measurements = EXTRA_MEASUREMENTS + BATCH_BYTES / config.chunk_size;
    dudect_init(&ctx, &config);
    for (;;)
        dudect_main(&ctx);
}
