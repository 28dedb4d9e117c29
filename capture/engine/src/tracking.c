/*
 * Tracking secrets bit by bit. The rules read only the bits that no input can change, so they hold
 * for every input that takes the same path, whatever the lanes happen to hold.
 */
#include <stdlib.h>
#include <string.h>

#include "machine.h"

#define ALL 0xffffffffu
/* After so many checks, an instruction that has been shown to differ adds no more. */
#define EARLY_CHECKS 4096
/* A public word with no more values than this is a branch in all but name. */
#define GATE_VALUES 4

static Taint taint_of(Word word)
{
    return word.vector ? word.vector->taint : (Taint){0};
}

/* A load or a store that has been checked to lie in RAM. */
void track_access(Machine *m, uint32_t address, uint32_t width, int write)
{
    uint8_t *uses = m->tracker->uses + (address - m->ram_start);
    for (uint32_t i = 0; i < width; i++) {
        if (write)
            uses[i] |= USE_WRITTEN | USE_WRITTEN_NOW;
        else if (!(uses[i] & USE_WRITTEN_NOW))
            uses[i] |= USE_READ_FIRST;
    }
}

void track_end_of_call(Machine *m)
{
    uint8_t *uses = m->tracker->uses;
    for (uint32_t at = 0; at < m->ram_size; at++) {
        int varies = ((taint_of(m->ram[at / 4]).unknown >> (8 * (at % 4))) & 0xff) != 0;
        uses[at] = (uint8_t)((uses[at] & USE_KEPT) | (varies ? USE_VARYING : 0));
    }
}

/* Returns the term's number, or 0, which is opaque, if there is no room. */
static uint32_t add_term(Tracker *t, Term term)
{
    if (t->term_count >= t->term_limit)
        return 0;
    t->terms[t->term_count] = term;
    return t->term_count++;
}

static uint32_t term_of(Tracker *t, Word word)
{
    Taint taint = taint_of(word);
    return taint.unknown ? taint.term
                         : add_term(t, (Term){TERM_CONSTANT, 0, 0, 0, in_lane(word, 0)});
}

/* Gives the result of an operation its taint and its term. */
static Word settle(Machine *m, Vector *result, Taint taint, uint32_t kind, Word a, Word b)
{
    Tracker *t = m->tracker;
    if (!taint.unknown)
        return collapse_if_uniform(m, varying(result));
    Term term = {kind, 0, 0, taint.unknown, result->lane[0]};
    if (kind != TERM_OPAQUE)
        term.a = term_of(t, a), term.b = term_of(t, b);
    taint.term = add_term(t, term);
    taint.sources = taint.secret ? taint.sources : 0;
    result->taint = taint;
    return varying(result);
}

/* One operand: the bits that are being followed, and those that can be 1 and can be 0. */
typedef struct {
    uint32_t marked, ones, zeros;
} Bits;

static Bits bits_of(Word word, uint32_t marked)
{
    uint32_t value = in_lane(word, 0), unknown = taint_of(word).unknown;
    return (Bits){marked, value | unknown, ~value | unknown};
}

/* The bits of the result that the marked bits can change. */
static uint32_t spread(Machine *m, LaneOperation operation, Bits a, Bits b)
{
    uint32_t either = a.marked | b.marked;
    if (operation == LANE_BIC || operation == LANE_ORN)
        b = (Bits){b.marked, b.zeros, b.ones};
    switch (operation) {
    case LANE_AND:
    case LANE_BIC:
        return (a.marked & b.ones) | (b.marked & a.ones);
    case LANE_ORR:
    case LANE_ORN:
        return (a.marked & b.zeros) | (b.marked & a.zeros);
    case LANE_EOR:
        return either;
    case LANE_ADD: /* a carry goes no further than it does from the largest to the smallest sum */
        return (either | (0 - either)) & ((a.ones & a.zeros) | (b.ones & b.zeros) |
                                          ((a.ones + b.ones) ^ (~a.zeros + ~b.zeros)));
    case LANE_SUB:
        return either | (0 - either);
    case LANE_MUL:
        return a.ones && b.ones ? either | (0 - either) : 0;
    case LANE_EQUAL:
        return either && !(~a.zeros & ~b.ones) && !(~b.zeros & ~a.ones) ? ALL : 0;
    default: /* the bits only move */
        if (b.ones & b.zeros)
            return either && a.ones ? ALL : 0;
        return apply_constant(m, operation, uniform(a.marked), b.ones).value;
    }
}

