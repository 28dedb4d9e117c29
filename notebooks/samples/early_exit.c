/* A tag check that stops at the first wrong byte, as memcmp may. `key` holds the right tag. */
#include <masklab.h>

void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key,
                    const uint8_t *random)
{
    int right = 0;
    while (right < 8 && input[right] == key[right])
        right++;
    output[0] = right == 8;
}
