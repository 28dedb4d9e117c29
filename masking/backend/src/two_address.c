/*
 * ARMv6-M, whose instructions overwrite their first operand and reach eight registers. A step may
 * become several instructions: a copy, a number put in the public register, and the operation. Each
 * passes through the latches on its own. The high registers serve as quick stack slots.
 */
#include <stdlib.h>

#include "schedule.h"

/* An instruction holds an immediate below this. */
enum { IMMEDIATE_LIMIT = 256 };

static int is_high(const Machine *machine, int location)
{
    return location != NONE && location < machine->slot_base &&
           machine->high_registers >> location & 1;
}

static Placed part_of(const Placed *placed, Part part, int result, int first, int second)
{
    Placed made = extra(part, result, first, second, NONE);
    made.step = placed->step;
    made.temp = placed->temp;
    return made;
}

/* Copies an operand to the destination. Hardened code subtracts zero, as a move leaks more. */
static void copy_operand(Search *search, State *state, const Placed *placed, int from)
{
    int to = placed->at[RESULT];
    if (to == from)
        return;
    Placed copy = search->machine.is_hardened ? part_of(placed, COPY, to, from, NONE)
                                              : part_of(placed, COPY, to, NONE, from);
    copy.temp = state->holds[from];
    issue_extra(search, state, copy, PUBLIC);
}

/* Puts a number in the public register, unless it is there already. */
static void load_scratch(Search *search, State *state, const Placed *placed, int number)
{
    if (state->scratch == number)
        return;
    Placed load = part_of(placed, number < IMMEDIATE_LIMIT ? SMALL_NUMBER : LARGE_NUMBER,
                          search->machine.public_register, NONE, NONE);
    load.temp = NONE;
    load.number = number;
    issue_extra(search, state, load, PUBLIC);
}

/* Issues all of a step's instructions but the last, and returns that. */
static Placed expand(Search *search, State *state, Placed placed)
{
    const Machine *machine = &search->machine;
    int traits = form_of(search, &placed)->traits, number = search->steps[placed.step].number;
    int to = placed.at[RESULT], first = placed.at[FIRST], second = placed.at[SECOND];
    if (traits & IS_BINARY && to == second && to != first) {
        if (traits & IS_AND_NOT) {
            Placed complement = part_of(&placed, COMPLEMENT, to, NONE, second);
            complement.temp = state->holds[second];
            issue_extra(search, state, complement, PUBLIC);
        }
        return part_of(&placed, traits & IS_AND_NOT ? AND : ITSELF, to, second, first);
    }
    if (traits & IS_BINARY) {
        copy_operand(search, state, &placed, first);
        return part_of(&placed, ITSELF, to, to, second);
    }
    if (traits & ROTATES) {
        copy_operand(search, state, &placed, second);
        load_scratch(search, state, &placed, number);
        return part_of(&placed, ITSELF, to, NONE, to);
    }
    if (traits & ADVANCES && (to != first || 4 * abs(number) >= IMMEDIATE_LIMIT)) {
        load_scratch(search, state, &placed, 4 * abs(number));
        return part_of(&placed, ADVANCE_BY_REGISTER, to, first, machine->public_register);
    }
    if ((traits & SPILLS && is_high(machine, to)) ||
        (traits & RELOADS && is_high(machine, placed.at[MOVED])))
        return part_of(&placed, HIGH_MOVE, to, NONE, placed.at[MOVED]);
    return placed;
}

void issue_in_two_addresses(Search *search, State *state, Placed placed, int32_t in_memory)
{
    int public = search->machine.public_register;
    if (search->machine.is_hardened && form_of(search, &placed)->traits & USES_SHIFTER &&
        !may_meet(&search->oracle, state->latches[SHIFTER_LATCH], value_of(search, placed.temp)))
        issue_extra(search, state, extra(CLEAR_SHIFTER, public, NONE, public, NONE), PUBLIC);
    issue_alone(search, state, expand(search, state, placed), in_memory);
}

static void rewrite_public(Search *search, State *state)
{
    int public = search->machine.public_register, scratch = state->scratch;
    issue_extra(search, state, extra(WIPE_REGISTER, public, NONE, public, NONE), PUBLIC);
    state->scratch = scratch;
}

/* One instruction clears the operands, the result, the flags and a low destination. */
static void clear_data_path(Search *search, State *state, const Placed *placed)
{
    const Machine *machine = &search->machine;
    int public = machine->public_register, to = placed->at[RESULT];
    int can_wipe =
        !(form_of(search, placed)->traits & STORES) && !reads(placed, to) && to != public;
    Placed clear = extra(CLEAR, NONE, public, public, NONE);
    if (can_wipe && !is_high(machine, to)) {
        clear.at[RESULT] = to;
    } else if (can_wipe && placed->part != WIPE_REGISTER) {
        /* A high register takes a move of its own to wipe, so first see if that can be spared. */
        State *trial = search->trials[2];
        copy_state(trial, state);
        issue_extra(search, trial, clear, PUBLIC);
        if (leaks_of(search, trial, placed, PUBLIC))
            issue_extra(search, state, extra(WIPE_REGISTER, to, NONE, public, NONE), PUBLIC);
    }
    issue_extra(search, state, clear, PUBLIC);
}

/* Each of the words that the core remembers takes an instruction of its own kind to clear. */
void clear_in_two_addresses(Search *search, State *state, const Placed *placed, int cures)
{
    int public = search->machine.public_register, slot = search->machine.slot_base;
    if (cures & LOAD_BUS) {
        issue_extra(search, state, extra(DUMMY_LOAD, public, NONE, NONE, NONE), PUBLIC);
    } else if (cures & STORE_STATE) {
        issue_extra(search, state, extra(DUMMY_STORE, slot, NONE, NONE, public), PUBLIC);
    } else if (cures & MOVE_STATE) {
        rewrite_public(search, state);
    } else {
        clear_data_path(search, state, placed);
        if (leaks_of(search, state, placed, PUBLIC) & WRITE_PORT)
            rewrite_public(search, state);
    }
}
