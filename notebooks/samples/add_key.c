/* One word of a key addition, with no protection at all. */
#include <masklab.h>

void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key,
                    const uint8_t *random)
{
    *(uint32_t *)output = *(const uint32_t *)input ^ *(const uint32_t *)key;
}
