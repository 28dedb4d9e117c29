/*
 * A beam search over the order of a piece's operations. When registers run out, it gives up the
 * value that the given order needs furthest ahead. An order costs as many values as it gives up.
 */
#include "ordering.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Set done, ready;
    uint64_t key;
    int32_t evictions, held_count, held[MOST_HELD + OPERANDS];
    /* The sum of the done operations' places in the given order. */
    int32_t places;
    uint8_t order[PIECE];
} Partial;

typedef struct {
    uint64_t rank;
    int32_t parent, operation;
} Extension;

typedef struct {
    const Operation *operations;
    const Value *values;
    int count, capacity;
    Set followers[PIECE];
} Piece;

static void add(Set *set, int member)
{
    set->words[member / 64] |= (uint64_t)1 << member % 64;
}

/* The first member of `set` that is not in `without`, from `start` on, or PIECE. */
static int first_from(const Set *set, const Set *without, int start)
{
    for (int at = start; at < PIECE;) {
        uint64_t rest = (set->words[at / 64] & ~without->words[at / 64]) >> at % 64;
        if (!rest) {
            at += 64 - at % 64;
            continue;
        }
        for (; !(rest & 0xff); rest >>= 8)
            at += 8;
        for (; !(rest & 1); rest >>= 1)
            at++;
        return at;
    }
    return PIECE;
}

static int is_within(const Set *set, const Set *other)
{
    uint64_t outside = 0;
    for (int word = 0; word < PIECE_WORDS; word++)
        outside |= set->words[word] & ~other->words[word];
    return !outside;
}

static int is_live(const Piece *piece, int value, const Set *done)
{
    return piece->values[value].later_use >= 0 || !is_within(&piece->values[value].users, done);
}

static int place_of(const Partial *partial, int value)
{
    for (int at = 0; at < partial->held_count; at++)
        if (partial->held[at] == value)
            return at;
    return -1;
}

static uint64_t key_of(int operation)
{
    uint64_t key = (operation + 1) * 0x9e3779b97f4a7c15u;
    return (key ^ key >> 31) * 0xbf58476d1ce4e5b9u;
}

/* The fewest evictions come first, then the fewest registers, and then the given order. */
static uint64_t rank_of(const Piece *piece, const Partial *partial, int at)
{
    const Operation *operation = &piece->operations[at];
    Set done = partial->done;
    int held = partial->held_count, ended = 0;
    add(&done, at);
    for (int i = 0; i < OPERANDS && operation->operands[i] >= 0; i++) {
        held += place_of(partial, operation->operands[i]) < 0;
        ended += !is_live(piece, operation->operands[i], &done);
    }
    int evictions = held > piece->capacity ? held - piece->capacity : 0;
    held += (operation->result >= 0) - ended - evictions;
    if (held > piece->capacity)
        held--, evictions++;
    uint64_t cost = (uint64_t)partial->evictions + evictions + held;
    return cost << 48 | (uint64_t)(partial->evictions + evictions) << 32 | (partial->places + at);
}

static void hold(const Piece *piece, Partial *partial, int value, const Operation *operation)
{
    if (value < 0 || place_of(partial, value) >= 0)
        return;
    if (partial->held_count < piece->capacity) {
        partial->held[partial->held_count++] = value;
        return;
    }
    int victim = 0, furthest = -1;
    for (int at = 0; at < partial->held_count; at++) {
        const Value *held = &piece->values[partial->held[at]];
        int next = first_from(&held->users, &partial->done, 0), is_operand = 0;
        next = next < PIECE ? next : held->later_use;
        for (int i = 0; i < OPERANDS; i++)
            is_operand |= operation->operands[i] == partial->held[at];
        if (!is_operand && next > furthest)
            furthest = next, victim = at;
    }
    partial->held[victim] = value;
    partial->evictions++;
}

static void extend(const Piece *piece, Partial *partial, int at, int length)
{
    const Operation *operation = &piece->operations[at];
    for (int i = 0; i < OPERANDS; i++)
        hold(piece, partial, operation->operands[i], operation);
    add(&partial->done, at);
    for (int held = partial->held_count - 1; held >= 0; held--)
        if (!is_live(piece, partial->held[held], &partial->done))
            partial->held[held] = partial->held[--partial->held_count];
    hold(piece, partial, operation->result, operation);
    const Set *followers = &piece->followers[at];
    for (int next = at; (next = first_from(followers, &partial->done, next + 1)) < PIECE;)
        if (is_within(&piece->operations[next].needs, &partial->done))
            add(&partial->ready, next);
    partial->key ^= key_of(at);
    partial->places += at;
    partial->order[length] = at;
}

static int compare(const void *one, const void *other)
{
    const Extension *a = one, *b = other;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return a->parent != b->parent ? a->parent - b->parent : a->operation - b->operation;
}

/* Returns how many orders there are in `next`. Of those that have done the same, the best stays. */
static int advance(const Piece *piece, const Partial *beam, int count, Partial *next, int width,
                   Extension *extensions, int length)
{
    int listed = 0, kept = 0;
    for (int parent = 0; parent < count; parent++) {
        const Partial *partial = &beam[parent];
        for (int at = -1; (at = first_from(&partial->ready, &partial->done, at + 1)) < PIECE;)
            extensions[listed++] = (Extension){rank_of(piece, partial, at), parent, at};
    }
    qsort(extensions, listed, sizeof *extensions, compare);
    for (const Extension *each = extensions; each < extensions + listed && kept < width; each++) {
        uint64_t key = beam[each->parent].key ^ key_of(each->operation);
        int twin = 0;
        while (twin < kept && next[twin].key != key)
            twin++;
        if (twin == kept) {
            next[kept] = beam[each->parent];
            extend(piece, &next[kept++], each->operation, length);
        }
    }
    return kept;
}

static void begin(Piece *piece, Partial *partial, int value_count)
{
    const Set none = {{0}};
    for (int at = 0; at < piece->count; at++) {
        const Set *needs = &piece->operations[at].needs;
        for (int earlier = -1; (earlier = first_from(needs, &none, earlier + 1)) < PIECE;)
            add(&piece->followers[earlier], at);
        if (is_within(needs, &none))
            add(&partial->ready, at);
    }
    for (int value = 0; value < value_count && partial->held_count < piece->capacity; value++)
        if (piece->values[value].is_held)
            partial->held[partial->held_count++] = value;
}

int find_order(const Operation *operations, int count, Value *values, int value_count, int capacity,
               int width, int32_t *order)
{
    Piece *piece = calloc(1, sizeof *piece);
    Partial *beams = calloc(2 * width, sizeof *beams);
    Extension *extensions = malloc((size_t)width * PIECE * sizeof *extensions);
    int has_memory = piece && beams && extensions;
    if (has_memory) {
        piece->operations = operations, piece->values = values;
        piece->count = count, piece->capacity = capacity;
        begin(piece, beams, value_count);
        for (int length = 0, kept = 1; length < count; length++)
            kept = advance(piece, beams + length % 2 * width, kept,
                           beams + (length + 1) % 2 * width, width, extensions, length);
        const Partial *best = beams + count % 2 * width;
        for (int at = 0; at < count; at++)
            order[at] = best->order[at];
        for (int value = 0; value < value_count; value++)
            values[value].is_held = place_of(best, value) >= 0;
    }
    free(piece);
    free(beams);
    free(extensions);
    return has_memory;
}
