/* Runs a block's events, to find its cycles and its leaks, and whether it is still the same code.
 */
#include <string.h>

#include "block.h"

static inline void touch(LatchSet *set, int latch)
{
    set->words[latch / 64] |= (uint64_t)1 << latch % 64;
}

static inline int latch_of(const Instruction *in, int operand)
{
    return operand < FIRST_ROLE ? operand : in->at[operand - FIRST_ROLE];
}

static int has_needs_met(const Block *block, const Instruction *in, const State *state, Cost *cost)
{
    int roles = block->forms[in->form].roles_read;
    for (int role = 0; roles; role++, roles >>= 1) {
        if (!(roles & 1))
            continue;
        int held = state->held[in->at[role]];
        if (role == ROLE_PUBLIC ? !is_usable(block, held) : held != in->need[role])
            return 0;
        touch(&cost->touched, in->at[role]);
    }
    for (const Need *need = block->needs + in->first_need, *end = need + in->needs; need < end;
         need++) {
        if (state->held[need->latch] != need->value)
            return 0;
        touch(&cost->touched, need->latch);
    }
    return 1;
}

/* The rules of core/isa/timing.py that depend on the order. */
static int cycles_of(const Block *block, const Instruction *in, State *state)
{
    const Form *form = &block->forms[in->form];
    int last_traits = state->held[LAST_TIMING] & 255, written = (state->held[LAST_TIMING] >> 8) - 1;
    int cycles = form->cycles;
    int addresses = written != NONE && (written == in->at[ROLE_N] || written == in->at[ROLE_M]);
    if (form->traits & LOADS_ONE && last_traits & OVERLAPS && !addresses)
        cycles -= block->overlap;
    if (form->traits & TRANSFERS && last_traits & COMPUTES && addresses)
        cycles += block->interlock;
    if (block->load_use && last_traits & LOADS_ONE && written != NONE && reads(block, in, written))
        cycles += block->load_use;
    written = form->roles_written >> ROLE_D & 1 ? in->at[ROLE_D] : NONE;
    state->held[LAST_TIMING] = (form->traits & (LOADS_ONE | OVERLAPS | COMPUTES)) | (written + 1)
                                                                                        << 8;
    return cycles;
}

/* In how many ways it differs from what the author wrote. */
static int changes_in(const Block *block, const Instruction *in, State *state)
{
    if (is_inserted(in))
        return 1;
    const Instruction *original = &block->original[in->origin];
    int changes = (in->form != original->form) + (in->result != original->result) +
                  (state->held[LAST_ORIGIN] != in->origin);
    for (int role = 0; role < ROLES; role++)
        changes += role != ROLE_PUBLIC && in->at[role] != original->at[role];
    state->held[LAST_ORIGIN] = in->origin + 1;
    return changes;
}

static inline int value_of(const Event *event, const Instruction *in, const State *state,
                           Cost *cost)
{
    int latch;
    switch (event->source) {
    case FROM_OWN:
        return in->own + event->argument;
    case FROM_RESULT:
        return in->result;
    case FROM_VALUE:
        return event->argument;
    case FROM_NUMBER:
        return latch_of(in, event->argument) + 1;
    default:
        latch = latch_of(in, event->argument);
        touch(&cost->touched, latch);
        if (event->source == FROM_PORT && state->held[STALE_REGISTER] == latch + 1)
            latch = STALE_VALUE;
        return state->held[latch];
    }
}

static inline int is_on_entry(int value)
{
    return CLEARED < value && value < FIRST_OWN_VALUE;
}

/* The latches are old A, old B, new A and new B. */
static int crossings_leak(Block *block, const uint16_t *latches)
{
    for (int chosen = 1; chosen < 16; chosen++) {
        int values[4], count = 0;
        for (int i = 0; i < 4; i++)
            if (chosen >> i & 1)
                values[count++] = latches[i];
        if (leaks(&block->oracle, values, count, 0))
            return 1;
    }
    return 0;
}

