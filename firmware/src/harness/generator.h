/* Mask randomness: a seed from the host or the chip, expanded with ChaCha20. */
#ifndef GENERATOR_H
#define GENERATOR_H

#include <stddef.h>
#include <stdint.h>

#define SEED_MIN_BYTES 16
#define SEED_MAX_BYTES 32

/* A shorter seed is filled with zeros. */
void generator_seed(const uint8_t *seed, size_t count);
/* Takes a whole seed from `source`, and returns whether that succeeded. */
int generator_seed_from(int (*source)(uint32_t *words, size_t count));
int generator_is_seeded(void);

/*
 * XORs blocks 1, 2, ... of the seed's keystream (RFC 8439, zero nonce) into `bytes`. Block 0 then
 * replaces the seed, so nothing is ever drawn twice.
 */
void generator_xor(uint8_t *bytes, size_t count);

#endif
