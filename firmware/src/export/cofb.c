/*
 * The COFB mode. This C handles only pointers and lengths. Whatever reads or writes a share is in
 * CIPHER_FILE_asm.S and cleans up after itself, so no compiler option can make two shares meet.
 */
void cipher_encipher(void *output, const void *input, const cipher_key *schedule,
                     const uint32_t *random);
uint32_t cipher_same_tag(const void *y, const void *tag, const uint32_t *random);

/* Each of these takes one share. */
void cipher_start(uint32_t *offset, const uint32_t *y, const uint32_t *mask);
void cipher_double(uint32_t *offset);
void cipher_triple(uint32_t *offset);
void cipher_absorb(uint32_t *y, const uint32_t *offset, const void *block);
void cipher_add_y(void *output, const void *block, const uint32_t *y);
void cipher_seal_block(uint32_t *y, uint32_t *offset, void *output, const void *block);
void cipher_open_block(uint32_t *y, uint32_t *offset, void *output, const void *block);
void cipher_copy(void *to, const void *from, size_t count, uint32_t keep);
void cipher_wipe(uint32_t *ten_words);

#define EACH_SHARE(s) for (size_t s = 0; s < CIPHER_SHARES; s++)
#define ALL 0xffffffffu
#define OFFSET_RANDOM_WORDS (2 * (CIPHER_SHARES - 1))
#if CIPHER_SHARES == 1
#define CONST_IF_UNMASKED const
#else
#define CONST_IF_UNMASKED
#endif

/* Y is the cipher's latest output and L the offset. `block` holds a short or unaligned block. */
typedef struct {
    union {
        struct {
            uint32_t y[CIPHER_SHARES][4], offset[CIPHER_SHARES][2], block[CIPHER_SHARES][4];
        };
        uint32_t words[CIPHER_SHARES][10];
    };
    const cipher_key *schedule;
} chain;

static int is_aligned(const void *a, const void *b)
{
    return ((uintptr_t)a | (uintptr_t)b) % 4 == 0;
}

static size_t block_bytes(size_t left)
{
    return left < 16 ? left : 16;
}

static void begin(chain *c, const cipher_key *schedule, const void *nonce, const uint32_t *random)
{
    c->schedule = schedule;
    cipher_encipher(c->y, nonce, schedule, NULL);
    EACH_SHARE (s)
        cipher_start(c->offset[s], c->y[s], random);
}

static void end(chain *c)
{
    EACH_SHARE (s)
        cipher_wipe(c->words[s]);
}

/* Follows `count` bytes of the spare block with 80 00 ... 00. The 80 goes into one share only. */
static void pad(chain *c, size_t s, size_t count)
{
    static const uint8_t padding[17] = {0x80};
    if (count < 16)
        cipher_copy((uint8_t *)c->block[s] + count, padding + s, 16 - count, ALL);
}

/* One share of the next block, where it lies if that will do, and otherwise copied and padded. */
static const void *fetch(chain *c, size_t s, const uint8_t *from, size_t left)
{
    if (left >= 16 && is_aligned(from, NULL))
        return from;
    cipher_copy(c->block[s], from, block_bytes(left), ALL);
    pad(c, s, left);
    return c->block[s];
}

/* L doubles before the last block. It triples for a full last block, and twice for a short one. */
static void advance(chain *c, size_t s, size_t left, unsigned more_triplings)
{
    if (left > 16)
        cipher_double(c->offset[s]);
    else
        for (unsigned i = 0; i < 1 + (left < 16) + more_triplings; i++)
            cipher_triple(c->offset[s]);
}

/* These two take the block at `at`. `left` counts the bytes from there to the end. */
static void ad_block(chain *c, const uint8_t *const *ad, size_t at, size_t left, int has_message)
{
    EACH_SHARE (s) {
        advance(c, s, left, has_message ? 0 : 2);
        cipher_absorb(c->y[s], c->offset[s], fetch(c, s, left ? ad[s] + at : NULL, left));
    }
    cipher_encipher(c->y, c->y, c->schedule, NULL);
}

static void message_block(chain *c, const cipher_call *call, size_t at, size_t left, int opening)
{
    EACH_SHARE (s) {
        const void *given = fetch(c, s, call->input[s] + at, left);
        uint32_t other[10];
        advance(c, s, left, 0);
        cipher_add_y(other, given, c->y[s]);
        if (opening)
            given = fetch(c, s, (const uint8_t *)other, left);
        cipher_absorb(c->y[s], c->offset[s], given);
        cipher_copy(call->output[s] + at, other, block_bytes(left), ALL);
        cipher_wipe(other);
    }
    cipher_encipher(c->y, c->y, c->schedule, NULL);
}

/* Runs the mode and leaves the tag in Y. */
static void run(chain *c, const cipher_key *schedule, const cipher_call *call, int opening)
{
    size_t at = 0, length = call->message_bytes;
    int aligned = 1;

    begin(c, schedule, call->nonce, call->random);
    do
        ad_block(c, call->ad, at, call->ad_bytes - at, length > 0);
    while ((at += 16) < call->ad_bytes);

    EACH_SHARE (s)
        aligned &= is_aligned(call->output[s], call->input[s]);
    void (*inner_block)(uint32_t *, uint32_t *, void *, const void *) =
        opening ? cipher_open_block : cipher_seal_block;
    for (at = 0; aligned && at + 16 < length; at += 16) {
        EACH_SHARE (s)
            inner_block(c->y[s], c->offset[s], call->output[s] + at, call->input[s] + at);
        cipher_encipher(c->y, c->y, schedule, NULL);
    }
    for (; at < length; at += 16)
        message_block(c, call, at, length - at, opening);
}

/* All ones if the tag at `at` is right, and otherwise zero. */
static uint32_t check_tag(chain *c, const cipher_call *call, size_t at)
{
    EACH_SHARE (s)
        cipher_copy(c->block[s], call->input[s] + at, 16, ALL);
    return cipher_same_tag(c->y, c->block,
                           CIPHER_SHARES == 2 ? call->random + OFFSET_RANDOM_WORDS : NULL);
}

void cipher_seal(CONST_IF_UNMASKED cipher_key *schedule, const cipher_call *call)
{
    chain c;
    refresh_keys(schedule, call->random);
    run(&c, schedule, call, 0);
    EACH_SHARE (s)
        cipher_copy(call->output[s] + call->message_bytes, c.y[s], 16, ALL);
    end(&c);
}

int cipher_open(CONST_IF_UNMASKED cipher_key *schedule, const cipher_call *call)
{
    chain c;
    refresh_keys(schedule, call->random);
    run(&c, schedule, call, 1);
    uint32_t keep = check_tag(&c, call, call->message_bytes);
    EACH_SHARE (s)
        cipher_copy(call->output[s], call->output[s], call->message_bytes, keep);
    end(&c);
    return (int)(keep & 1) - 1;
}
