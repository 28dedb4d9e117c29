/* The varying plaintexts of the standard AES leakage test: each is the encryption of the last. */
#ifndef AES_CHAIN_H
#define AES_CHAIN_H

#include <stddef.h>
#include <stdint.h>

/* Fills blocks 1 to count - 1 from block 0 with AES-128. The key is public, so tables are safe. */
void aes_chain(uint8_t *blocks, size_t count, const uint8_t round_keys[176],
               const uint8_t sbox[256]);

#endif
