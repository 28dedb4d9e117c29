#include "simpleserial.h"
#include "../hal/hal.h"

/* A stuffing byte, command, sub-command, length, payload and CRC. */
#define MAX_FRAME (MAX_PAYLOAD + 5)

static uint8_t crc8(const uint8_t *bytes, size_t count)
{
    uint8_t crc = 0;
    for (size_t i = 0; i < count; i++) {
        crc ^= bytes[i];
        for (unsigned bit = 0; bit < 8; bit++)
            crc = (uint8_t)(crc << 1 ^ (crc >> 7) * 0x4d);
    }
    return crc;
}

status serial_receive(frame *received)
{
    static uint8_t bytes[MAX_FRAME];
    size_t count = 0;

    for (uint8_t byte; (byte = hal_read()) != 0 || count == 0;) {
        if (byte && count < MAX_FRAME)
            bytes[count] = byte;
        if (byte && count <= MAX_FRAME)
            count++;
    }
    if (count > MAX_FRAME)
        return STATUS_WRONG_LENGTH;

    /* Each stuffing byte stands for a zero and gives the distance to the next. */
    size_t at = 0;
    while (at < count) {
        size_t distance = bytes[at];
        bytes[at] = 0;
        at += distance;
    }
    if (at != count)
        return STATUS_BROKEN_FRAME;
    if (count < 5 || bytes[3] != count - 5)
        return STATUS_WRONG_LENGTH;
    if (crc8(bytes + 1, count - 2) != bytes[count - 1])
        return STATUS_BAD_CRC;
    *received = (frame){bytes[1], bytes[2], bytes[3], bytes + 4};
    return STATUS_OK;
}

static void send(uint8_t command, const uint8_t *payload, size_t length)
{
    uint8_t bytes[MAX_FRAME];
    size_t count = length + 3;

    bytes[0] = command;
    bytes[1] = (uint8_t)length;
    for (size_t i = 0; i < length; i++)
        bytes[2 + i] = payload[i];
    bytes[count - 1] = crc8(bytes, count - 1);

    for (size_t start = 0, end = 0; start <= count; start = ++end) {
        while (end < count && bytes[end])
            end++;
        hal_write((uint8_t)(end - start + 1));
        while (start < end)
            hal_write(bytes[start++]);
    }
    hal_write(0);
}

void serial_reply(const uint8_t *payload, size_t length)
{
    if (length)
        send('r', payload, length);
}

void serial_acknowledge(status result)
{
    uint8_t code = (uint8_t)result;
    send('e', &code, 1);
}
