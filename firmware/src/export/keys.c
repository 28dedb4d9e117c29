#include "CIPHER_FILE.h"

#if CIPHER_SHARES == 2 && !CIPHER_LINEAR_SCHEDULE
/* In CIPHER_FILE_asm.S. */
void cipher_expand_key(cipher_key *schedule, const uint8_t *key, const uint32_t *random);
#else
/* In CIPHER_FILE_asm.S. It expands one share. */
void cipher_expand_key(uint32_t *keys, const uint8_t *key);
#endif

#if CIPHER_SHARES == 1

void cipher_set_key(cipher_key *schedule, const uint8_t *key)
{
    cipher_expand_key(schedule->words[0], key);
}

#else

void cipher_set_key(cipher_key *schedule, const uint8_t *key, const uint32_t *random)
{
#ifndef CIPHER_KEEP_KEY_SHARES
    schedule->is_unused = 1;
#endif
#if CIPHER_LINEAR_SCHEDULE
    (void)random;
    cipher_expand_key(schedule->words[0], key);
    cipher_expand_key(schedule->words[1], key + CIPHER_KEY_BYTES);
#else
    cipher_expand_key(schedule, key, random);
#endif
}

#endif

#if CIPHER_SHARES == 2 && !defined CIPHER_KEEP_KEY_SHARES

/* In CIPHER_FILE_asm.S. It takes one share, and cleans up after itself. */
void cipher_remask(uint32_t *share, const uint32_t *masks);

/* No two calls get the same shares of the round keys, or the mean of their traces would show them.
 */
static void refresh_keys(cipher_key *schedule, const uint32_t *random)
{
    if (schedule->is_unused) {
        schedule->is_unused = 0;
        return;
    }
    if (!random) /* a Cortex-M would read its vector table as the masks */
        __builtin_trap();
    cipher_remask(schedule->words[0], random + CIPHER_FIRST_RANDOM_WORDS);
    cipher_remask(schedule->words[1], random + CIPHER_FIRST_RANDOM_WORDS);
}

#else
#define refresh_keys(schedule, random) ((void)0)
#endif