static int has_few_values(const Machine *m, const Vector *vector)
{
    uint32_t values[GATE_VALUES];
    int count = 0;
    EACH_LANE (m, i) {
        int at = 0;
        while (at < count && values[at] != vector->lane[i])
            at++;
        if (at == GATE_VALUES)
            return 0;
        if (at == count)
            values[count++] = vector->lane[i];
    }
    return 1;
}

/* Notes the instruction if one operand is a secret, and the other a public word of few values. */
static void look_for_gate(Machine *m, Word a, Word b)
{
    Taint x = taint_of(a), y = taint_of(b);
    if (!x.secret != !y.secret && x.unknown && y.unknown && !m->tracker->gate &&
        m->group.recording && has_few_values(m, x.secret ? b.vector : a.vector))
        m->tracker->gate = m->group.address;
}

Word track_operation(Machine *m, LaneOperation operation, Word a, Word b, Vector *result)
{
    Taint x = taint_of(a), y = taint_of(b), taint = {.sources = x.sources | y.sources};
    if (a.vector != b.vector || (operation != LANE_EOR && operation != LANE_SUB)) {
        taint.unknown = spread(m, operation, bits_of(a, x.unknown), bits_of(b, y.unknown));
        taint.secret = spread(m, operation, bits_of(a, x.secret), bits_of(b, y.secret));
        taint.given = taint.secret &= taint.unknown;
        if (x.given != x.secret || y.given != y.secret)
            taint.given &= spread(m, operation, bits_of(a, x.given), bits_of(b, y.given));
    }
    if (operation != LANE_EOR && operation != LANE_ADD && operation != LANE_SUB)
        look_for_gate(m, a, b);
    return settle(m, result, taint, operation, a, b);
}

/* A result whose `bits` may each depend on any bit of the operands. A term names the first two. */
Word track_function(Machine *m, uint32_t kind, const Word *operands, int count, uint32_t bits,
                    Vector *result)
{
    if (!m->tracker)
        return collapse_if_uniform(m, varying(result));
    Taint taint = {0};
    for (int i = 0; i < count; i++) {
        Taint one = taint_of(operands[i]);
        taint.unknown |= one.unknown ? bits : 0;
        taint.secret |= one.secret ? bits : 0;
        taint.given |= one.given ? bits : 0;
        taint.sources |= one.sources;
    }
    for (int i = 1; i < count; i++)
        look_for_gate(m, operands[0], operands[i]);
    return settle(m, result, taint, kind, operands[0], operands[count > 1]);
}

/* Some bits of a word of RAM were written, in some lanes, through a secret address. */
void track_scatter(Machine *m, Vector *written, Taint old, uint32_t bits, Word address, Word data)
{
    uint32_t sources = old.sources | taint_of(address).sources | taint_of(data).sources;
    Taint taint = {old.unknown | bits, old.secret | bits, old.given | bits, sources, 0};
    if (taint_of(address).secret)
        settle(m, written, taint, TERM_OPAQUE, address, data);
}

static Vector *copy_of(Machine *m, Word word)
{
    Vector *copy = new_vector(m);
    EACH_LANE (m, i)
        copy->lane[i] = in_lane(word, i);
    return copy;
}

/* The same value, which may still differ between inputs, but is no longer a secret. */
Word declassify(Machine *m, Word word)
{
    Taint taint = taint_of(word);
    if (!taint.secret)
        return word;
    Vector *copy = copy_of(m, word);
    copy->taint = (Taint){.unknown = taint.unknown, .term = taint.term};
    return varying(copy);
}

/* A register that differs between lanes from the start holds a secret of unknown origin. */
Word track_register(Machine *m, Word word)
{
    if (!m->tracker || !word.vector)
        return word;
    return settle(m, word.vector, (Taint){ALL, ALL, ALL, 0, 0}, TERM_OPAQUE, word, word);
}

/* The word that was just drawn from the random stream. It is a secret, but no given one. */
Word track_random(Machine *m, Vector *words)
{
    Taint taint = {ALL, ALL, 0, SOURCE_STREAM, 0};
    return settle(m, words, taint, TERM_OPAQUE, uniform(0), uniform(0));
}

/* The instruction at `target`, with its Thumb bit, is about to run. */
void track_step(Machine *m, const Instruction *in, uint32_t target, int taken)
{
    Tracker *t = m->tracker;
    if (t->depth && t->returns[(t->depth - 1) % CALL_DEPTH] == target)
        t->depth--;
    if (in->traits & LINK && taken) {
        t->calls[t->depth % CALL_DEPTH] = m->group.address;
        t->returns[t->depth++ % CALL_DEPTH] = target + in->size;
    }
}

