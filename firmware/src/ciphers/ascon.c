/*
 * Ascon-AEAD128, as in NIST SP 800-232. The state is five little-endian lanes of two words each.
 * Blocks go into the first two, the rate.
 *
 * Masked, it stays in shares from the key to the tag, and only the verdict on a tag is unmasked.
 * With PROTECTION_LEVELLED it is plain between the two permutations that see the key.
 */
#include "ascon_permutation.h"
#include "mode.h"

#ifdef PROTECTION_LEVELLED
#define LEVELLED 1
#else
#define LEVELLED 0
#endif

/* The words at which some lanes start. */
enum { X1 = 2, X2 = 4, X3 = 6 };
/* They mask the initial value and the key, and a levelled state once more. */
#define STATE_RANDOM_WORDS ((6 + LEVELLED * STATE_WORDS) * (SHARES - 1))
_Static_assert(MODE_RANDOM_WORDS == STATE_RANDOM_WORDS + TAG_RANDOM_WORDS, "see run()");

static void permute(word state[STATE_WORDS], unsigned rounds)
{
    if (SHARES == 1 || (LEVELLED && rounds == BLOCK_ROUNDS))
        permute_plain(state, rounds);
    else
        permute_shared(state, rounds);
}

static void load_key(word key[4], const aead_call *call)
{
    load_block(key, (shared_buffer){(uint8_t *)call->key, KEY_BYTES}, 0, 16);
}

static void add_block(word *words, const word block[4])
{
    for (unsigned i = 0; i < 4; i++)
        words[i] = xor2(words[i], block[i]);
}

static void add_key(word *words, const aead_call *call)
{
    word key[4];
    load_key(key, call);
    add_block(words, key);
}

/* Levelled code moves the plain values to share 0. */
static void unmask_if_levelled(word *words, unsigned count)
{
    for (unsigned i = 0; i < count && LEVELLED; i++)
        words[i] = (word){{unmask(words[i])}};
}

/* Keeps the first `count` bytes, and follows them with 01 00 ... 00 if they are fewer than 16. */
static void pad(word block[4], size_t count)
{
    for (size_t i = count / 4; i < 4; i++) {
        unsigned kept = i == count / 4 ? 8 * (count % 4) : 0;
        block[i] = and_public(block[i], ~(0xffffffff << kept));
        if (i == count / 4)
            block[i] = xor_public(block[i], 1u << kept);
    }
}

/* These two are all that sees the key. They are kept apart so that a window can name them. */
__attribute__((noinline)) static void initialise(word state[STATE_WORDS], const aead_call *call,
                                                 const uint32_t **random)
{
    state[0] = xor_public(fresh_zero(random), 0x808c0001);
    state[1] = xor_public(fresh_zero(random), 0x00001000);
    /* With new masks here, the state's are independent of the key's when it is added again. */
    load_key(state + X1, call);
    for (unsigned i = X1; i < X3; i++)
        state[i] = refresh(state[i], random);
    load_block(state + X3, call->nonce, 0, 16);
    permute(state, ROUNDS);
    add_key(state + X3, call);
}

__attribute__((noinline)) static void finalise(word state[STATE_WORDS], const aead_call *call)
{
    add_key(state + X2, call);
    permute(state, ROUNDS);
    add_key(state + X3, call);
}

/* Runs the mode and leaves the tag in x3 and x4. The last block is always short, and may be empty.
 */
static void run(word state[STATE_WORDS], const aead_call *call, int decrypting)
{
    const uint32_t *random = call->random;
    word block[4], other[4];

    initialise(state, call, &random);
    unmask_if_levelled(state, STATE_WORDS);
    for (size_t at = 0; at <= call->ad_bytes && call->ad_bytes; at += 16) {
        size_t left = call->ad_bytes - at, count = left < 16 ? left : 16;
        load_block(block, call->ad, at, count);
        unmask_if_levelled(block, 4);
        pad(block, count);
        add_block(state, block);
        permute(state, BLOCK_ROUNDS);
    }
    state[STATE_WORDS - 1] = xor_public(state[STATE_WORDS - 1], 0x80000000);

    for (size_t at = 0; at <= call->message_bytes; at += 16) {
        size_t left = call->message_bytes - at, count = left < 16 ? left : 16;
        load_block(block, call->input, at, count);
        unmask_if_levelled(block, 4);
        for (unsigned i = 0; i < 4; i++)
            other[i] = xor2(block[i], state[i]);
        store_block(call->output, at, count, other);
        word *plaintext = decrypting ? other : block;
        pad(plaintext, count);
        add_block(state, plaintext);
        if (count == 16)
            permute(state, BLOCK_ROUNDS);
    }
    for (unsigned i = 0; i < STATE_WORDS && LEVELLED; i++)
        state[i] = refresh(state[i], &random);
    finalise(state, call);
}

void aead_encrypt(const aead_call *call)
{
    word state[STATE_WORDS];
    run(state, call, 0);
    store_block(call->output, call->message_bytes, 16, state + X3);
}

uint32_t aead_decrypt(const aead_call *call)
{
    word state[STATE_WORDS];
    run(state, call, 1);
    return check_tag(call, state + X3, call->random + STATE_RANDOM_WORDS);
}
