/* What one placed instruction costs, what it leaks, and what it leaves in the processor. */
#include <string.h>

#include "schedule.h"

const Form *form_of(const Search *search, const Placed *placed)
{
    int is_the_step = placed->part == ITSELF || placed->part == WIPE_WORD;
    return &search->forms[is_the_step ? search->steps[placed->step].form
                                      : search->machine.part_forms[placed->part]];
}

int32_t value_of(const Search *search, int temp)
{
    return temp < 0 ? temp : search->temps[temp].value;
}

int32_t value_at(const Search *search, const State *state, int location)
{
    if (location == NONE || location == search->machine.public_register)
        return PUBLIC;
    return value_of(search, location < state->locations ? state->holds[location]
                                                        : search->entries[location]);
}

static int is_low(const Machine *machine, int location)
{
    if (location >= machine->slot_base)
        return location - machine->slot_base < machine->low_slots;
    return machine->low_registers >> location & 1;
}

static const Encoding *encoding_of(const Search *search, const Placed *placed)
{
    const Form *form = form_of(search, placed);
    int is_short = form->has_short && !placed->is_wide &&
                   (form->tied == NONE || placed->at[form->tied] == placed->at[RESULT]);
    for (int role = 0; role < ROLES && is_short; role++)
        if (form->low >> role & 1 && placed->at[role] != NONE)
            is_short = is_low(&search->machine, placed->at[role]);
    return &form->encodings[!is_short];
}

static void find_words(const Search *search, const State *state, const Placed *placed,
                       int32_t in_memory, int32_t words[SOURCES])
{
    /* The decoder reads while the instruction before runs, and finds its destination unchanged. */
    int32_t held[ROLES];
    for (int role = 0; role < ROLES; role++) {
        int at = placed->at[role];
        int is_stale =
            at != NONE && (state->stale_register == at || state->stale_register == ANY_REGISTER);
        held[role] = value_at(search, state, at);
        words[FROM_READ + role] = is_stale ? state->stale_value : held[role];
    }
    int stores = form_of(search, placed)->traits & STORES, is_itself = placed->part == ITSELF;
    words[KEEP] = words[FROM_PUBLIC] = PUBLIC;
    words[FROM_FIRST] = held[FIRST];
    words[FROM_SECOND] = held[SECOND];
    words[FROM_OLD] = stores && placed->at[RESULT] == NONE ? in_memory : held[RESULT];
    words[FROM_NEW] = stores ? held[MOVED] : value_of(search, placed->temp);
    words[FROM_SHIFTED] = is_itself ? search->steps[placed->step].shifted : PUBLIC;
    words[FROM_CARRY] = is_itself ? search->steps[placed->step].carry : PUBLIC;
}

/* Every XOR of the old and the new operands. */
static int may_cross(Oracle *oracle, const int32_t operands[4])
{
    for (int chosen = 3; chosen < 16; chosen++) {
        int32_t values[4], count = 0;
        for (int i = 0; i < 4; i++)
            if (chosen >> i & 1)
                values[count++] = operands[i];
        if (!are_harmless(oracle, values, count))
            return 0;
    }
    return 1;
}

static int operands_leak(Search *search, const State *state, const Encoding *encoding,
                         const int32_t words[SOURCES])
{
    Oracle *oracle = &search->oracle;
    for (int rule = 0; rule < search->machine.rules; rule++) {
        int32_t operands[4];
        for (int port = 0; port < 2; port++) {
            int source = encoding->ports[rule][port];
            operands[port] = state->latches[2 * rule + port];
            operands[2 + port] = source == KEEP ? operands[port] : words[source];
            if (!may_meet(oracle, operands[port], operands[2 + port]))
                return 1;
        }
        if (search->machine.crosses_ports && !may_cross(oracle, operands))
            return 1;
    }
    return 0;
}

