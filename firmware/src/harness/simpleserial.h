/* SimpleSerial 2.1: frames with a CRC-8, stuffed with COBS and ended by a zero byte. */
#ifndef SIMPLESERIAL_H
#define SIMPLESERIAL_H

#include <stddef.h>
#include <stdint.h>

#define MAX_PAYLOAD 249

typedef enum {
    STATUS_OK = 0,
    STATUS_UNKNOWN_COMMAND = 1,
    STATUS_BAD_CRC = 2,
    STATUS_WRONG_LENGTH = 4,
    STATUS_BROKEN_FRAME = 5,
    STATUS_NO_SEED = 0x10,
    STATUS_BAD_ARGUMENT = 0x11,
    STATUS_TAG_REJECTED = 0x12,
} status;

typedef struct {
    uint8_t command, subcommand;
    size_t length;
    const uint8_t *payload; /* valid until the next frame is received */
} frame;

/* Waits for a frame that is not empty. `received` is filled only if the result is STATUS_OK. */
status serial_receive(frame *received);

/* Sends a data frame, or nothing if `length` is 0: NewAE's class misreads an empty one. */
void serial_reply(const uint8_t *payload, size_t length);

/* Ends the answer to a request. */
void serial_acknowledge(status result);

#endif
