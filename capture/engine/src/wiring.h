/* A leakage model as the engine takes it. core/leakage/effects.py explains signals and effects. */
#ifndef WIRING_H
#define WIRING_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#define SIGNALS(X)                                                                                 \
    X(VALUE) X(WRITTEN) X(OPERAND_A) X(OPERAND_B) X(SHIFTED) X(ALU_INPUT) X(RESULT) X(FLAGS)       \
    X(ADDRESS) X(LOADED) X(STORED) X(STORE_DATA) X(NARROW_READ_1) X(NARROW_READ_2) X(NARROW_READ_3)              \
    X(WIDE_READ_1) X(WIDE_READ_2) X(WIDE_READ_3) X(STORED_REGISTER) X(MOVED) X(PROCESSED) X(STACKED)
/* clang-format on */
#define AS_SIGNAL(name) SIGNAL_##name,
enum { SIGNALS(AS_SIGNAL) SIGNAL_COUNT };

enum { MAX_EFFECTS = 40, MAX_LATCHES = 18, READ_PORTS = 3 };
/* The vector kernels multiply by weights as signed bytes. */
enum { MAX_WEIGHT = 127 };
/* The bits of an effect's `operands`. */
enum { OLD_A = 1, OLD_B = 2, NEW_A = 4, NEW_B = 8 };

/* `shows` and `holds` have a bit for each signal. */
typedef struct {
    int32_t shows, holds, weight, lag, rotation, operands;
} Effect;

typedef struct {
    int count;
    Effect effect[MAX_EFFECTS];
    uint8_t latch[MAX_EFFECTS]; /* the number of each effect's latch, if it holds anything */
    /* For each signal: how many effects it reaches, and which. */
    uint8_t reached[SIGNAL_COUNT], taps[SIGNAL_COUNT][MAX_EFFECTS];
    int has_read_ports, combines_operands;
} Wiring;

/* Fills a wiring that is all zeros. Returns 0 if the effects pass the limits above. */
int wire(Wiring *wiring, const void *effects, size_t count);

#endif
