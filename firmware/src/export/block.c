#include "CIPHER_FILE.h"

#if CIPHER_SHARES == 2 && !CIPHER_LINEAR_SCHEDULE

/* In CIPHER_FILE_asm.S. */
void cipher_expand_key(cipher_key *schedule, const uint8_t *key, const uint32_t *random);

void cipher_set_key(cipher_key *schedule, const uint8_t *key, const uint32_t *random)
{
    cipher_expand_key(schedule, key, random);
}

#else

/* In CIPHER_FILE_asm.S. It expands one share. */
void cipher_expand_key(uint32_t *keys, const uint8_t *key);

#if CIPHER_SHARES == 2
void cipher_set_key(cipher_key *schedule, const uint8_t *key, const uint32_t *random)
{
    (void)random;
    cipher_expand_key(schedule->words[0], key);
    cipher_expand_key(schedule->words[1], key + CIPHER_KEY_BYTES);
}
#else
void cipher_set_key(cipher_key *schedule, const uint8_t *key)
{
    cipher_expand_key(schedule->words[0], key);
}
#endif

#endif
