/* The interface in CIPHER_FILE.h. */
#include "CIPHER_FILE.h"

#if SHARES == 2
#define CIPHER_RANDOM_PARAMETER , const uint32_t *random
#define CIPHER_RANDOM random
#else
#define CIPHER_RANDOM_PARAMETER
#define CIPHER_RANDOM NULL
#endif

void cipher_set_key(const uint8_t *key CIPHER_RANDOM_PARAMETER)
{
    block_set_key(key, CIPHER_RANDOM);
}

void cipher_encrypt(uint8_t *output, const uint8_t *input CIPHER_RANDOM_PARAMETER)
{
    block_encrypt(output, input, CIPHER_RANDOM);
}

void cipher_decrypt(uint8_t *output, const uint8_t *input CIPHER_RANDOM_PARAMETER)
{
    block_decrypt(output, input, CIPHER_RANDOM);
}
