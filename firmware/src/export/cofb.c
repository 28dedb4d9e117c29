/* COFB. */
void cipher_encipher(void *output, const void *input, const cipher_key *schedule,
                     const uint32_t *random);

/* Each of these takes one share. */
void cipher_start(uint32_t *offset, const uint32_t *y, const uint32_t *mask);
void cipher_double(uint32_t *offset);
void cipher_triple(uint32_t *offset);
void cipher_absorb(uint32_t *y, const uint32_t *offset, const void *block);
void cipher_add_y(void *output, const void *block, const uint32_t *y);
void cipher_seal_block(uint32_t *y, uint32_t *offset, void *output, const void *block);
void cipher_open_block(uint32_t *y, uint32_t *offset, void *output, const void *block);
void cipher_seal_last(uint32_t *y, uint32_t *offset, void *output, const void *block);
void cipher_open_last(uint32_t *y, uint32_t *offset, void *output, const void *block);

/* Those that mask the offset come before those that compare tags. */
#define MODE_RANDOM_WORDS 2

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

static void begin(chain *c, const cipher_key *schedule, const void *nonce, const uint32_t *random)
{
    c->schedule = schedule;
    cipher_encipher(c->y, nonce, schedule, NULL);
    EACH_SHARE (s)
        cipher_start(c->offset[s], c->y[s], random);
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
        cipher_absorb(c->y[s], c->offset[s], fetch(c->block[s], s, left ? ad[s] + at : NULL, left));
    }
    cipher_encipher(c->y, c->y, c->schedule, NULL);
}

static void message_block(chain *c, const cipher_call *call, size_t at, size_t left, int opening)
{
    EACH_SHARE (s) {
        uint32_t *block = c->block[s];
        cipher_add_y(block, fetch(block, s, call->input[s] + at, left), c->y[s]);
        cipher_copy(call->output[s] + at, block, block_bytes(left), ALL);
        if (opening)
            pad(block, s, left);
        else /* the output may have replaced the input, so the plaintext is worked out again */
            cipher_add_y(block, block, c->y[s]);
        advance(c, s, left, 0);
        cipher_absorb(c->y[s], c->offset[s], block);
    }
    cipher_encipher(c->y, c->y, c->schedule, NULL);
}

/* The quick way through a message whose buffers are aligned. It returns the bytes that are done. */
static size_t whole_blocks(chain *c, const cipher_call *call, int opening)
{
    size_t at = 0;
    for (; at + 16 < call->message_bytes; at += 16) {
        EACH_SHARE (s)
            (opening ? cipher_open_block : cipher_seal_block)(
                c->y[s], c->offset[s], call->output[s] + at, call->input[s] + at);
        cipher_encipher(c->y, c->y, c->schedule, NULL);
    }
#ifndef __OPTIMIZE_SIZE__
    if (at + 16 == call->message_bytes) {
        EACH_SHARE (s)
            (opening ? cipher_open_last : cipher_seal_last)(
                c->y[s], c->offset[s], call->output[s] + at, call->input[s] + at);
        cipher_encipher(c->y, c->y, c->schedule, NULL);
        at += 16;
    }
#endif
    return at;
}

/* The last Y is the tag already. */
#define finish(c, message_bytes) ((void)0)
