/*
 * SimpleSerial 2.1: binary frames with a CRC-8, each ended by a zero byte. So that no other byte is
 * zero, a frame is stuffed with COBS (consistent overhead byte stuffing).
 */
#include "../hal/hal.h"
#include "simpleserial.h"

/* A request is a stuffing byte, command, sub-command, length, payload and CRC. */
#define FRAME_OVERHEAD 5
#define MAX_FRAME (MAX_PAYLOAD + FRAME_OVERHEAD)
/* x^8 + x^6 + x^3 + x^2 + 1, without its top term. */
#define CRC_POLYNOMIAL 0x4d
/* How many reads in a row may time out before half a frame is given up: a few seconds. */
#define PATIENCE 50

static uint8_t crc8(uint8_t crc, const uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        crc ^= bytes[i];
        for (unsigned bit = 0; bit < 8; bit++)
            crc = (uint8_t)(crc << 1 ^ (crc >> 7) * CRC_POLYNOMIAL);
    }
    return crc;
}

/*
 * Reads one stuffed frame into masklab_frame, and passes over empty ones. It only stores, since a
 * byte may come every 320 cycles.
 */
static status collect(size_t *length)
{
    size_t count = 0;
    for (unsigned silences = 0;;) {
        int byte = hal_read();
        silences = byte < 0 && count ? silences + 1 : 0;
        if (silences == PATIENCE)
            return STATUS_TIMEOUT;
        if (byte == 0 && count)
            break;
        if (byte > 0 && count <= MAX_FRAME)
            masklab_frame[count++] = (uint8_t)byte;
    }
    *length = count;
    return count > MAX_FRAME ? STATUS_WRONG_LENGTH : STATUS_OK;
}

/* Reads one frame, undoes its stuffing, and checks its length and CRC. */
static status receive(frame *received)
{
    uint8_t *bytes = masklab_frame;
    size_t count, at = 0;
    status result = collect(&count);
    if (result != STATUS_OK)
        return result;

    /* Each stuffing byte stands for a zero and gives the distance to the next. */
    while (at < count) {
        size_t distance = bytes[at];
        bytes[at] = 0;
        at += distance;
    }
    if (at != count)
        return STATUS_BROKEN_FRAME;
    if (count < FRAME_OVERHEAD || bytes[3] != count - FRAME_OVERHEAD)
        return STATUS_WRONG_LENGTH;
    if (crc8(0, bytes + 1, count - 2) != bytes[count - 1])
        return STATUS_BAD_CRC;
    *received = (frame){bytes[1], bytes[2], bytes[3], bytes + 4};
    return STATUS_OK;
}

status serial_receive(frame *received, uint8_t key_bytes, uint8_t text_bytes)
{
    static const uint8_t version = 3; /* NewAE's number for 2.1 */
    static const uint8_t names[] = {'v', 'w', STOCK_COMMAND, 'S', 'W', 'X', 'R', 'I', 'Q', 'T'};
    (void)key_bytes, (void)text_bytes;
    for (;;) {
        status result = receive(received);
        if (result == STATUS_OK && received->command == 'v')
            serial_reply(&version, 1);
        else if (result == STATUS_OK && received->command == 'w')
            serial_reply(names, sizeof names);
        else
            return result;
        serial_acknowledge(STATUS_OK);
    }
}

/* A reply is stuffed as it goes out, which spares a buffer. */
typedef struct {
    uint8_t head[2], crc;
    const uint8_t *payload;
} message;

/* One byte of a reply before stuffing: the command, the length, the payload, and then the CRC. */
static uint8_t byte_at(const message *m, size_t at)
{
    return at < 2 ? m->head[at] : at - 2 < m->head[1] ? m->payload[at - 2] : m->crc;
}

static void send(uint8_t command, const uint8_t *payload, size_t length)
{
    message m = {{command, (uint8_t)length}, 0, payload};
    m.crc = crc8(crc8(0, m.head, 2), payload, length);

    /* Each run of bytes without a zero goes out after the distance to its end. */
    for (size_t start = 0, end = 0, count = length + 3; start <= count; start = ++end) {
        while (end < count && byte_at(&m, end))
            end++;
        hal_write((uint8_t)(end - start + 1));
        while (start < end)
            hal_write(byte_at(&m, start++));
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
