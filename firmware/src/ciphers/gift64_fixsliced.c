/*
 * GIFT-64 and, with SLICED_BLOCKS, GIFTb-64, fixsliced as in Adomnicai, Najm and Peyrin,
 * "Fixslicing: A New GIFT Representation" (TCHES 2020), sections 4.1 and 5.1 and appendix A.1.
 *
 * The state is four slices of two blocks with their nibbles interleaved: at the start, bit i of
 * cell j of block b is in slice i at the position j3 j2 b j1 j0. Block 1 is spare and holds zeros.
 * Slice 0 never moves, and the others follow it. Its permutation has order 4, so there are four
 * layouts.
 */
#include "bits.h"
#include "gift_sbox.h"

#define ROUNDS 28
#define LAYOUTS 4
_Static_assert(KEY_RANDOM_WORDS == 0 && BLOCK_RANDOM_WORDS == 2 * (SHARES - 1),
               "only the spare block takes randomness");

/* Each round's key and constant are in the layout that the state has after that round. */
static struct {
    word u, v;
} round_keys[ROUNDS];

static const uint32_t round_constants[ROUNDS] = {
    0x22000011, 0x00002299, 0x11118811, 0x880000ff, 0x33111199, 0x990022ee, 0x22119933,
    0x880033bb, 0x22119999, 0x880022ff, 0x11119922, 0x880033cc, 0x33008899, 0x99002299,
    0x33118811, 0x880000ee, 0x33110099, 0x990022aa, 0x22118833, 0x880022bb, 0x22111188,
    0x88002266, 0x00009922, 0x88003300, 0x22008811, 0x00002288, 0x00118811, 0x880000bb,
};

/* From the classical layout to each of the four. */
static const bit_swap to_layout[LAYOUTS][MAX_SWAPS] = {
    {{16, 0x0000ff00}, {7, 0x00aa00aa}, {14, 0x0000cccc}},
    {{2, 0x22222222}, {16, 0x0000ff00}},
    {{2, 0x22222222}, {7, 0x00aa00aa}, {14, 0x0000cccc}},
    {{0, 0}},
};

/* Four rounds on, U has rotated right by 2 and V by 12. Here is that update in each layout. */
static const bit_move update_u[LAYOUTS][MAX_MOVES] = {
    {{15, 0xeeee0000}, {16, 0x0000ffff}, {19, 0x11110000}},
    {{2, 0x11111111}, {22, 0x44444444}, {26, 0x22222222}, {30, 0x88888888}},
    {{13, 0x00888800}, {16, 0xff0000ff}, {17, 0x00777700}},
    {{2, 0x33333333}, {6, 0xcccccccc}},
};

static const bit_move update_v[LAYOUTS][MAX_MOVES] = {
    {{1, 0x77777777}, {29, 0x88888888}},
    {{8, 0xffffffff}},
    {{3, 0x11111111}, {31, 0xeeeeeeee}},
    {{24, 0xffffffff}},
};

/* A 16-bit key word as a slice: each nibble once for each block. */
INLINE word spread(word a)
{
    a = swap_bits(and_public(a, 0x0000ffff), 8, 0x0000ff00);
    a = swap_bits(a, 4, 0x00f000f0);
    return xor2(a, shl(a, 4));
}

void block_set_key(const uint8_t *key, const uint32_t *random)
{
    (void)random;
    UNROLL
    for (unsigned layout = 0; layout < LAYOUTS; layout++) {
        word pair = load_be(key, KEY_BYTES, 3 - layout);
        round_keys[layout].u = swap_network(spread(shr(pair, 16)), to_layout[layout]);
        round_keys[layout].v = swap_network(spread(pair), to_layout[layout]);
    }
    for (unsigned first = LAYOUTS; first < ROUNDS; first += LAYOUTS) {
        UNROLL
        for (unsigned layout = 0; layout < LAYOUTS; layout++) {
            unsigned round = first + layout;
            round_keys[round].u = move_bits(round_keys[round - LAYOUTS].u, update_u[layout]);
            round_keys[round].v = move_bits(round_keys[round - LAYOUTS].v, update_v[layout]);
        }
    }
}

/* What is left of PermBits: slice i turns i columns (within nibbles) or i rows (whole bytes). */
INLINE void perm_bits(word s[4], unsigned layout, int inverse)
{
    static const unsigned width[LAYOUTS] = {4, 32, 4, 32}, step[LAYOUTS] = {1, 8, 3, 24};

    UNROLL
    for (unsigned i = 1; i < 4; i++)
        s[i] = rotate_fields(s[i], width[layout], (inverse ? 4 - i : i) * step[layout]);
}

INLINE void add_round_key(word s[4], unsigned round)
{
    s[0] = xor2(s[0], round_keys[round].v);
    s[1] = xor2(s[1], round_keys[round].u);
    s[3] = xor_public(s[3], round_constants[round]);
}

/*
 * These steps (see exchange()) take a bit to the address i1 i0 : j3 j2 b j1 j0. In GIFT-64 it
 * starts at j3 b : j2 j1 j0 i1 i0, and in GIFTb-64 at i1 b : i0 j3 j2 j1 j0.
 */
#if SLICED_BLOCKS
static const unsigned transposition[][2] = {{0, 2}, {0, 3}, {0, 4}};
#else
static const unsigned transposition[][2] = {{1, 4}, {1, 3}, {1, 1}, {0, 2}, {0, 0}};
#endif
#define STEPS (sizeof transposition / sizeof transposition[0])

INLINE void pack(word s[4], const uint8_t *block, const uint32_t *random)
{
    word first = load_be(block, BLOCK_BYTES, 0), second = load_be(block, BLOCK_BYTES, 1);
    s[0] = SLICED_BLOCKS ? ror(first, 16) : second;
    s[2] = SLICED_BLOCKS ? ror(second, 16) : first;
    s[1] = fresh_zero(&random);
    s[3] = fresh_zero(&random);
    UNROLL
    for (unsigned i = 0; i < STEPS; i++)
        exchange(s, 4, transposition[i][0], transposition[i][1]);
}

INLINE void unpack(uint8_t *block, word s[4])
{
    UNROLL
    for (unsigned i = 1; i <= STEPS; i++)
        exchange(s, 4, transposition[STEPS - i][0], transposition[STEPS - i][1]);
    store_be(block, BLOCK_BYTES, 0, SLICED_BLOCKS ? ror(s[0], 16) : s[2]);
    store_be(block, BLOCK_BYTES, 1, SLICED_BLOCKS ? ror(s[2], 16) : s[0]);
}

#include "gift_rounds.h"