static inline int shows_secret(Block *block, const Event *event, const Instruction *in,
                               const State *state, int latch, int fresh)
{
    Oracle *oracle = &block->oracle;
    int old = state->held[latch];
    if (event->action & WIPES)
        return oracle->keys[old] != 0;
    if (event->action & CROSSES && crossings_leak(block, state->held + latch))
        return 1;
    if (in->doubted >> event->effect & 1 && (oracle->keys[fresh] || event->action & CROSSES)) {
        int other = event->action & CROSSES ? state->held[latch + 1] : old;
        if (oracle->keys[old] || oracle->keys[other] || is_on_entry(old) || is_on_entry(other))
            return 1;
    }
    if (event->action & CROSSES || oracle->keys[old] == oracle->keys[fresh])
        return 0;
    return leaks(oracle, (int[]){old, fresh}, 2, event->action);
}

static void log_meeting(Block *block, const Event *event, int latch, int old, int fresh, int leak)
{
    int is_wanted =
        leak || (block->logged_without == NONE && (is_on_entry(old) || is_on_entry(fresh)));
    if (is_wanted && block->logged < block->log_room)
        block->log[block->logged++] = (Meeting){block->logged_without,
                                                block->logged_position,
                                                block->writers[latch],
                                                event->effect,
                                                latch,
                                                old,
                                                fresh,
                                                leak};
}

/* Runs one instruction, or returns 0 if it does not find its operands. */
static int run(Block *block, const Instruction *in, State *state, Cost *cost)
{
    const Form *form = &block->forms[in->form];
    *cost = (Cost){0};
    if (!has_needs_met(block, in, state, cost))
        return 0;
    cost->price = CYCLE * cycles_of(block, in, state) + CHANGE * changes_in(block, in, state);
    int last_effect = NONE;
    for (const Event *event = block->events + form->first_event, *end = event + form->events;
         event < end; event++) {
        if (event->action & IF_STORED && state->held[STORED_REGISTER] != in->at[ROLE_D] + 1)
            continue;
        int latch = latch_of(in, event->latch), fresh = value_of(event, in, state, cost);
        touch(&cost->touched, latch);
        if (event->action & SHOWS) {
            int leak = shows_secret(block, event, in, state, latch, fresh);
            /* An effect comes once for each set of operand rules, but counts once. */
            if (leak && (event->effect != last_effect || event->action & (WIPES | AFTER_EXIT)))
                cost->leaks += cost->leaks ? FURTHER_LEAK : FIRST_LEAK;
            last_effect = leak ? event->effect : last_effect;
            if (block->log)
                log_meeting(block, event, latch, state->held[latch], fresh, leak);
        }
        if (event->action & HOLDS) {
            state->held[latch] = fresh;
            if (block->log)
                block->writers[latch] = block->logged_position;
        }
    }
    for (int latch = STALE_REGISTER; latch <= LAST_ORIGIN; latch++)
        if (latch != STORED_REGISTER || form->roles_written)
            touch(&cost->touched, latch);
    return 1;
}

/* Brings the states and the costs up to date, from `start` until they agree again past `stop`. */
static int run_from(Block *block, int start, int stop)
{
    State state = block->states[start];
    for (int position = start; position < block->length; position++) {
        Cost *cost = &block->costs[position];
        if (position >= stop && position > start &&
            !memcmp(&state, &block->states[position], sizeof state))
            return 1;
        block->states[position] = state;
        block->price -= cost->price, block->leaks -= cost->leaks;
        if (!run(block, &block->code[position], &state, cost))
            return 0;
        block->price += cost->price, block->leaks += cost->leaks;
    }
    block->states[block->length] = state;
    return 1;
}

int run_all(Block *block)
{
    memset(block->costs, 0, block->length * sizeof *block->costs);
    block->price = block->leaks = 0;
    return run_from(block, 0, block->length);
}

