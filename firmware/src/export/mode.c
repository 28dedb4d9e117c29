/*
 * The mode. This C handles only pointers and lengths. Whatever reads or writes a share is in
 * CIPHER_FILE_asm.S and cleans up after itself, so no compiler option can make two shares meet.
 */
uint32_t cipher_same_tag(const void *y, const void *tag, const uint32_t *random);

/* Each of these takes one share. A copy ANDs each byte with `keep`. */
void cipher_copy(void *to, const void *from, size_t count, uint32_t keep);
void cipher_wipe(uint32_t *words);

#define EACH_SHARE(s) for (size_t s = 0; s < CIPHER_SHARES; s++)
#define ALL 0xffffffffu
#if CIPHER_SHARES == 1
#define CONST_IF_UNMASKED const
#else
#define CONST_IF_UNMASKED
#endif

static int is_aligned(const void *a, const void *b)
{
    return ((uintptr_t)a | (uintptr_t)b) % 4 == 0;
}

static int has_aligned_message(const cipher_call *call)
{
    int aligned = 1;
    EACH_SHARE (s)
        aligned &= is_aligned(call->output[s], call->input[s]);
    return aligned;
}

static size_t block_bytes(size_t left)
{
    return left < 16 ? left : 16;
}

/* Follows `count` bytes of share `s` with the mode's padding. Its first byte is in one share only.
 */
static void pad(uint32_t *block, size_t s, size_t count)
{
    static const uint8_t padding[17] = {CIPHER_PADDING};
    if (count < 16)
        cipher_copy((uint8_t *)block + count, padding + s, 16 - count, ALL);
}

/* One share of the next block, where it lies if that will do, and otherwise copied and padded. */
static const void *fetch(uint32_t *spare, size_t s, const void *from, size_t left)
{
    if (left >= 16 && is_aligned(from, NULL))
        return from;
    cipher_copy(spare, from, block_bytes(left), ALL);
    pad(spare, s, left);
    return spare;
}
