#include "vectors.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 18, MOST_BYTES = 1 << 27 };

struct Chunk {
    Chunk *next;
    size_t size;
    uint64_t words[];
};

void *allocate(Arena *arena, size_t bytes)
{
    bytes = (bytes + 7) / 8 * 8;
    if (!arena->chunks || arena->used + bytes > arena->chunks->size) {
        size_t size = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
        Chunk *chunk = arena->total + size > MOST_BYTES ? NULL : malloc(sizeof *chunk + size);
        if (!chunk)
            longjmp(*arena->full, 1);
        chunk->next = arena->chunks, chunk->size = size;
        arena->chunks = chunk, arena->used = 0, arena->total += size;
    }
    arena->used += bytes, arena->work += bytes;
    return (char *)arena->chunks->words + arena->used - bytes;
}

void *allocate_zeros(Arena *arena, size_t bytes)
{
    return memset(allocate(arena, bytes), 0, bytes);
}

void empty(Arena *arena)
{
    while (arena->chunks && arena->chunks->next) {
        Chunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    arena->used = 0;
    arena->total = arena->chunks ? arena->chunks->size : 0;
}

void release(Arena *arena)
{
    empty(arena);
    free(arena->chunks);
    *arena = (Arena){.full = arena->full};
}

static Vector *blank(Arena *arena, int first, int count)
{
    Vector *made = allocate(arena, sizeof *made + count * sizeof *made->words);
    made->first = first, made->count = count;
    return made;
}

static const Vector *trimmed(Vector *a)
{
    int zeros = 0;
    while (a->count && !a->words[a->count - 1])
        a->count--;
    if (!a->count)
        return NULL;
    while (!a->words[zeros])
        zeros++;
    if (zeros) {
        a->first += zeros, a->count -= zeros;
        memmove(a->words, a->words + zeros, a->count * sizeof *a->words);
    }
    return a;
}

static uint64_t word_at(const Vector *a, int at)
{
    return a && at >= a->first && at < a->first + a->count ? a->words[at - a->first] : 0;
}

const Vector *unit(Arena *arena, int index)
{
    Vector *made = blank(arena, index / 64, 1);
    made->words[0] = (uint64_t)1 << index % 64;
    return made;
}

const Vector *copy(Arena *arena, const Vector *a)
{
    return a ? members_of(arena, a) : NULL;
}

const Vector *sum(Arena *arena, const Vector *a, const Vector *b)
{
    if (!a || !b)
        return a ? a : b;
    if (a == b)
        return NULL;
    int first = a->first < b->first ? a->first : b->first;
    int end_a = a->first + a->count, end_b = b->first + b->count;
    Vector *made = blank(arena, first, (end_a > end_b ? end_a : end_b) - first);
    memset(made->words, 0, made->count * sizeof *made->words);
    memcpy(made->words + a->first - first, a->words, a->count * sizeof *a->words);
    for (int i = 0; i < b->count; i++)
        made->words[b->first - first + i] ^= b->words[i];
    return trimmed(made);
}

int are_equal(const Vector *a, const Vector *b)
{
    if (!a || !b || a == b)
        return a == b;
    return a->first == b->first && a->count == b->count &&
           !memcmp(a->words, b->words, a->count * sizeof *a->words);
}

uint64_t hash_of(const Vector *a, uint64_t hash)
{
    hash = (hash + (a ? a->first + 1 : 0)) * 0x9e3779b97f4a7c15u;
    for (int i = 0; a && i < a->count; i++)
        hash = (hash ^ hash >> 31 ^ a->words[i] ^ a->words[i] >> 32) * 0x9e3779b97f4a7c15u;
    return hash;
}

static int top_bit(uint64_t word)
{
#ifdef __GNUC__
    return 63 - __builtin_clzll(word);
#else
    int bit = 0;
    while (word >>= 1)
        bit++;
    return bit;
#endif
}

int highest(const Vector *a)
{
    return a ? next_below(a, 64 * (a->first + a->count)) : NONE;
}

int next_below(const Vector *a, int above)
{
    for (int at = above / 64; at >= a->first; at--) {
        uint64_t word = word_at(a, at);
        if (at == above / 64)
            word &= ((uint64_t)1 << above % 64) - 1;
        if (word)
            return 64 * at + top_bit(word);
    }
    return NONE;
}

Vector *new_set(Arena *arena, int variables)
{
    Vector *set = blank(arena, 0, variables / 64 + 1);
    memset(set->words, 0, set->count * sizeof *set->words);
    return set;
}

void add_all(Vector *set, const Vector *members)
{
    for (int i = 0; members && i < members->count; i++)
        set->words[members->first + i] |= members->words[i];
}

int has(const Vector *a, int index)
{
    return word_at(a, index / 64) >> index % 64 & 1;
}

const Vector *members_of(Arena *arena, const Vector *set)
{
    Vector *made = blank(arena, set->first, set->count);
    memcpy(made->words, set->words, set->count * sizeof *set->words);
    return trimmed(made);
}

static const Vector *masked(Arena *arena, const Vector *a, const Vector *set, uint64_t flip)
{
    if (!a)
        return NULL;
    Vector *made = blank(arena, a->first, a->count);
    for (int i = 0; i < a->count; i++)
        made->words[i] = a->words[i] & (word_at(set, a->first + i) ^ flip);
    return trimmed(made);
}

const Vector *within(Arena *arena, const Vector *a, const Vector *set)
{
    return masked(arena, a, set, 0);
}

const Vector *outside(Arena *arena, const Vector *a, const Vector *set)
{
    return masked(arena, a, set, ~(uint64_t)0);
}

Echelon new_echelon(Arena *arena, int most_rows)
{
    int slots = 4;
    while (slots < 2 * most_rows)
        slots *= 2;
    return (Echelon){arena, allocate_zeros(arena, slots * sizeof(Row)), slots, 0};
}

static Row *slot_for(const Echelon *echelon, int bit)
{
    for (uint32_t at = (uint32_t)bit * 0x9e3779b9u >> 8;; at++) {
        Row *slot = &echelon->pivots[at & (echelon->slots - 1)];
        if (!slot->key || highest(slot->key) == bit)
            return slot;
    }
}

/* The free slot for what is left of the row's key, or NULL if nothing is. */
static Row *reduce(const Echelon *echelon, Row *row)
{
    Arena *spare = echelon->arena->spare;
    Row *pivot = NULL;
    int steps = 0;
    for (; row->key && (pivot = slot_for(echelon, highest(row->key)))->key; steps++) {
        row->key = sum(spare, row->key, pivot->key);
        for (int i = 0; i < 2; i++)
            row->along[i] = sum(spare, row->along[i], pivot->along[i]);
    }
    if (steps) {
        *row = (Row){copy(echelon->arena, row->key),
                     {copy(echelon->arena, row->along[0]), copy(echelon->arena, row->along[1])}};
        empty(spare);
    }
    return row->key ? pivot : NULL;
}

int cancels(Echelon *echelon, Row *row)
{
    Row *slot = reduce(echelon, row);
    if (slot) {
        *slot = *row;
        echelon->rank++;
    }
    return !slot;
}

const Vector *coordinates(Echelon *basis, const Vector *a)
{
    Row row = {a, {NULL, NULL}}, *slot = reduce(basis, &row);
    if (!slot)
        return row.along[0];
    const Vector *own = unit(basis->arena, basis->rank++);
    *slot = (Row){row.key, {sum(basis->arena, row.along[0], own), NULL}};
    return own;
}
