/* Gaussian noise that depends only on a lane's two keys and the sample's index. */
#ifndef NOISE_H
#define NOISE_H

#include <stddef.h>
#include <stdint.h>

/* `samples` is indexed [sample][lane] and `keys` [2][lane]. Sigma is above 0 and at most 2400. */
void add_noise_portable(int16_t *samples, size_t count, const uint32_t *keys, float sigma,
                        int lanes);
void add_noise_avx2(int16_t *samples, size_t count, const uint32_t *keys, float sigma, int lanes);
void add_noise_avx512(int16_t *samples, size_t count, const uint32_t *keys, float sigma, int lanes);
void add_noise_neon(int16_t *samples, size_t count, const uint32_t *keys, float sigma, int lanes);

#endif