/* The latches in which two states differ, as a set and as a list. */
typedef struct {
    LatchSet set;
    int count;
    uint8_t latches[LATCHES];
} Difference;

static void find_difference(const State *a, const State *b, Difference *difference)
{
    difference->set = (LatchSet){0};
    difference->count = 0;
    for (int first = 0; first < LATCHES; first += 4) {
        if (!memcmp(a->held + first, b->held + first, 4 * sizeof *a->held))
            continue;
        for (int latch = first; latch < first + 4; latch++)
            if (a->held[latch] != b->held[latch]) {
                touch(&difference->set, latch);
                difference->latches[difference->count++] = latch;
            }
    }
}

static inline int overlap(const LatchSet *a, const LatchSet *b)
{
    return (a->words[0] & b->words[0]) || (a->words[1] & b->words[1]);
}

int try_edit(Block *block, int start, int stop, const Instruction *with, int count, Cost *change)
{
    if (block->length + count - (stop - start) > block->room)
        return 0;
    State state = block->states[start];
    Cost cost;
    *change = (Cost){0};
    for (int i = 0; i < count; i++) {
        if (!run(block, &with[i], &state, &cost))
            return 0;
        change->price += cost.price, change->leaks += cost.leaks;
    }
    for (int position = start; position < stop; position++)
        change->price -= block->costs[position].price,
            change->leaks -= block->costs[position].leaks;

    /* Further on, only an instruction that touches a changed latch can cost something else. */
    Difference difference;
    find_difference(&state, &block->states[stop], &difference);
    for (int position = stop, last = stop; position < block->length && difference.count;
         position++) {
        const Cost *old = &block->costs[position];
        if (!overlap(&old->touched, &difference.set))
            continue;
        if (position != last) {
            State later = block->states[position];
            for (int i = 0; i < difference.count; i++)
                later.held[difference.latches[i]] = state.held[difference.latches[i]];
            state = later;
        }
        if (!run(block, &block->code[position], &state, &cost))
            return 0;
        change->price += cost.price - old->price, change->leaks += cost.leaks - old->leaks;
        last = position + 1;
        find_difference(&state, &block->states[last], &difference);
    }
    return 1;
}

void make_edit(Block *block, int start, int stop, const Instruction *with, int count)
{
    State first = block->states[start];
    for (int position = start; position < stop; position++)
        block->price -= block->costs[position].price, block->leaks -= block->costs[position].leaks;
    if (start + count != stop) {
        size_t rest = block->length - stop;
        memmove(block->code + start + count, block->code + stop, rest * sizeof *block->code);
        memmove(block->costs + start + count, block->costs + stop, rest * sizeof *block->costs);
        memmove(block->states + start + count, block->states + stop, (rest + 1) * sizeof first);
        block->length += start + count - stop;
    }
    memcpy(block->code + start, with, count * sizeof *with);
    memset(block->costs + start, 0, count * sizeof *block->costs);
    block->states[start] = first;
    run_from(block, start, start + count);
}

/* One run in which `with` stands at the position `without`. Only what leaks anew is kept. */
static void log_run(Block *block, int without, const Instruction *with, int count)
{
    State state = block->states[0];
    Cost cost;
    block->logged_without = without;
    memset(block->writers, NONE, sizeof block->writers);
    for (int position = 0; position < block->length; position++) {
        int before = block->logged;
        block->logged_position = position;
        if (position == without && !count)
            continue;
        if (!run(block, position == without ? with : &block->code[position], &state, &cost))
            return;
        if (without == NONE)
            continue;
        if (cost.leaks > block->costs[position].leaks)
            return;
        block->logged = before;
    }
}

/* Logs every leak, every meeting of a value from before the block, and what each clear prevents. */
void log_meetings(Block *block)
{
    log_run(block, NONE, NULL, 0);
    for (int position = 0; position < block->length; position++) {
        Instruction with;
        int count = without_payment(block, position, &with);
        if (count != NONE)
            log_run(block, position, &with, count);
    }
}
