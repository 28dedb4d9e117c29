/* The clears before an instruction that would leak. Each overwrites latches with a public word. */
#include "schedule.h"

/* Some latches need a clear of their own, and one instruction may need so many. */
enum { MOST_CLEARS = 6 };
/* The cycles that a leak costs if no clear removes it, so that any other way wins. */
enum { HOPELESS = 1000 };

Placed extra(Part part, int result, int first, int second, int moved)
{
    return (Placed){part, NONE, {result, first, second, moved}, 0, NONE, NONE};
}

/* The store of a public word to where a share is about to go. */
Placed word_wipe(const Search *search, const Placed *store)
{
    Placed wipe = extra(WIPE_WORD, store->at[RESULT], store->at[FIRST], NONE,
                        search->machine.public_register);
    wipe.step = store->step;
    return wipe;
}

/* Every schedule has one instruction for each step. This is for any further one. */
void issue_extra(Search *search, State *state, Placed placed, int32_t in_memory)
{
    state->cost += CYCLE;
    issue_alone(search, state, placed, in_memory);
    if (placed.at[RESULT] == search->machine.public_register)
        state->scratch = placed.number;
}

/* One instruction clears the data path's latches and, if it is no operand, the destination. */
static void clear(Search *search, State *state, const Placed *placed, int cures)
{
    int public = search->machine.public_register, to = placed->at[RESULT];
    Placed clear = extra(CLEAR, NONE, public, public, NONE);
    if (!(form_of(search, placed)->traits & STORES) && !reads(placed, to))
        clear.at[RESULT] = to;
    else if (cures & WRITE_PORT)
        clear = extra(REWRITE, public, public, public, NONE);
    state->cost += CYCLE;
    append(search, state, &clear, PUBLIC);
}

/* Loads a public word into the destination, or stores one where the share is about to go. */
static void clear_bus(Search *search, State *state, const Placed *placed, int32_t in_memory)
{
    int public = search->machine.public_register, slot = search->machine.slot_base;
    Placed dummy = extra(DUMMY_LOAD, placed->at[RESULT], NONE, NONE, slot);
    if (form_of(search, placed)->traits & STORES) {
        dummy = word_wipe(search, placed);
    } else if (search->machine.is_two_address) {
        dummy = extra(DUMMY_LOAD, public, NONE, NONE, NONE);
    } else if (placed->at[RESULT] == placed->at[FIRST]) {
        /* The destination holds the pointer, which is still needed. So the public register reloads
         * itself. */
        issue_extra(search, state, extra(DUMMY_STORE, slot, NONE, NONE, public), PUBLIC);
        dummy.at[RESULT] = public;
    }
    issue_extra(search, state, dummy, in_memory);
}

/* Widens an instruction that would leak, or puts clears before it. Returns what still leaks. */
static int cure(Search *search, State *state, Placed *placed, int32_t *in_memory, int cures)
{
    if (cures & (LOAD_BUS | STORE_BUS) && form_of(search, placed)->traits & (LOADS | STORES) &&
        placed->part == ITSELF) {
        clear_bus(search, state, placed, *in_memory);
        *in_memory = PUBLIC;
        cures = leaks_of(search, state, placed, PUBLIC);
    }
    if (cures & READ_PORTS && search->machine.has_two_widths) {
        Placed wide = *placed;
        wide.is_wide = 1;
        if (!leaks_of(search, state, &wide, *in_memory)) {
            *placed = wide;
            return 0;
        }
    }
    for (int count = 0; count < MOST_CLEARS && cures; count++) {
        if (search->machine.is_two_address)
            clear_in_two_addresses(search, state, placed, cures);
        else
            clear(search, state, placed, cures);
        cures = leaks_of(search, state, placed, *in_memory);
    }
    return cures;
}

void issue_alone(Search *search, State *state, Placed placed, int32_t in_memory)
{
    if (search->machine.is_hardened && placed.part != CLEAR) {
        int cures = leaks_of(search, state, &placed, in_memory);
        if (cures && cure(search, state, &placed, &in_memory, cures))
            state->cost += (int64_t)HOPELESS * CYCLE;
    }
    append(search, state, &placed, in_memory);
}
