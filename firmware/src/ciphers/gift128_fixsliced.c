/*
 * GIFT-128 and, with SLICED_BLOCKS, GIFTb-128, fixsliced as in Adomnicai, Najm and Peyrin,
 * "Fixslicing: A New GIFT Representation" (TCHES 2020), sections 4.2 and 5.2 and appendix A.2.
 *
 * The state is four slices. At the start, bit j of slice i is bit i of cell j. Slice 3 never
 * moves: its permutation P3 is left out, and the other slices follow it. After r rounds every slice
 * is thus the classical one with P3 undone r times. P3 has order 5, so there are five layouts, and
 * the classical one returns after every fifth round.
 */
#include "bits.h"
#include "gift_sbox.h"

#define ROUNDS 40
#define LAYOUTS 5
_Static_assert(KEY_RANDOM_WORDS == 0 && BLOCK_RANDOM_WORDS == 0, "GIFT-128 takes no randomness");

/* Each round's key and constant are in the layout that the state has after that round. */
static struct {
    word u, v;
} round_keys[ROUNDS];

static const uint32_t round_constants[ROUNDS] = {
    0x10000008, 0x80018000, 0x54000002, 0x01010181, 0x8000001f, 0x10888880, 0x6001e000, 0x51500002,
    0x03030180, 0x8000002f, 0x10088880, 0x60016000, 0x41500002, 0x03030080, 0x80000027, 0x10008880,
    0x4001e000, 0x11500002, 0x03020180, 0x8000002b, 0x10080880, 0x60014000, 0x01400002, 0x02020080,
    0x80000021, 0x10000080, 0x0001c000, 0x51000002, 0x03010180, 0x8000002e, 0x10088800, 0x60012000,
    0x40500002, 0x01030080, 0x80000006, 0x10008808, 0xc001a000, 0x14500002, 0x01020181, 0x8000001a,
};

/* From the classical layout to each of the five. */
static const bit_swap to_layout[LAYOUTS][MAX_SWAPS] = {
    {{3, 0x11111111}, {6, 0x03030303}, {9, 0x00550055}, {18, 0x00003333}},
    {{3, 0x11111111}, {6, 0x03030303}, {12, 0x000f000f}, {24, 0x000000ff}},
    {{3, 0x11111111}, {3, 0x0a0a0a0a}, {9, 0x00550055}, {15, 0x0000aaaa}},
    {{3, 0x11111111}, {3, 0x0a0a0a0a}, {6, 0x00cc00cc}, {12, 0x0000f0f0}},
    {{0, 0}},
};

/* The key update rotates a word's halves right by 2 and 12. Here it is, twice, in each layout. */
static const bit_move double_update[LAYOUTS][MAX_MOVES] = {
    {{1, 0x44444444}, {15, 0x22220000}, {16, 0x00003333}, {17, 0x11110000}, {31, 0x88888888}},
    {{4, 0x0f000f00}, {6, 0x00030003}, {28, 0xf000f000}, {30, 0x00fc00fc}},
    {{16, 0x55555555}, {24, 0xaaaaaaaa}},
    {{1, 0x70707070}, {2, 0x03030303}, {29, 0x80808080}, {30, 0x0c0c0c0c}},
    {{4, 0x0fff0000}, {8, 0x000000ff}, {20, 0xf0000000}, {24, 0x0000ff00}},
};

/* clang-format off */
static const bit_move triple_update[LAYOUTS][MAX_MOVES] = {
    {{15, 0x88880000}, {16, 0x0000cccc}, {17, 0x44440000},
     {23, 0x22222200}, {24, 0x00000033}, {25, 0x11111100}},
    {{5, 0x00070007}, {6, 0x03000300}, {29, 0x00f800f8}, {30, 0xfc00fc00}},
    {{20, 0xaaaaaaaa}, {24, 0x55555555}},
    {{1, 0x07070707}, {13, 0x80800000}, {14, 0x0000c0c0},
     {17, 0x70700000}, {18, 0x00003030}, {29, 0x08080808}},
    {{4, 0x00000fff}, {6, 0x03ff0000}, {20, 0x0000f000}, {22, 0xfc000000}},
};
/* clang-format on */

