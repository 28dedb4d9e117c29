/*
 * SimpleSerial 1.1: a command letter, its payload in hex, and the end of the line. No command is a
 * hex digit, so a letter that names one always starts afresh, and a lost byte costs one request.
 */
#include "../hal/hal.h"
#include "simpleserial.h"

static const char names[] = "vywkpmSWXRIQT";
#define COMMANDS (sizeof names - 1)

static int is_command(int letter)
{
    for (size_t i = 0; i < COMMANDS; i++)
        if (names[i] == letter)
            return 1;
    return 0;
}

/* The value of a hex digit, or -1. */
static int digit_value(int letter)
{
    if (letter >= '0' && letter <= '9')
        return letter - '0';
    letter |= 0x20; /* to lower case */
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

/*
 * Reads one request into masklab_frame. A character that is neither a digit nor a command, such as
 * the x that NewAE's class sends to resynchronise, drops the request so far.
 */
static status collect(frame *received)
{
    size_t digits = 0;
    for (int command = 0;;) {
        int letter = hal_read(), value = digit_value(letter);
        if (letter < 0)
            continue;
        if (value >= 0 && digits < 2 * FRAME_BYTES) {
            uint8_t *byte = &masklab_frame[digits / 2];
            *byte = (uint8_t)(digits++ % 2 ? *byte << 4 | value : value);
        } else if (command && (letter == '\n' || letter == '\r')) {
            *received = (frame){(uint8_t)command, 0, digits / 2, masklab_frame};
            return digits % 2 || digits > 2 * MAX_PAYLOAD ? STATUS_WRONG_LENGTH : STATUS_OK;
        } else if (value < 0) {
            command = is_command(letter) ? letter : 0, digits = 0;
        }
    }
}

/* Three bytes for each command: its letter, its longest payload, and 1 if a length comes first. */
static void list_commands(uint8_t key_bytes, uint8_t text_bytes)
{
    /* In the order of `names`. Those of k and p depend on the build. */
    static const uint8_t longest[COMMANDS] = {0, 0, 0, 0, 0, 32, 32, 249, 7, 3, 0, 249, 0};
    for (size_t i = 0; i < COMMANDS; i++) {
        uint8_t *entry = masklab_frame + 3 * i, name = (uint8_t)names[i];
        entry[0] = name;
        entry[1] = name == 'k' ? key_bytes : name == 'p' ? text_bytes : longest[i];
        entry[2] = name == 'm';
    }
    serial_reply(masklab_frame, 3 * COMMANDS);
}

/* Gives a request the command and sub-command that it has in 2.1. */
static status translate(frame *f)
{
    uint8_t letter = f->command;
    if (letter == 'k' || letter == 'p' || letter == 'm') {
        f->command = STOCK_COMMAND;
        f->subcommand = letter == 'k' ? STOCK_KEY : letter == 'p' ? STOCK_PLAINTEXT : STOCK_MASK;
    } else if (letter == 'W') {
        if (!f->length--)
            return STATUS_WRONG_LENGTH;
        f->subcommand = *f->payload++;
    }
    return STATUS_OK;
}

status serial_receive(frame *received, uint8_t key_bytes, uint8_t text_bytes)
{
    static const uint8_t count = COMMANDS;
    for (;;) {
        if (collect(received) != STATUS_OK)
            return STATUS_WRONG_LENGTH;
        if (received->command == 'y')
            serial_reply(&count, 1);
        else if (received->command == 'w')
            list_commands(key_bytes, text_bytes);
        else if (received->command != 'v')
            return translate(received);
        serial_acknowledge(received->command == 'v'); /* the version travels as the status */
    }
}

/* Sends a letter, the payload in hex, and the end of the line. */
static void send(char kind, const uint8_t *payload, size_t length)
{
    hal_write((uint8_t)kind);
    for (size_t i = 0; i < 2 * length; i++)
        hal_write((uint8_t) "0123456789ABCDEF"[payload[i / 2] >> (i % 2 ? 0 : 4) & 15]);
    hal_write('\n');
}

void serial_reply(const uint8_t *payload, size_t length)
{
    if (length)
        send('r', payload, length);
}

void serial_acknowledge(status result)
{
    uint8_t code = (uint8_t)result;
    send('z', &code, 1);
}
