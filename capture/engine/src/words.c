/* The pool of vectors, and arithmetic on words that differ between lanes. */
#include <stdlib.h>

#include "machine.h"

#define CHUNK_VECTORS 64
#define CACHE_LINE 64

/* A chunk starts with the pointer to the one before. Its vectors follow, aligned. */
static void grow(Machine *m)
{
    void **chunk = malloc(sizeof(void *) + CACHE_LINE + CHUNK_VECTORS * sizeof(Vector));
    if (!chunk)
        fail(m, FAULT_NO_MEMORY, 0);
    *chunk = m->chunks;
    m->chunks = chunk;
    char *start = (char *)(chunk + 1);
    Vector *vectors = (Vector *)(start + (CACHE_LINE - (uintptr_t)start % CACHE_LINE));
    for (int i = 0; i < CHUNK_VECTORS; i++) {
        vectors[i].next = m->free;
        m->free = &vectors[i];
    }
}

/* The most recently freed comes first, so the working set stays in the first-level cache. */
Vector *new_vector(Machine *m)
{
    if (!m->free)
        grow(m);
    Vector *vector = m->free;
    m->free = vector->next;
    vector->holders = 0;
    vector->released = 0;
    vector->taint = (Taint){0};
    vector->doubtful = 1;
    vector->next = m->doubtful;
    m->doubtful = vector;
    return vector;
}

/* Frees the doubtful vectors that have no holder. */
void sweep(Machine *m)
{
    for (Vector *vector = m->doubtful, *next; vector; vector = next) {
        next = vector->next;
        vector->doubtful = 0;
        if (!vector->holders) {
            vector->next = m->free;
            m->free = vector;
        }
    }
    m->doubtful = NULL;
}

void free_all_vectors(Machine *m)
{
    while (m->chunks) {
        void *chunk = m->chunks;
        m->chunks = *(void **)chunk;
        free(chunk);
    }
    m->free = m->doubtful = NULL;
}

#define SET_OF(name) (1u << LANE_##name)
static const unsigned commutative =
    SET_OF(AND) | SET_OF(ORR) | SET_OF(EOR) | SET_OF(ADD) | SET_OF(MUL) | SET_OF(EQUAL);
static const unsigned ignores_zero = SET_OF(BIC) | SET_OF(ORR) | SET_OF(EOR) | SET_OF(ADD) |
                                     SET_OF(SUB) | SET_OF(LSL) | SET_OF(LSR) | SET_OF(ASR) |
                                     SET_OF(ROR);

Word apply_to_lanes(Machine *m, LaneOperation operation, Word a, Word b)
{
    if (!a.vector && ((commutative >> operation) & 1)) {
        Word swapped = a;
        a = b;
        b = swapped;
    }
    if (!b.vector && b.value == 0 && ((ignores_zero >> operation) & 1))
        return a;
    if (!a.vector) {
        a.vector = new_vector(m);
        for (int i = 0; i < MAX_LANES; i++)
            a.vector->lane[i] = a.value;
    }
    Vector *result = new_vector(m);
    if (b.vector)
        m->kernels->with_lanes[operation](result->lane, a.vector->lane, b.vector->lane, m->lanes);
    else
        m->kernels->with_constant[operation](result->lane, a.vector->lane, b.value, m->lanes);
    return m->tracker ? track_operation(m, operation, a, b, result) : varying(result);
}

/* `chosen` in the lanes where the mask is all ones, `other` where it is zero. */
Word blend(Machine *m, Word mask, Word chosen, Word other)
{
    if (!mask.vector)
        return mask.value ? chosen : other;
    if (chosen.vector == other.vector && (chosen.vector || chosen.value == other.value))
        return other;
    Word difference = apply(m, LANE_AND, mask, apply(m, LANE_EOR, chosen, other));
    return apply(m, LANE_EOR, difference, other);
}

/* The same word, as a plain value if the running group's lanes all agree on it, and if
 * tracking knows of no input that would not. */
Word collapse_if_uniform(const Machine *m, Word word)
{
    const Group *g = &m->group;
    if (!word.vector || word.vector->taint.unknown)
        return word;
    uint32_t value = word.vector->lane[g->first];
    for (int i = g->first + 1; i < m->lanes && g->size > 1; i++)
        if (g->member[i] && word.vector->lane[i] != value)
            return word;
    return (Word){NULL, value, word.writer};
}
