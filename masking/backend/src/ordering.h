/* The search for an order that spills little. ../ordering.py fills in the arrays. */
#ifndef ORDERING_H
#define ORDERING_H

#include <stdint.h>

/* A piece has at most so many operations, which may come in any order that their `needs` allow. */
enum { PIECE = 256, PIECE_WORDS = PIECE / 64, MOST_HELD = 32, OPERANDS = 3 };

typedef struct {
    uint64_t words[PIECE_WORDS];
} Set;

/* Its operands and its result are values, or -1. */
typedef struct {
    Set needs;
    int32_t operands[OPERANDS], result;
} Operation;

/* `later_use` counts from the start of the piece, and is -1 if nothing after the piece needs it. */
typedef struct {
    Set users;
    int32_t later_use, is_held;
} Value;

/* Writes the order, and the values that are then held. It returns 0 if there is no memory. */
int find_order(const Operation *operations, int count, Value *values, int value_count, int capacity,
               int width, int32_t *order);

#endif
