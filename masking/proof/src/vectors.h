/* Vectors over GF(2), as core/gf2.py has them, in memory that is freed all at once. */
#ifndef VECTORS_H
#define VECTORS_H

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

enum { NONE = -1 };

/* When an arena would pass its limit, or there is no memory, it jumps to `full`. */
typedef struct Chunk Chunk;
typedef struct Arena {
    Chunk *chunks;
    struct Arena *spare; /* for the steps of an elimination, if the arena has any */
    size_t used, total;
    uint64_t work; /* all the bytes that it has handed out, which time is in proportion to */
    jmp_buf *full;
} Arena;

void *allocate(Arena *arena, size_t bytes);
void *allocate_zeros(Arena *arena, size_t bytes);
/* `empty` keeps some memory for the next use. */
void empty(Arena *arena);
void release(Arena *arena);

/* Words `first` and up, of which the first and the last are not zero. NULL is the zero vector. */
typedef struct {
    int32_t first, count;
    uint64_t words[];
} Vector;

const Vector *unit(Arena *arena, int index);
const Vector *copy(Arena *arena, const Vector *a);
const Vector *sum(Arena *arena, const Vector *a, const Vector *b);
int are_equal(const Vector *a, const Vector *b);
uint64_t hash_of(const Vector *a, uint64_t hash);
/* The index of the highest bit, and of the highest below `above`, or NONE. */
int highest(const Vector *a);
int next_below(const Vector *a, int above);

/* A set that can change, with room for some number of variables. */
Vector *new_set(Arena *arena, int variables);
void add_all(Vector *set, const Vector *members);
int has(const Vector *a, int index);
/* The set as a vector, and the part of `a` that is in it or that is not. */
const Vector *members_of(Arena *arena, const Vector *set);
const Vector *within(Arena *arena, const Vector *a, const Vector *set);
const Vector *outside(Arena *arena, const Vector *a, const Vector *set);

/* Gaussian elimination. Each row has a vector that picks its pivot, and two that go along. */
typedef struct {
    const Vector *key, *along[2];
} Row;
typedef struct {
    Arena *arena;
    Row *pivots; /* a hash table, by the key's highest bit */
    int slots, rank;
} Echelon;

Echelon new_echelon(Arena *arena, int most_rows);
/* Cancels the row's key with earlier rows. If some of it is left, the row becomes a pivot and the
 * result is 0. Otherwise the result is 1, and the row is the XOR in which the keys cancel. */
int cancels(Echelon *echelon, Row *row);
/* A vector's coordinates in a basis that grows, as `Gf2Basis.coordinates` gives them. */
const Vector *coordinates(Echelon *basis, const Vector *a);

#endif
