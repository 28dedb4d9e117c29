#ifndef CIPHER_KEEP_KEY_SHARES

/* In CIPHER_FILE_asm.S. */
void cipher_encipher(uint8_t *output, const uint8_t *input, const cipher_key *schedule,
                     const uint32_t *random);
void cipher_decipher(uint8_t *output, const uint8_t *input, const cipher_key *schedule,
                     const uint32_t *random);

void cipher_encrypt(uint8_t *output, const uint8_t *input, cipher_key *schedule,
                    const uint32_t *random)
{
    refresh_keys(schedule, random);
    cipher_encipher(output, input, schedule, random);
}

void cipher_decrypt(uint8_t *output, const uint8_t *input, cipher_key *schedule,
                    const uint32_t *random)
{
    refresh_keys(schedule, random);
    cipher_decipher(output, input, schedule, random);
}

#endif