static uint32_t caller(const Tracker *t, uint32_t back)
{
    return t->depth >= back ? t->calls[(t->depth - back) % CALL_DEPTH] : 0;
}

/* Lanes that differ in a word that no rule has marked count as a secret too. */
void track_check(Machine *m, Word word, uint32_t seen)
{
    Tracker *t = m->tracker;
    Taint taint = taint_of(word);
    Check check = {.seen = seen,
                   .address = m->group.address,
                   .recorded = (uint32_t)m->group.recording,
                   .term = taint.term,
                   .secret = taint.secret,
                   .given = taint.given,
                   .sources = taint.sources,
                   .value = in_lane(word, 0),
                   .compared = m->group.slot[SLOT_FLAGS + WORDS_PER_FLAG * FLAG_Z].writer,
                   .caller = caller(t, 1),
                   .outer_caller = caller(t, 2),
                   .outermost_caller = caller(t, 3)};

    if (!seen || !m->current || (m->current->seen & seen && t->check_count >= EARLY_CHECKS))
        return;
    for (int i = 1; i < m->lanes && !check.lane; i++)
        if (m->group.member[i] && (check.other = in_lane(word, i)) != check.value)
            check.lane = (uint32_t)i;
    if (!taint.unknown)
        check.term = 0, check.secret = check.given = ALL;
    if (check.secret && (check.lane || seen == SEEN_LONG_PRODUCT))
        note(m, seen);
    if (t->check_count == MAX_CHECKS)
        fail(m, FAULT_TOO_MANY_CHECKS, 0);
    t->checks[t->check_count++] = check;
}

/* Returns lane 0's value, and lets go of the lanes that have another. */
uint32_t track_decision(Machine *m, Word word, uint32_t seen)
{
    track_check(m, word, seen);
    EACH_LANE (m, i)
        if (in_lane(word, i) != in_lane(word, 0))
            m->group.member[i] = m->tracker->member[i] = 0;
    return in_lane(word, 0);
}

/* Lanes stay together through a secret address, so that later findings still have two inputs. */
Word track_address(Machine *m, Word address)
{
    if (m->predicated)
        return address;
    if (!address.vector)
        return address;
    if (address.vector->taint.secret) {
        track_check(m, address, SEEN_ADDRESS);
        return address;
    }
    return uniform(track_decision(m, address, SEEN_ADDRESS));
}

void stop_tracking(Machine *m)
{
    if (m->tracker)
        free(m->tracker->terms), free(m->tracker->checks), free(m->tracker->uses);
    free(m->tracker);
    m->tracker = NULL;
}

/* `sources` has a word for each byte of RAM: 0, or a bit for each buffer that it comes from. */
int start_tracking(Machine *m, const uint32_t *sources, uint32_t term_limit)
{
    if (setjmp(m->escape))
        return m->fault;
    stop_tracking(m);
    Tracker *t = m->tracker = calloc(1, sizeof *t);
    if (!t || !(t->terms = malloc(((size_t)term_limit + 1) * sizeof *t->terms)) ||
        !(t->uses = calloc(m->ram_size, 1)) ||
        !(t->checks = malloc(MAX_CHECKS * sizeof *t->checks)))
        fail(m, FAULT_NO_MEMORY, 0);
    t->term_limit = term_limit + 1;
    add_term(t, (Term){TERM_OPAQUE, 0, 0, ALL, 0});
    memset(t->member, 1, sizeof t->member);

    for (uint32_t at = 0; at < m->ram_size; at += 4) {
        Taint taint = {0};
        for (uint32_t i = 0; i < 4; i++) {
            uint32_t secret = sources[at + i] & ~SOURCE_PUBLIC;
            taint.unknown |= (sources[at + i] ? 0xffu : 0) << (8 * i);
            taint.secret |= (secret ? 0xffu : 0) << (8 * i);
            taint.sources |= secret;
        }
        if (!taint.unknown)
            continue;
        Vector *copy = copy_of(m, m->ram[at / 4]);
        taint.term =
            add_term(t, (Term){TERM_INPUT, m->ram_start + at, 0, taint.unknown, copy->lane[0]});
        taint.given = taint.secret;
        copy->taint = taint;
        put(m, &m->ram[at / 4], varying(copy));
        sweep(m);
    }
    return FAULT_NONE;
}
