/* NIST's interface. It takes the key in the clear, so masked code has it only on request. */
#if (CIPHER_SHARES == 1 && !defined CIPHER_NO_NIST) ||                                             \
    (CIPHER_SHARES == 2 && defined CIPHER_UNPROTECTED_NIST)

typedef struct {
    uint32_t words[CIPHER_SHARES][4];
} shared_block;

/* These two see plain secrets, and are not protected. */
static void share(shared_block *to, const uint8_t *plain, size_t count)
{
    cipher_copy(to->words[0], plain, count, ALL);
#if CIPHER_SHARES == 2
    masklab_random((uint8_t *)to->words[1], 16);
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)to->words[0])[i] ^= ((uint8_t *)to->words[1])[i];
#endif
}

static void unshare(uint8_t *plain, const void *shares, size_t count)
{
    const uint8_t *bytes = shares;
    for (size_t i = 0; i < count; i++)
        plain[i] = bytes[i] ^ (CIPHER_SHARES == 2 ? bytes[16 + i] : 0);
}

static void erase(void *secrets, size_t count)
{
    for (volatile uint8_t *byte = secrets; count; count--)
        *byte++ = 0;
}

/* Field by field, since an initialiser may become a call to memset. */
static void describe(cipher_call *call, uint8_t *output, const uint8_t *input, size_t message_bytes,
                     const uint8_t *ad, size_t ad_bytes, const uint8_t *nonce)
{
    call->output[0] = output, call->input[0] = input, call->message_bytes = message_bytes;
    call->ad[0] = ad, call->ad_bytes = ad_bytes;
    call->nonce = nonce, call->random = NULL;
}

#if CIPHER_SHARES == 2

/* Shares one block at a time, so that messages of any length need no more memory. */
static int crypt_plain(const cipher_call *plain, const uint8_t *key, int opening)
{
    struct {
        cipher_key schedule;
        shared_block block;
        uint32_t random[CIPHER_FIRST_RANDOM_WORDS];
    } s;
    uint8_t *first = (uint8_t *)s.block.words[0], *second = (uint8_t *)s.block.words[1];
    cipher_call call;
    size_t at = 0, length = plain->message_bytes;
    uint32_t keep = ALL;
    chain c;

    call.input[0] = call.output[0] = first, call.input[1] = call.output[1] = second;
    call.random = s.random;
    masklab_random((uint8_t *)s.random, sizeof s.random);
    share(&s.block, key, 16);
    cipher_set_key(&s.schedule, first, NULL);
    share(&s.block, plain->nonce, 16);
    begin(&c, &s.schedule, first, s.random);
    do {
        size_t left = plain->ad_bytes - at;
        share(&s.block, left ? plain->ad[0] + at : NULL, block_bytes(left));
        ad_block(&c, call.input, 0, left, length > 0);
    } while ((at += 16) < plain->ad_bytes);
    for (at = 0; at < length; at += 16) {
        share(&s.block, plain->input[0] + at, block_bytes(length - at));
        message_block(&c, &call, 0, length - at, opening);
        unshare(plain->output[0] + at, first, block_bytes(length - at));
    }
    finish(&c, length);
    if (opening) {
        share(&s.block, plain->input[0] + length, 16);
        keep = check_tag(&c, &call, 0);
        cipher_copy(plain->output[0], plain->output[0], length, keep);
    } else {
        unshare(plain->output[0] + length, c.y, 16);
    }
    end(&c);
    erase(&s, sizeof s);
    return (int)(keep & 1) - 1;
}

#else

static int crypt_plain(cipher_call *call, const uint8_t *key, int opening)
{
    cipher_key schedule;
    shared_block block;
    int status = 0;

    share(&block, key, 16);
    cipher_set_key(&schedule, (const uint8_t *)block.words);
    share(&block, call->nonce, 16);
    call->nonce = (const uint8_t *)block.words;
    if (opening)
        status = cipher_open(&schedule, call);
    else
        cipher_seal(&schedule, call);
    erase(&schedule, sizeof schedule);
    return status;
}

#endif

int crypto_aead_encrypt(unsigned char *c, unsigned long long *clen, const unsigned char *m,
                        unsigned long long mlen, const unsigned char *ad, unsigned long long adlen,
                        const unsigned char *nsec, const unsigned char *npub,
                        const unsigned char *k)
{
    cipher_call call;
    describe(&call, c, m, (size_t)mlen, ad, (size_t)adlen, npub);
    (void)nsec;
    if (mlen > SIZE_MAX / 2 || adlen > SIZE_MAX / 2)
        return -1;
    *clen = mlen + 16;
    return crypt_plain(&call, k, 0);
}

int crypto_aead_decrypt(unsigned char *m, unsigned long long *mlen, unsigned char *nsec,
                        const unsigned char *c, unsigned long long clen, const unsigned char *ad,
                        unsigned long long adlen, const unsigned char *npub, const unsigned char *k)
{
    cipher_call call;
    describe(&call, m, c, (size_t)(clen - 16), ad, (size_t)adlen, npub);
    (void)nsec;
    *mlen = 0;
    if (clen < 16 || clen > SIZE_MAX / 2 || adlen > SIZE_MAX / 2 || crypt_plain(&call, k, 1))
        return -1;
    *mlen = clen - 16;
    return 0;
}

#endif
