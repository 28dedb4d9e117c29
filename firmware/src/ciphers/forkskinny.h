/*
 * ForkSkinny (Andreeva and others): Skinny's rounds, which fork into two branches. The state is a
 * 4 by 4 matrix of cells, filled row by row. A cell is a byte or, high one first, a nibble.
 *
 *                              +------------ C1 rounds ------------> C1
 *     input -- trunk rounds ---+
 *                              +-- branch constant -- C0 rounds ---> C0
 *
 * One tweakey schedule runs through the trunk, then C1's branch, then C0's. The build defines
 * BLOCK_BYTES, TWEAKEY_BYTES, TRUNK_ROUNDS and BRANCH_ROUNDS.
 *
 * The rounds that are marked for --window lead from a call's input to its first output: to C1, or
 * from C0 back to the input. So every call has as many, whichever outputs it gives.
 */
#ifndef FORKSKINNY_H
#define FORKSKINNY_H

#include <stddef.h>
#include <stdint.h>

#define CELL_BITS (BLOCK_BYTES / 2)
#define BLOCK_WORDS (BLOCK_BYTES / 4)
#define ARRAYS ((TWEAKEY_BYTES + BLOCK_BYTES - 1) / BLOCK_BYTES)
#define C0_START (TRUNK_ROUNDS + BRANCH_ROUNDS)
#define ALL_ROUNDS (C0_START + BRANCH_ROUNDS)

typedef union {
    uint8_t bytes[BLOCK_BYTES];
    uint32_t words[BLOCK_WORDS];
} fork_block;

/* TK1, TK2 and perhaps TK3. Zeros follow the first TWEAKEY_BYTES. */
typedef union {
    uint8_t bytes[ARRAYS * BLOCK_BYTES];
    uint32_t words[ARRAYS * BLOCK_WORDS];
} fork_tweakey;

/* Gives C1 and, if `both`, replaces the input in `block` by C0. */
void forkskinny_encrypt(fork_block *block, fork_block *c1, const fork_tweakey *tweakey, int both);

/* Gives C1, and replaces C0 in `block` by the input. */
void forkskinny_invert(fork_block *block, fork_block *c1, const fork_tweakey *tweakey);

#endif
