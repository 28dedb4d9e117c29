/* The interface in CIPHER_FILE.h. */
#include "CIPHER_FILE.h"

#if SHARES == 2
#define CIPHER_RANDOM_PARAMETER , const uint32_t *random
#define CIPHER_RANDOM random
#else
#define CIPHER_RANDOM_PARAMETER
#define CIPHER_RANDOM NULL
#endif

#if SHARES == 2 && !defined CIPHER_KEEP_KEY_SHARES

enum { KEY_WORDS = CIPHER_RANDOM_WORDS - CIPHER_FIRST_RANDOM_WORDS };
_Static_assert(sizeof round_keys == KEY_WORDS * sizeof(word), "a new mask for every word");

static int keys_are_unused;

/* No two calls get the same shares of the round keys, or the mean of their traces would show them.
 */
static void refresh_keys(const uint32_t *random)
{
    if (keys_are_unused) {
        keys_are_unused = 0;
        return;
    }
    if (!random) /* a Cortex-M would read its vector table as the masks */
        __builtin_trap();
    word *words = (word *)round_keys;
    random += CIPHER_FIRST_RANDOM_WORDS;
    for (unsigned i = 0; i < KEY_WORDS; i++)
        words[i] = refresh(words[i], &random);
}

#else
#define refresh_keys(random) ((void)0)
#endif

void cipher_set_key(const uint8_t *key CIPHER_RANDOM_PARAMETER)
{
#if SHARES == 2 && !defined CIPHER_KEEP_KEY_SHARES
    keys_are_unused = 1;
#endif
    block_set_key(key, CIPHER_RANDOM);
}

void cipher_encrypt(uint8_t *output, const uint8_t *input CIPHER_RANDOM_PARAMETER)
{
    refresh_keys(random);
    block_encrypt(output, input, CIPHER_RANDOM);
}

void cipher_decrypt(uint8_t *output, const uint8_t *input CIPHER_RANDOM_PARAMETER)
{
    refresh_keys(random);
    block_decrypt(output, input, CIPHER_RANDOM);
}
