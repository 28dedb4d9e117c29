/*
 * What the engine notes while it tracks secrets. Python reads these names from the module.
 *
 * A tracked run follows lane 0. Other lanes stay with it for as long as they agree, and the first
 * to leave shows that a branch, an address or a duration differs between two inputs.
 */
#ifndef TRACKING_H
#define TRACKING_H

#include "kernels.h"

/* clang-format off */
/* Besides the lane operations. An INPUT's `a` is its address. An OPAQUE term may be anything. */
#define OTHER_TERMS(X)                                                                             \
    X(OPAQUE) X(CONSTANT) X(INPUT) X(CLZ) X(RBIT) X(HIGH) X(SIGNED_HIGH) X(QUOTIENT)               \
    X(SIGNED_QUOTIENT) X(DURATION)

/* One computed word. `a` and `b` number earlier terms, and `value` is lane 0's. */
#define TERM_FIELDS(X) X(kind) X(a) X(b) X(unknown) X(value)

/* A word that depends on the inputs decided something. `seen` says what, and `lane`, unless it is
 * 0, had `other` in place of `value`. `compared` set the flags, and the callers are the three
 * latest calls, or 0. */
#define CHECK_FIELDS(X)                                                                            \
    X(seen) X(address) X(recorded) X(term) X(secret) X(given) X(sources) X(value) X(lane) \
    X(other) X(compared) X(caller) X(outer_caller) X(outermost_caller)
/* clang-format on */

#define AS_TERM(name) TERM_##name,
#define AS_WORD(name) uint32_t name;
enum { TERM_BEFORE_OTHERS = LANE_OPERATION_COUNT - 1, OTHER_TERMS(AS_TERM) };

typedef struct {
    TERM_FIELDS(AS_WORD)
} Term;

typedef struct {
    CHECK_FIELDS(AS_WORD)
} Check;

enum { MAX_CHECKS = 1 << 20, CALL_DEPTH = 64 };

/* A byte is kept if a call reads it before writing it, and a call writes it: it can carry something
 * to a later call. It is varying if the inputs can change it as the last call left it. */
enum {
    USE_READ_FIRST = 1,
    USE_WRITTEN = 2,
    USE_KEPT = USE_READ_FIRST | USE_WRITTEN,
    USE_WRITTEN_NOW = 4,
    USE_VARYING = 8
};

/* Among the bits that say where a value comes from: the random stream, and any input that can have
 * other values, but is no secret. */
enum { SOURCE_STREAM = 1 << 29, SOURCE_PUBLIC = 1 << 30 };

/* The bits of a word that the inputs can change, those of them that are secret, and those that a
 * secret which the call was given can change. Only the random stream changes the other secret ones.
 */
typedef struct {
    uint32_t unknown, secret, given, sources, term;
} Taint;

/* Term 0 is opaque, and stands for every word that there was no room for. */
typedef struct {
    Term *terms;
    Check *checks;
    uint32_t term_count, term_limit, check_count;
    uint8_t *uses;                                          /* for each byte of RAM */
    uint32_t calls[CALL_DEPTH], returns[CALL_DEPTH], depth; /* the latest calls, in a ring */
    uint8_t member[MAX_LANES];
    uint32_t gate; /* the first instruction at which a public word of few values gates a secret */
} Tracker;

#endif