void block_set_key(const uint8_t *key, const uint32_t *random)
{
    static const bit_move update[MAX_MOVES] = {
        {2, 0x3fff0000}, {18, 0xc0000000}, {12, 0x0000000f}, {28, 0x0000fff0}};
    (void)random;

    /* Ten rounds of the classical schedule bring every key word to every layout. */
    word k0 = load_be(key, KEY_BYTES, 0), k1 = load_be(key, KEY_BYTES, 1);
    word k2 = load_be(key, KEY_BYTES, 2), k3 = load_be(key, KEY_BYTES, 3);
    for (unsigned first = 0; first < 10; first += LAYOUTS) {
        UNROLL
        for (unsigned layout = 0; layout < LAYOUTS; layout++) {
            round_keys[first + layout].u = swap_network(k1, to_layout[layout]);
            round_keys[first + layout].v = swap_network(k3, to_layout[layout]);
            word updated = move_bits(k3, update);
            k3 = k2, k2 = k1, k1 = k0, k0 = updated;
        }
    }

    /* Ten rounds on, U and V have changed places and been updated twice and thrice (table 8). */
    for (unsigned first = 10; first < ROUNDS; first += LAYOUTS) {
        UNROLL
        for (unsigned layout = 0; layout < LAYOUTS; layout++) {
            unsigned round = first + layout;
            round_keys[round].u = move_bits(round_keys[round - 10].v, triple_update[layout]);
            round_keys[round].v = move_bits(round_keys[round - 10].u, double_update[layout]);
        }
    }
}

/* What is left of PermBits. In four layouts, slice i rotates its fields by i + 1 steps. */
INLINE void perm_bits(word s[4], unsigned layout, int inverse)
{
    static const unsigned width[LAYOUTS] = {4, 16, 0, 8, 32}, step[LAYOUTS] = {1, 4, 0, 6, 24};

    if (layout == 2) {
        s[0] = ror(swap_bits(s[0], 1, inverse ? 0x55550000 : 0x00005555), 16);
        s[1] = swap_bits(s[1], 1, 0x55555555);
        s[2] = ror(swap_bits(s[2], 1, inverse ? 0x00005555 : 0x55550000), 16);
        return;
    }
    UNROLL
    for (unsigned i = 0; i < 3; i++)
        s[i] = rotate_fields(s[i], width[layout], (inverse ? 3 - i : i + 1) * step[layout]);
}

INLINE void add_round_key(word s[4], unsigned round)
{
    s[1] = xor2(s[1], round_keys[round].v);
    s[2] = xor2(s[2], round_keys[round].u);
    s[3] = xor_public(s[3], round_constants[round]);
}

/*
 * A GIFT-128 block has bit i of cell j at the address j4 j3 : j2 j1 j0 i1 i0 (see exchange()). Five
 * steps move it to i0 i1 : j4 j3 j2 j1 j0.
 */
static const unsigned transposition[5][2] = {{0, 3}, {0, 1}, {1, 4}, {1, 2}, {1, 0}};

INLINE void pack(word s[4], const uint8_t *block, const uint32_t *random)
{
    word w[4];
    (void)random;
    UNROLL
    for (unsigned i = 0; i < 4; i++)
        w[i] = load_be(block, BLOCK_BYTES, SLICED_BLOCKS ? i : 3 - i);
    UNROLL
    for (int i = 0; i < (SLICED_BLOCKS ? 0 : 5); i++)
        exchange(w, 4, transposition[i][0], transposition[i][1]);
    s[0] = w[0], s[1] = w[SLICED_BLOCKS ? 1 : 2], s[2] = w[SLICED_BLOCKS ? 2 : 1], s[3] = w[3];
}

INLINE void unpack(uint8_t *block, const word s[4])
{
    word w[4] = {s[0], s[SLICED_BLOCKS ? 1 : 2], s[SLICED_BLOCKS ? 2 : 1], s[3]};
    UNROLL
    for (int i = 0; i < (SLICED_BLOCKS ? 0 : 5); i++)
        exchange(w, 4, transposition[4 - i][0], transposition[4 - i][1]);
    UNROLL
    for (unsigned i = 0; i < 4; i++)
        store_be(block, BLOCK_BYTES, SLICED_BLOCKS ? i : 3 - i, w[i]);
}

#include "gift_rounds.h"
