/* Ascon-AEAD128. The state is the even and the odd bits of each of its five lanes. */
#if CIPHER_SHARES == 2
void cipher_start(void *state, const cipher_key *schedule, const void *nonce,
                  const uint32_t *random);
#else
void cipher_start(void *state, const cipher_key *schedule, const void *nonce);
#define cipher_start(state, schedule, nonce, random) cipher_start(state, schedule, nonce)
#endif
void cipher_permute(void *state);       /* twelve rounds */
void cipher_permute_block(void *state); /* eight */

/* Each of these takes one share. */
void cipher_add_key(uint32_t *lanes, const uint32_t *key);
void cipher_flip(uint32_t *word, const uint32_t *bits);
void cipher_absorb(uint32_t *rate, const void *block);
void cipher_squeeze(const uint32_t *lanes, void *output, const void *block);
void cipher_seal_block(uint32_t *rate, void *output, const void *block);
void cipher_open_block(uint32_t *rate, void *output, const void *block);

/* Where the lanes x2 and x3 start, and the word that holds the top bit of x4. */
enum { X2 = 4, X3 = 6, TOP_OF_X4 = 9, STATE_WORDS = 10 };
/* Those that mask the initial value and the key come first, and those that compare tags last. */
#define START_RANDOM_WORDS 6
static const uint32_t zeros[4] = {0}, empty_block = CIPHER_PADDING, domain_separator = 0x80000000;

/* `y` holds the tag at the end. `block` holds a short or unaligned block. */
typedef struct {
    union {
        struct {
            uint32_t state[CIPHER_SHARES][STATE_WORDS], y[CIPHER_SHARES][4],
                block[CIPHER_SHARES][4];
        };
        uint32_t words[CIPHER_SHARES][STATE_WORDS + 8];
    };
    const cipher_key *schedule;
    const uint32_t *random;
} chain;

#if CIPHER_LEVELLED

/* Between the two long permutations the state and the data are plain, in share 0. */
#define EACH_STATE_SHARE(s) for (size_t s = 0; s < 1; s++)
#define MODE_RANDOM_WORDS (START_RANDOM_WORDS + STATE_WORDS)

void cipher_join_block(void *output, const void *first, const void *second);
void cipher_join_state(void *output, const void *first, const void *second);

static void unmask_state(chain *c)
{
    cipher_join_state(c->state[0], c->state[0], c->state[1]);
}

static void mask_state(chain *c)
{
    cipher_copy(c->block[0], zeros, 16, ALL); /* it may hold plain data */
    cipher_copy(c->state[1], c->random + START_RANDOM_WORDS, sizeof c->state[1], ALL);
    cipher_join_state(c->state[0], c->state[0], c->state[1]);
}

static const void *whole_input(chain *c, const uint8_t *const *shares, size_t s, size_t at)
{
    cipher_join_block(c->block[s], shares[0] + at, shares[1] + at);
    return c->block[s];
}

static const void *any_input(chain *c, const uint8_t *const *shares, size_t s, size_t at,
                             size_t left)
{
    cipher_join_block(c->block[s], fetch(c->block[0], 0, shares[0] + at, left),
                      fetch(c->block[1], 1, shares[1] + at, left));
    return c->block[s];
}

#else

#define EACH_STATE_SHARE EACH_SHARE
#define MODE_RANDOM_WORDS START_RANDOM_WORDS
#define unmask_state(c) ((void)0)
#define mask_state(c) ((void)0)
#define whole_input(c, shares, s, at) ((shares)[s] + (at))
#define any_input(c, shares, s, at, left) fetch((c)->block[s], s, (shares)[s] + (at), left)

#endif

/* Only these two add the key to the state. They are kept apart so that a window can name them. */
__attribute__((noinline)) static void initialise(chain *c, const void *nonce)
{
    cipher_start(c->state, c->schedule, nonce, c->random);
    cipher_permute(c->state);
    EACH_SHARE (s)
        cipher_add_key(c->state[s] + X3, c->schedule->words[s]);
}

__attribute__((noinline)) static void finalise(chain *c)
{
    EACH_SHARE (s)
        cipher_add_key(c->state[s] + X2, c->schedule->words[s]);
    cipher_permute(c->state);
    EACH_SHARE (s) {
        cipher_add_key(c->state[s] + X3, c->schedule->words[s]);
        cipher_squeeze(c->state[s] + X3, c->y[s], zeros);
    }
}

static void begin(chain *c, const cipher_key *schedule, const void *nonce, const uint32_t *random)
{
    c->schedule = schedule, c->random = random;
    initialise(c, nonce);
    unmask_state(c);
}

/* These two take the block at `at`. `left` counts the bytes from there to the end. */
static void ad_block(chain *c, const uint8_t *const *ad, size_t at, size_t left, int has_message)
{
    (void)has_message;
    if (left) {
        EACH_STATE_SHARE(s)
        cipher_absorb(c->state[s], any_input(c, ad, s, at, left));
        cipher_permute_block(c->state);
    }
    if (left == 16) {
        cipher_flip(c->state[0], &empty_block);
        cipher_permute_block(c->state);
    }
    if (left <= 16)
        cipher_flip(c->state[0] + TOP_OF_X4, &domain_separator);
}

static void message_block(chain *c, const cipher_call *call, size_t at, size_t left, int opening)
{
    EACH_STATE_SHARE(s)
    {
        const void *given = any_input(c, call->input, s, at, left);
        cipher_squeeze(c->state[s], c->y[s], given);
        cipher_absorb(c->state[s], opening ? fetch(c->block[s], s, c->y[s], left) : given);
#if CIPHER_SHARES == 2 && !CIPHER_LEVELLED
        /* These bytes will share a word with the tag. Their masks are the state's, so they get new
         * ones, from the words that would compare tags. */
        if (!opening && left < 16 && left % 4)
            cipher_add_key(c->y[s], call->random + MODE_RANDOM_WORDS);
#endif
        cipher_copy(call->output[s] + at, c->y[s], block_bytes(left), ALL);
        cipher_copy(c->y[s], zeros, 16, ALL); /* so that it never meets a share of a later state */
    }
#if CIPHER_LEVELLED
    cipher_copy(call->output[1] + at, zeros, block_bytes(left), ALL);
#endif
    if (left >= 16)
        cipher_permute_block(c->state);
}

/* The quick way through a message whose buffers are aligned. It returns the bytes that are done. */
static size_t whole_blocks(chain *c, const cipher_call *call, int opening)
{
    size_t at = 0;
    for (; at + 16 <= call->message_bytes; at += 16) {
        EACH_STATE_SHARE(s)
        (opening ? cipher_open_block : cipher_seal_block)(c->state[s], call->output[s] + at,
                                                          whole_input(c, call->input, s, at));
#if CIPHER_LEVELLED
        volatile uint32_t __attribute__((may_alias)) *second = (void *)(call->output[1] + at);
        second[0] = second[1] = second[2] = second[3] = 0;
#endif
        cipher_permute_block(c->state);
    }
    return at;
}

/* Leaves the tag in `y`. */
static void finish(chain *c, size_t message_bytes)
{
    if (message_bytes % 16 == 0)
        cipher_flip(c->state[0], &empty_block);
    mask_state(c);
    finalise(c);
}
