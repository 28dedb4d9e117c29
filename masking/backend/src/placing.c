/* Giving one step its locations, and moving the stage's results to where the next expects them. */
#include <string.h>

#include "schedule.h"

enum { MOST_REGISTERS = 64 };

size_t state_bytes(int locations)
{
    return (sizeof(State) + locations * sizeof(int32_t) + 7) / 8 * 8;
}

void copy_state(State *to, const State *from)
{
    memcpy(to, from, sizeof *from + from->locations * sizeof *from->holds);
}

/* Whether a step that is not done reads the temporary, or it must outlive the stage. */
int is_needed(const Search *search, int temp, uint64_t done)
{
    if (temp < 0)
        return 0;
    int64_t behind = (int64_t)search->base + 63 - search->temps[temp].last_user;
    return behind < 0 || (behind < 64 && search->temps[temp].users >> behind & ~done);
}

static int location_of(const State *state, int temp)
{
    for (int at = 0; temp != NONE && at < state->locations; at++)
        if (state->holds[at] == temp)
            return at;
    return NONE;
}

static int is_free(const Search *search, const State *state, int location)
{
    return !is_needed(search, state->holds[location], state->done);
}

static void issue(Search *search, State *state, Placed placed, int32_t in_memory)
{
    if (search->machine.is_two_address)
        issue_in_two_addresses(search, state, placed, in_memory);
    else
        issue_alone(search, state, placed, in_memory);
}

static int may_overwrite(Search *search, const State *state, const Placed *placed, int location)
{
    return may_meet(&search->oracle, value_at(search, state, location),
                    value_of(search, placed->temp));
}

/* A free high register or slot, which the word may safely overwrite if there is such a one. */
static int spill_location(Search *search, const State *state, const Placed *placed)
{
    const Machine *machine = &search->machine;
    int fallback = NONE;
    for (int at = machine->slot_base - 1; search->steps[placed->step].is_quick && at >= 0; at--)
        if (machine->high_registers >> at & 1 && is_free(search, state, at)) {
            /* r12 goes first, since it need not be saved. */
            if (may_overwrite(search, state, placed, at))
                return at;
            fallback = fallback == NONE ? at : fallback;
        }
    if (fallback != NONE)
        return fallback;
    for (int at = machine->first_spill_slot; at <= state->locations; at++)
        if (at == state->locations || is_free(search, state, at)) {
            if (may_overwrite(search, state, placed, at))
                return at;
            fallback = fallback == NONE ? at : fallback;
        }
    return fallback;
}

/* The free registers, best first: where the next stage wants the word, and then an operand's, which
 * may have a short encoding. Returns their number. */
static int free_registers(const Search *search, const State *state, const Placed *placed, int *free)
{
    const Machine *machine = &search->machine;
    int traits = form_of(search, placed)->traits, count = 0;
    int in_place = placed->at[FIRST];
    if ((in_place == NONE && machine->prefers_second) || traits & ROTATES)
        in_place = placed->at[SECOND];
    int preferred[2] = {search->temps[placed->temp].exit_register,
                        traits & (LOADS | STORES) ? NONE : in_place};
    uint64_t listed = 0;
    for (int i = -2; i < search->register_count; i++) {
        int at = i < 0 ? preferred[i + 2] : search->registers[i];
        if (at != NONE && !(listed >> at & 1) && is_free(search, state, at)) {
            listed |= (uint64_t)1 << at;
            free[count++] = at;
        }
    }
    return count;
}

/* A load may put the old destination on an operand latch, so the choice matters more. */
static int best_for_load(Search *search, const State *state, Placed placed, const int *free,
                         int count)
{
    State *trial = search->trials[1];
    int best = NONE;
    int64_t least = INT64_MAX;
    for (int i = 0; i < count; i++) {
        if (!may_overwrite(search, state, &placed, free[i]))
            continue;
        placed.at[RESULT] = free[i];
        if (!leaks_of(search, state, &placed, PUBLIC))
            return free[i];
        copy_state(trial, state);
        issue(search, trial, placed, PUBLIC);
        if (trial->cost < least)
            least = trial->cost, best = free[i];
    }
    return best;
}

/* The register that needs the fewest clears, or with `other` the next best. */
static int destination(Search *search, const State *state, const Placed *placed, int other)
{
    int free[MOST_REGISTERS], count = free_registers(search, state, placed, free);
    if (form_of(search, placed)->traits & LOADS && search->machine.is_hardened && !other) {
        int best = best_for_load(search, state, *placed, free, count);
        if (best != NONE)
            return best;
    }
    for (int i = 0, skipped = 0; i < count; i++)
        if (may_overwrite(search, state, placed, free[i]) && skipped++ == other)
            return free[i];
    if (other || !count)
        return NONE;
    /* It needs a clear, which can wipe the destination unless that is an operand. */
    for (int i = 0; i < count; i++)
        if (!reads(placed, free[i]))
            return free[i];
    return free[0];
}

int place(Search *search, State *state, int at, int choice)
{
    const Step *step = &search->steps[at];
    int traits = search->forms[step->form].traits, other = (choice & OTHER_DESTINATION) != 0;
    int takes_register = step->temps[RESULT] != NONE && !(traits & SPILLS) && step->target == NONE;
    if ((choice & SWAPS_OPERANDS && !(traits & COMMUTES)) || (other && !takes_register))
        return 0;
    Placed placed = {ITSELF, at, {step->target}, 0, step->temps[RESULT], NONE};
    int swaps = choice & SWAPS_OPERANDS;
    placed.at[FIRST] = location_of(state, step->temps[swaps ? SECOND : FIRST]);
    placed.at[SECOND] = location_of(state, step->temps[swaps ? FIRST : SECOND]);
    placed.at[MOVED] = location_of(state, step->temps[MOVED]);
    if (takes_register) {
        if ((placed.at[RESULT] = destination(search, state, &placed, other)) == NONE)
            return 0;
    } else if (traits & SPILLS && step->target == NONE) {
        placed.at[RESULT] = spill_location(search, state, &placed);
    }
    issue(search, state, placed, step->overwritten);
    return 1;
}

static int is_source(const int *sources, int count, int location)
{
    for (int to = 0; to < count; to++)
        if (sources[to] == location)
            return 1;
    return 0;
}

/* A register in which one word of a cycle of moves can wait. */
static int spare_register(const Search *search, const int *sources)
{
    for (int i = 0; i < search->register_count; i++) {
        int at = search->registers[i];
        if (search->exits[at] == NONE && at != search->machine.public_register &&
            !is_source(sources, search->machine.slot_base, at))
            return at;
    }
    return NONE;
}

void finish(Search *search, State *state)
{
    int sources[MOST_REGISTERS], count = search->machine.slot_base, left = 0;
    for (int to = 0; to < count; to++) {
        int temp = search->exits[to];
        sources[to] = temp == NONE || state->holds[to] == temp ? NONE : location_of(state, temp);
        left += sources[to] != NONE;
    }
    while (left) {
        int to = 0, from;
        while (to < count && (sources[to] == NONE || is_source(sources, count, to)))
            to++;
        if (to < count) {
            from = sources[to];
            sources[to] = NONE;
            left--;
        } else {
            for (from = 0; sources[from] == NONE;)
                from++;
            to = spare_register(search, sources);
            for (int other = 0; other < count; other++)
                sources[other] = sources[other] == from ? to : sources[other];
        }
        Placed move = extra(EXIT_MOVE, to, NONE, from, NONE);
        move.temp = state->holds[from];
        issue_extra(search, state, move, PUBLIC);
    }
}
