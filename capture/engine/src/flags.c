/*
 * The condition flags. Most are set and never read, so each is kept as a rule and the words that it
 * applies to, and is worked out only on demand.
 */
#include "machine.h"

/* Rules 0 to 31 take that bit of the first word. The last four read a, b and a + b or a - b. */
enum { IS_ZERO = 32, ADD_CARRY, SUBTRACT_CARRY, ADD_OVERFLOW, SUBTRACT_OVERFLOW };
/* In the APSR, N, Z, C and V are bits 31 to 28. Q and the four GE flags are here. */
enum { Q_BIT = 27, LOWEST_GE_BIT = 16, GE_MASK = 15 };

static Word evaluate(Machine *m, unsigned rule, const Word source[WORDS_PER_FLAG])
{
    Word a = source[0];
    if (rule < IS_ZERO)
        return apply_constant(m, LANE_AND, apply_constant(m, LANE_LSR, a, rule), 1);
    if (rule == IS_ZERO)
        return apply_constant(m, LANE_AND, apply_constant(m, LANE_EQUAL, a, 0), 1);

    Word b = source[1], result = source[2], top;
    if (rule == SUBTRACT_CARRY || rule == SUBTRACT_OVERFLOW)
        b = apply_constant(m, LANE_EOR, b, 0xffffffff);
    if (rule < ADD_OVERFLOW)
        top = apply(m, LANE_ORR, apply(m, LANE_AND, a, b),
                    apply(m, LANE_BIC, apply(m, LANE_ORR, a, b), result));
    else
        top = apply(m, LANE_AND, apply(m, LANE_EOR, a, result), apply(m, LANE_EOR, b, result));
    return apply_constant(m, LANE_LSR, top, 31);
}

/* 0 or 1 in each lane. */
Word get_flag(Machine *m, int flag)
{
    return evaluate(m, m->group.flag_rule[flag],
                    &m->group.slot[SLOT_FLAGS + WORDS_PER_FLAG * flag]);
}

static inline void set_rule(Machine *m, int flag, unsigned rule, const Word source[WORDS_PER_FLAG])
{
    Word *slots = &m->group.slot[SLOT_FLAGS + WORDS_PER_FLAG * flag];
    if (m->predicated) {
        put(m, slots, gated(m, evaluate(m, rule, source), get_flag(m, flag)));
        rule = 0;
    } else {
        for (int i = 0; i < (rule > IS_ZERO ? WORDS_PER_FLAG : 1); i++)
            put(m, &slots[i], source[i]);
    }
    m->group.flag_rule[flag] = (uint8_t)rule;
}

void set_flag(Machine *m, int flag, Word source, unsigned position)
{
    set_rule(m, flag, position & 31, (Word[WORDS_PER_FLAG]){source});
}

void set_zero_and_negative(Machine *m, Word result)
{
    set_flag(m, FLAG_N, result, 31);
    set_rule(m, FLAG_Z, IS_ZERO, (Word[WORDS_PER_FLAG]){result});
}

void set_carry_and_overflow(Machine *m, Word a, Word b, Word result, int subtracted)
{
    const Word source[WORDS_PER_FLAG] = {a, b, result};
    set_rule(m, FLAG_C, subtracted ? SUBTRACT_CARRY : ADD_CARRY, source);
    set_rule(m, FLAG_V, subtracted ? SUBTRACT_OVERFLOW : ADD_OVERFLOW, source);
}

/* 1 in the lanes where the condition code holds, otherwise 0. */
Word holds(Machine *m, uint32_t condition)
{
    static const int simple[4] = {FLAG_Z, FLAG_C, FLAG_N, FLAG_V};
    uint32_t test = condition >> 1; /* the lowest bit only inverts the result */
    Word result;

    if (condition >= ALWAYS)
        return uniform(1);
    if (test < IF_HI / 2) {
        result = get_flag(m, simple[test]);
    } else if (test == IF_HI / 2) {
        result = apply(m, LANE_BIC, get_flag(m, FLAG_C), get_flag(m, FLAG_Z));
    } else { /* GE, and GT */
        result = apply(m, LANE_EOR, get_flag(m, FLAG_N), get_flag(m, FLAG_V));
        if (test == IF_GT / 2)
            result = apply(m, LANE_ORR, result, get_flag(m, FLAG_Z));
        condition ^= 1;
    }
    return apply_constant(m, LANE_EOR, result, condition & 1);
}

/* N, Z, C and V, where the APSR has them. */
static Word condition_flags(Machine *m)
{
    Word flags = uniform(0);
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        flags = apply(m, LANE_ORR, flags,
                      apply_constant(m, LANE_LSL, get_flag(m, flag), 31 - (uint32_t)flag));
    return flags;
}

/* The APSR. */
Word get_status(Machine *m)
{
    Word others = apply(m, LANE_ORR, apply_constant(m, LANE_LSL, m->group.slot[SLOT_Q], Q_BIT),
                        apply_constant(m, LANE_LSL, m->group.slot[SLOT_GE], LOWEST_GE_BIT));
    return apply(m, LANE_ORR, others, condition_flags(m));
}

void emit_flags(Machine *m)
{
    if (is_wired(m, SIGNAL_FLAGS))
        emit(m, SIGNAL_FLAGS, condition_flags(m));
}

static void set_field(Machine *m, int slot, Word status, uint32_t lowest, uint32_t mask)
{
    Word field = apply_constant(m, LANE_AND, apply_constant(m, LANE_LSR, status, lowest), mask);
    put(m, &m->group.slot[slot], gated(m, field, m->group.slot[slot]));
}

void set_status(Machine *m, Word status, uint32_t parts)
{
    if (parts & STATUS_NZCVQ) {
        for (int flag = 0; flag < FLAG_COUNT; flag++)
            set_flag(m, flag, status, 31 - (unsigned)flag);
        set_field(m, SLOT_Q, status, Q_BIT, 1);
    }
    if (parts & STATUS_GE)
        set_field(m, SLOT_GE, status, LOWEST_GE_BIT, GE_MASK);
}
