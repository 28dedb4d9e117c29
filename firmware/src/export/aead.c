/* Runs the mode and leaves the tag in `y`. */
static void run(chain *c, const cipher_key *schedule, const cipher_call *call, int opening)
{
    size_t at = 0;
    begin(c, schedule, call->nonce, call->random);
    do
        ad_block(c, call->ad, at, call->ad_bytes - at, call->message_bytes > 0);
    while ((at += 16) < call->ad_bytes);
    at = has_aligned_message(call) ? whole_blocks(c, call, opening) : 0;
    for (; at < call->message_bytes; at += 16)
        message_block(c, call, at, call->message_bytes - at, opening);
    finish(c, call->message_bytes);
}

/* All ones if the tag at `at` is right, and otherwise zero. A window can name it. */
__attribute__((noinline)) static uint32_t check_tag(chain *c, const cipher_call *call, size_t at)
{
    EACH_SHARE (s)
        cipher_copy(c->block[s], call->input[s] + at, 16, ALL);
    return cipher_same_tag(c->y, c->block,
                           CIPHER_SHARES == 2 ? call->random + MODE_RANDOM_WORDS : NULL);
}

static void end(chain *c)
{
    EACH_SHARE (s)
        cipher_wipe(c->words[s]);
}

/* Each of these two is flattened into one frame, which saves stack. */
__attribute__((flatten)) void cipher_seal(CONST_IF_UNMASKED cipher_key *schedule,
                                          const cipher_call *call)
{
    chain c;
    refresh_keys(schedule, call->random);
    run(&c, schedule, call, 0);
    EACH_SHARE (s)
        cipher_copy(call->output[s] + call->message_bytes, c.y[s], 16, ALL);
    end(&c);
}

__attribute__((flatten)) int cipher_open(CONST_IF_UNMASKED cipher_key *schedule,
                                         const cipher_call *call)
{
    chain c;
    refresh_keys(schedule, call->random);
    run(&c, schedule, call, 1);
    uint32_t keep = check_tag(&c, call, call->message_bytes);
    for (size_t s = 0; s < CIPHER_SHARES - CIPHER_LEVELLED; s++) /* levelled, share 1 is zero */
        cipher_copy(call->output[s], call->output[s], call->message_bytes, keep);
    end(&c);
    return (int)(keep & 1) - 1;
}
