/*
 * SimpleSerial, the serial protocol of NewAE's ChipWhisperer boards. The build links one version of
 * it: simpleserial_1.c or simpleserial_2.c.
 */
#ifndef SIMPLESERIAL_H
#define SIMPLESERIAL_H

#include <stddef.h>
#include <stdint.h>

/* The longest payload that SimpleSerial 2.1 allows, and room for a whole frame. */
#define MAX_PAYLOAD 249
#define FRAME_BYTES 256

/* From the linker script. It holds the request, and nothing in it outlives a measured call. */
extern uint8_t masklab_frame[FRAME_BYTES];

/* The code that ends each answer. Those from 0x10 are masklab's own. */
typedef enum {
    STATUS_OK = 0,
    STATUS_UNKNOWN_COMMAND = 1,
    STATUS_BAD_CRC = 2,
    STATUS_TIMEOUT = 3,
    STATUS_WRONG_LENGTH = 4,
    STATUS_BROKEN_FRAME = 5,
    STATUS_NO_SEED = 0x10,
    STATUS_BAD_ARGUMENT = 0x11,
    STATUS_TAG_REJECTED = 0x12,
    STATUS_POOL_EMPTY = 0x13,
} status;

/* The command of NewAE's simpleserial-aes, and the bits of its sub-command. */
enum { STOCK_COMMAND = 1, STOCK_PLAINTEXT = 1, STOCK_KEY = 2, STOCK_MASK = 4 };

/* One request from the host. Its payload lies in masklab_frame. */
typedef struct {
    uint8_t command, subcommand;
    size_t length;
    const uint8_t *payload;
} frame;

/*
 * Waits for a request, and answers those about the protocol itself. `received` is filled only if
 * the result is STATUS_OK. The lengths of the stock key and plaintext are for the list of commands.
 */
status serial_receive(frame *received, uint8_t key_bytes, uint8_t text_bytes);

/* Sends data, or nothing if `length` is 0: NewAE's classes misread an empty reply. */
void serial_reply(const uint8_t *payload, size_t length);

/* Ends the answer to a request. */
void serial_acknowledge(status result);

#endif
