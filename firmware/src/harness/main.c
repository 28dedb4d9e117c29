/*
 * The harness's command loop. docs/firmware.md specifies each command. Numbers are little-endian.
 *
 * "Stock" names the command of NewAE's simpleserial-aes, which takes a plain key and plaintext.
 * With masklab's own commands, the host writes and reads the shares themselves.
 */
#include <string.h>

#include "../hal/hal.h"
#include "generator.h"
#include "harness.h"
#include "simpleserial.h"

#ifndef USERS_CODE
#define USERS_CODE 0
#endif
#ifndef POOL_BYTES
#define POOL_BYTES 0
#endif

__attribute__((weak)) void masklab_setup(void);

/* The buffers that the host may write, as the sub-command of `W` numbers them. */
enum { BUFFER_KEY, BUFFER_INPUT, BUFFER_NONCE, BUFFER_AD, BUFFER_COUNT };

static const struct {
    uint8_t *bytes;
    size_t size; /* of one share */
} buffers[BUFFER_COUNT] = {
    {masklab_key, KEY_BYTES},
    {masklab_input, INPUT_BYTES},
    {masklab_nonce, NONCE_BYTES},
    {masklab_ad, AD_BYTES},
};

/* The stock plaintext command gives an AEAD its nonce, and gets the tag of an empty message. */
#define STOCK_BUFFER (TAG_BYTES ? BUFFER_NONCE : BUFFER_INPUT)
#define STOCK_REPLY_BYTES (TAG_BYTES ? TAG_BYTES : OUTPUT_BYTES)

/* In identity.S: the build's hash, then its cipher and variant as text. */
enum { IDENTITY_BYTES = 56 };
extern const uint8_t masklab_identity[IDENTITY_BYTES];

/* In the reply to `I`: the revision of its format, and a flag beside those of hal_init(). */
enum { INFO_REVISION = 1, IS_SEEDED = 4 };

/* share() draws a mask in pieces of this size. */
enum { MASK_PIECE_BYTES = 32 };

static uint32_t board_flags, trigger_cycles;

static size_t read16(const uint8_t *bytes)
{
    return bytes[0] | (size_t)bytes[1] << 8;
}

/* Without a seed from the host, a chip that has a random generator seeds itself. */
static int has_seed(void)
{
    return generator_is_seeded() || generator_seed_from(hal_random);
}

/* Draws fresh randomness, or zeros if the masks are off, and makes the measured calls. */
static status execute(const request *wanted, int masks_off)
{
    if (RANDOM_BYTES + POOL_BYTES > 0 && !masks_off && !has_seed())
        return STATUS_NO_SEED;
    memset(masklab_random_bytes, 0, RANDOM_BYTES);
    if (!masks_off)
        generator_xor(masklab_random_bytes, RANDOM_BYTES);
    if (POOL_BYTES)
        stream_prepare(masks_off);
    if (USERS_CODE)
        hal_start_random();
    masklab_request = *wanted;
    masklab_execute();
    trigger_cycles = hal_take_trigger_cycles();
    if (POOL_BYTES > 0 && stream_ran_out())
        return STATUS_POOL_EMPTY;
    return masklab_rejected ? STATUS_TAG_REJECTED : STATUS_OK;
}

/* Puts a buffer under a fresh mask, first loading it with `plain` if that is given. It is not
 * inlined, so that its mask is off the stack before the measured call. */
__attribute__((noinline)) static void share(unsigned buffer, const uint8_t *plain)
{
    uint8_t *bytes = buffers[buffer].bytes;
    size_t size = buffers[buffer].size;

    if (plain) {
        memset(bytes, 0, SHARES * size);
        memcpy(bytes, plain, size);
    }
    for (size_t other = 1; other != SHARES; other++)
        for (size_t at = 0; at < size; at += MASK_PIECE_BYTES) {
            uint8_t mask[MASK_PIECE_BYTES] = {0};
            generator_xor(mask, sizeof mask);
            for (size_t i = 0; i < sizeof mask && at + i < size; i++) {
                bytes[at + i] ^= mask[i];
                bytes[other * size + at + i] ^= mask[i];
            }
        }
}

static status seed(const uint8_t *bytes, size_t count)
{
    if (count < SEED_MIN_BYTES || count > SEED_MAX_BYTES)
        return STATUS_WRONG_LENGTH;
    generator_seed(bytes, count);
    return STATUS_OK;
}

/* Command 0x01 of NewAE's simpleserial-aes. Its mask, if one is sent, seeds the generator. */
static status stock_command(const frame *f)
{
    static const request stock_request = {.span = DEFAULT_SPAN};
    unsigned parts = f->subcommand;
    size_t mask_bytes = (parts & STOCK_MASK) && f->length ? 1u + f->payload[0] : 0;
    size_t key_bytes = parts & STOCK_KEY ? KEY_BYTES : 0;
    size_t text_bytes = parts & STOCK_PLAINTEXT ? buffers[STOCK_BUFFER].size : 0;

    if (!INPUT_BYTES) /* a described function has no key and no plaintext */
        return STATUS_UNKNOWN_COMMAND;
    if (parts > (STOCK_PLAINTEXT | STOCK_KEY | STOCK_MASK))
        return STATUS_BAD_ARGUMENT;
    if (f->length != mask_bytes + key_bytes + text_bytes)
        return STATUS_WRONG_LENGTH;
    if ((parts & STOCK_MASK) && (!mask_bytes || seed(f->payload + 1, mask_bytes - 1) != STATUS_OK))
        return STATUS_WRONG_LENGTH;
    if (SHARES > 1 && !has_seed())
        return STATUS_NO_SEED;
    share(BUFFER_KEY, key_bytes ? f->payload + mask_bytes : NULL);
    if (!text_bytes)
        return STATUS_OK;

    share(STOCK_BUFFER, f->payload + mask_bytes + key_bytes);
    status result = execute(&stock_request, 0);
    if (result != STATUS_OK)
        return result;
    /* The stock reply is the output itself, so its shares are joined here, after the trigger. */
    for (size_t at = 0; (int)at < STOCK_REPLY_BYTES; at += MAX_PAYLOAD) {
        uint8_t *reply = masklab_frame;
        size_t count = 0;
        for (; count < MAX_PAYLOAD && (int)(at + count) < STOCK_REPLY_BYTES; count++) {
            reply[count] = masklab_output[at + count];
            for (size_t other = 1; other != SHARES; other++)
                reply[count] ^= masklab_output[other * OUTPUT_BYTES + at + count];
        }
        serial_reply(reply, count);
    }
    return STATUS_OK;
}

