/* The interface in CIPHER_FILE.h. */
#include "CIPHER_FILE.h"

static int cipher_takes(unsigned long long length)
{
#ifdef CIPHER_LONGEST_BYTES
    if (length > CIPHER_LONGEST_BYTES)
        return 0;
#endif
    return length <= SIZE_MAX / 2;
}

/* Field by field, since an initialiser may become a call to memset. */
static void cipher_describe(aead_call *call, uint8_t *output, const uint8_t *input,
                            size_t message_bytes, const uint8_t *ad, size_t ad_bytes,
                            const uint8_t *nonce, const uint8_t *key)
{
    call->output.bytes = output, call->input.bytes = (uint8_t *)input;
    call->nonce.bytes = (uint8_t *)nonce, call->ad.bytes = (uint8_t *)ad;
    call->output.stride = call->input.stride = call->nonce.stride = call->ad.stride = 0;
    call->message_bytes = message_bytes, call->ad_bytes = ad_bytes;
    call->random = NULL, call->key = key;
#if HAS_KEY_SCHEDULE
    _Alignas(4) uint8_t aligned[KEY_BYTES];
    for (size_t i = 0; i < KEY_BYTES; i++)
        aligned[i] = key[i];
    block_set_key(aligned, NULL);
#endif
}

int cipher_encrypt(unsigned char *c, unsigned long long *clen, const unsigned char *m,
                   unsigned long long mlen, const unsigned char *ad, unsigned long long adlen,
                   const unsigned char *nsec, const unsigned char *npub, const unsigned char *k)
{
    aead_call call;
    (void)nsec;
    *clen = 0;
    if (!cipher_takes(mlen) || !cipher_takes(adlen))
        return -1;
    cipher_describe(&call, c, m, (size_t)mlen, ad, (size_t)adlen, npub, k);
    aead_encrypt(&call);
    *clen = mlen + TAG_BYTES;
    return 0;
}

int cipher_decrypt(unsigned char *m, unsigned long long *mlen, unsigned char *nsec,
                   const unsigned char *c, unsigned long long clen, const unsigned char *ad,
                   unsigned long long adlen, const unsigned char *npub, const unsigned char *k)
{
    aead_call call;
    (void)nsec;
    *mlen = 0;
    if (clen < TAG_BYTES || !cipher_takes(clen - TAG_BYTES) || !cipher_takes(adlen))
        return -1;
    cipher_describe(&call, m, c, (size_t)(clen - TAG_BYTES), ad, (size_t)adlen, npub, k);
    uint32_t accepted = aead_decrypt(&call);
    *mlen = call.message_bytes & (0 - (size_t)accepted);
    return (int)accepted - 1;
}

#ifndef CIPHER_NO_NIST

int crypto_aead_encrypt(unsigned char *c, unsigned long long *clen, const unsigned char *m,
                        unsigned long long mlen, const unsigned char *ad, unsigned long long adlen,
                        const unsigned char *nsec, const unsigned char *npub,
                        const unsigned char *k)
{
    return cipher_encrypt(c, clen, m, mlen, ad, adlen, nsec, npub, k);
}

int crypto_aead_decrypt(unsigned char *m, unsigned long long *mlen, unsigned char *nsec,
                        const unsigned char *c, unsigned long long clen, const unsigned char *ad,
                        unsigned long long adlen, const unsigned char *npub, const unsigned char *k)
{
    return cipher_decrypt(m, mlen, nsec, c, clen, ad, adlen, npub, k);
}

#endif