int leaks_of(Search *search, const State *state, const Placed *placed, int32_t in_memory)
{
    Oracle *oracle = &search->oracle;
    const Encoding *encoding = encoding_of(search, placed);
    int32_t words[SOURCES];
    find_words(search, state, placed, in_memory, words);
    int cures = operands_leak(search, state, encoding, words) ? DATA_PATH : 0;

    /* No instruction shows a latch that it has written itself. */
    const Event *event = search->events + encoding->first_event, *end = event + encoding->events;
    for (; event < end; event++) {
        if (!(event->action & SHOWS) || !(event->cures & ~cures) ||
            (event->action & IF_WRITTEN && placed->at[RESULT] == NONE))
            continue;
        int32_t old = event->latch == NONE ? words[FROM_OLD] : state->latches[event->latch];
        int32_t fresh = words[event->source];
        if (!may_meet(oracle, old, fresh) ||
            (event->action & SETS_ZERO_FLAG && !hide_from_zero_flag(oracle, old, fresh)))
            cures |= event->cures;
    }
    /* The register that was stored last never gets another share, so it does not matter when the
     * core's memory of it would follow. */
    if (search->machine.has_store_state && !(form_of(search, placed)->traits & STORES) &&
        words[FROM_NEW] != PUBLIC &&
        (state->last_stored == placed->at[RESULT] || state->last_stored == ANY_REGISTER))
        cures |= STORE_STATE;
    return cures;
}

int reads(const Placed *placed, int location)
{
    return location != NONE && (placed->at[FIRST] == location || placed->at[SECOND] == location ||
                                placed->at[MOVED] == location);
}

/* The rules of core/isa/timing.py that depend on the order. */
static int stall_of(const Machine *machine, const State *state, const Placed *placed, int traits)
{
    int last = state->last_result, stall = 0;
    if (state->last_traits & LOADS && reads(placed, last))
        stall += machine->load_use * (state->last_traits & IS_SLOW_LOAD ? 2 : 1);
    if (!(traits & (LOADS | STORES)))
        return stall;
    int waits = last != NONE && (last == placed->at[FIRST] || last == placed->at[SECOND]);
    int follows_transfer = state->last_traits & (LOADS | STORES);
    if (traits & LOADS && (waits || !follows_transfer))
        stall += machine->overlap;
    if (waits && !follows_transfer)
        stall += machine->interlock;
    return stall + machine->transfer_stall;
}

static void follow_latches(const Search *search, State *state, const Placed *placed,
                           const Encoding *encoding, int32_t in_memory)
{
    int32_t words[SOURCES];
    find_words(search, state, placed, in_memory, words);
    for (int rule = 0; rule < search->machine.rules; rule++)
        for (int port = 0; port < 2; port++)
            if (encoding->ports[rule][port] != KEEP)
                state->latches[2 * rule + port] = words[encoding->ports[rule][port]];
    const Event *event = search->events + encoding->first_event, *end = event + encoding->events;
    for (; event < end; event++)
        if (event->action & HOLDS && !(event->action & IF_WRITTEN && placed->at[RESULT] == NONE))
            state->latches[event->latch] = words[event->source];
    int stores = form_of(search, placed)->traits & STORES;
    if (stores)
        state->last_stored = placed->at[MOVED];
    state->stale_register = stores ? NONE : placed->at[RESULT];
    state->stale_value = stores ? PUBLIC : words[FROM_OLD];
}

void append(Search *search, State *state, const Placed *placed, int32_t in_memory)
{
    const Machine *machine = &search->machine;
    const Form *form = form_of(search, placed);
    const Encoding *encoding = encoding_of(search, placed);
    int to = placed->at[RESULT];
    if (machine->is_hardened)
        follow_latches(search, state, placed, encoding, in_memory);
    /* A clear leaves a pointer in the public register as it was. */
    if (to != NONE && (placed->temp != NONE || to != machine->public_register))
        state->holds[to] = placed->temp;
    if (to >= state->locations)
        state->locations = to + 1;
    state->cost += encoding->size + (int64_t)CYCLE * stall_of(machine, state, placed, form->traits);
    state->last_traits = form->traits;
    state->last_result = to;
    if (search->log && state->emitted < search->log_room) {
        search->log[state->emitted] = *placed;
        search->log[state->emitted].is_wide = encoding == &form->encodings[1];
    }
    state->emitted++;
}