/* The sub-command names a buffer. The payload is an offset, then the bytes. */
static status write_command(const frame *f)
{
    if (f->length < 2)
        return STATUS_WRONG_LENGTH;
    size_t offset = read16(f->payload), count = f->length - 2;
    if (f->subcommand >= BUFFER_COUNT || offset + count > SHARES * buffers[f->subcommand].size)
        return STATUS_BAD_ARGUMENT;
    memcpy(buffers[f->subcommand].bytes + offset, f->payload + 2, count);
    return STATUS_OK;
}

/* The payload is decrypt, span and masks-off, a byte each, then the two AEAD lengths. */
static status execute_command(const frame *f)
{
    if (f->length != 7)
        return STATUS_WRONG_LENGTH;
    const uint8_t *p = f->payload;
    request wanted = {p[0], p[1], read16(p + 3), read16(p + 5)};
    if (wanted.decrypt > (masklab_inverse != NULL) || wanted.span > SPAN_ALL || p[2] > 1 ||
        wanted.ad_bytes > AD_BYTES || wanted.message_bytes + TAG_BYTES > INPUT_BYTES)
        return STATUS_BAD_ARGUMENT;
    return execute(&wanted, p[2]);
}

/* The payload is an offset into the output, then a count of one byte. */
static status read_command(const frame *f)
{
    if (f->length != 3)
        return STATUS_WRONG_LENGTH;
    size_t offset = read16(f->payload), count = f->payload[2];
    if (count > MAX_PAYLOAD || offset + count > SHARES * OUTPUT_BYTES)
        return STATUS_BAD_ARGUMENT;
    serial_reply(masklab_output + offset, count);
    return STATUS_OK;
}

/*
 * Puts or gets bytes anywhere among the buffers. The payload is an offset of four bytes from the
 * first, and then the bytes to put, or a count of one byte.
 */
static status access_command(const frame *f, int puts)
{
    if (f->length < 4 || (!puts && f->length != 5))
        return STATUS_WRONG_LENGTH;
    size_t offset = read16(f->payload) | read16(f->payload + 2) << 16;
    size_t count = puts ? f->length - 4 : f->payload[4];
    size_t room = (uintptr_t)masklab_buffers_end - (uintptr_t)masklab_buffers_start;
    if (count > MAX_PAYLOAD || offset > room || count > room - offset)
        return STATUS_BAD_ARGUMENT;
    if (puts)
        memcpy(masklab_buffers_start + offset, f->payload + 4, count);
    else
        serial_reply(masklab_buffers_start + offset, count);
    return STATUS_OK;
}

/* The reply is the revision, the flags and the build's identity. */
static status info_command(void)
{
    uint8_t *reply = masklab_frame;
    reply[0] = INFO_REVISION;
    reply[1] = (uint8_t)(board_flags | (generator_is_seeded() ? IS_SEEDED : 0));
    memcpy(reply + 2, masklab_identity, IDENTITY_BYTES);
    serial_reply(reply, 2 + IDENTITY_BYTES);
    return STATUS_OK;
}

static status dispatch(const frame *f)
{
    if (USERS_CODE && (f->command == 'P' || f->command == 'G'))
        return access_command(f, f->command == 'P');
    switch (f->command) {
    case STOCK_COMMAND:
        return stock_command(f);
    case 'S':
        return seed(f->payload, f->length);
    case 'W':
        return write_command(f);
    case 'X':
        return execute_command(f);
    case 'R':
        return read_command(f);
    case 'I':
        return info_command();
    case 'Q':
        serial_reply(f->payload, f->length);
        return STATUS_OK;
    case 'T':
        serial_reply((const uint8_t *)&trigger_cycles, sizeof trigger_cycles);
        return STATUS_OK;
    default:
        return STATUS_UNKNOWN_COMMAND;
    }
}

void masklab_main(void)
{
    /* The key until the host sends one: the example of FIPS 197, as in NewAE's firmware. */
    static const uint8_t stock_key[16] = {0x2b, 0x7e, 0x15, 0x16, 0x28, 0xae, 0xd2, 0xa6,
                                          0xab, 0xf7, 0x15, 0x88, 0x09, 0xcf, 0x4f, 0x3c};
    for (int i = 0; i < KEY_BYTES; i++)
        masklab_key[i] = stock_key[i % 16];
    board_flags = hal_init();
#ifdef HAS_FPU
    *(volatile uint32_t *)0xE000ED88 |= 15u << 20; /* CPACR: the FPU may be used */
#endif
    if (masklab_setup)
        masklab_setup();
    for (;;) {
        frame received;
        status result =
            serial_receive(&received, (uint8_t)KEY_BYTES, (uint8_t)buffers[STOCK_BUFFER].size);
        serial_acknowledge(result == STATUS_OK ? dispatch(&received) : result);
    }
}
