/*
 * The beam search. It keeps the best few schedules of each length, and of each only the move that
 * led to it. The winner is then replayed to give its instructions.
 */
#include <stdlib.h>
#include <string.h>

#include "schedule.h"

typedef struct {
    uint8_t parent, bit, choice;
} Move;

/* States are ranked by cycles, then by keeping the order of the steps, then by size. */
typedef struct {
    int64_t cycles;
    uint64_t done;
    int32_t size, index;
} Rank;

/* A move that may be made, and the best rank that it could get. */
typedef struct {
    Rank bound;
    Move move;
    int32_t in_registers, runs_left, stalls_ahead;
} Option;

/* States with one key are so alike that only the best is kept. */
typedef struct {
    Rank rank;
    uint64_t key;
    Move move;
} Candidate;

typedef struct {
    Search *search;
    size_t stride;
    char *states, *next; /* the beam, and the state of each candidate */
    Option *options;
    Candidate *candidates;
    int width, option_count, candidate_count;
    /* For each step in the mask: those before it that it needs, and the loads of its run. */
    uint64_t needs[64], run_loads[64];
} Beam;

/* What all states with the same steps done have in common. */
typedef struct {
    uint64_t done;
    int in_registers;
} Frontier;

static State *state_at(const Beam *beam, char *states, int index)
{
    return (State *)(states + index * beam->stride);
}

static int compare(const void *one, const void *other)
{
    const Rank *a = one, *b = other;
    if (a->cycles != b->cycles)
        return a->cycles < b->cycles ? -1 : 1;
    if (a->done != b->done)
        return a->done < b->done ? -1 : 1;
    return a->size != b->size ? a->size - b->size : a->index - b->index;
}

static int is_load(const Search *search, int step)
{
    return search->forms[search->steps[step].form].traits & LOADS;
}

static void move_mask(Beam *beam, int count)
{
    Search *search = beam->search;
    int base = search->base = count - HALF_MASK;
    uint64_t loads = 0;
    for (int bit = 0; bit < 64; bit++)
        if (base + bit >= 0 && base + bit < search->step_count && is_load(search, base + bit))
            loads |= (uint64_t)1 << bit;
    for (int bit = base < 0 ? -base : 0; bit < 64 && base + bit < search->step_count; bit++) {
        const Step *step = &search->steps[base + bit];
        int start = step->run_start - base, stop = step->run_stop - base;
        beam->needs[bit] = bit ? step->needs >> (64 - bit) : 0;
        beam->run_loads[bit] = search->machine.overlap ? loads : 0;
        if (start > 0)
            beam->run_loads[bit] &= ~(uint64_t)0 << start;
        if (stop < 64)
            beam->run_loads[bit] &= ((uint64_t)1 << stop) - 1;
    }
}

/* Does the step at that bit, and returns whether it was ready and found a register. */
static int take(const Beam *beam, Frontier *frontier, int bit)
{
    const Search *search = beam->search;
    if (frontier->done >> bit & 1)
        return 1;
    if (beam->needs[bit] & ~frontier->done)
        return 0;
    frontier->done |= (uint64_t)1 << bit;
    const int32_t *temps = search->steps[search->base + bit].temps;
    for (int role = RESULT; role < ROLES; role++) {
        int temp = temps[role];
        if (temp == NONE || search->temps[temp].is_in_slot ||
            (role == SECOND && temp == temps[FIRST]))
            continue;
        int is_live = is_needed(search, temp, frontier->done);
        frontier->in_registers += role == RESULT ? is_live : is_live - 1;
    }
    return frontier->in_registers <= search->register_count;
}

static int take_all(const Beam *beam, Frontier *frontier, uint64_t steps)
{
    steps &= ~frontier->done;
    for (int bit = 0; steps; bit++, steps >>= 1)
        if (steps & 1 && !take(beam, frontier, bit))
            return 0;
    return 1;
}

static uint64_t up_to_highest(uint64_t bits)
{
    for (int shift = 1; shift < 64; shift *= 2)
        bits |= bits >> shift;
    return bits;
}

/* A step may come early if it leaves enough registers for those that it passes. A run of loads may
 * start early only if all of it can. */
static int may_pass(const Beam *beam, Frontier after, int bit)
{
    uint64_t passed = (((uint64_t)1 << bit) - 1) & ~after.done;
    uint64_t run = beam->run_loads[bit] & ~after.done;
    Frontier in_order = after;
    if (!take_all(beam, &in_order, passed))
        return 0;
    if (!passed || !run || !is_load(beam->search, beam->search->base + bit))
        return 1;
    return take_all(beam, &after, run) && take_all(beam, &after, up_to_highest(run));
}

static void add_option(Beam *beam, Option option, int parent)
{
    const State *state = state_at(beam, beam->states, parent);
    option.move.parent = parent;
    option.bound.cycles = state->cost / CYCLE + option.stalls_ahead;
    option.bound.index = beam->option_count;
    beam->options[beam->option_count++] = option;
}

static void list_options(Beam *beam, int parent)
{
    const Search *search = beam->search;
    const State *state = state_at(beam, beam->states, parent);
    for (int twin = 0, count = beam->option_count; twin < parent; twin++)
        if (state_at(beam, beam->states, twin)->done == state->done) {
            for (int i = 0; i < count; i++)
                if (beam->options[i].move.parent == twin)
                    add_option(beam, beam->options[i], parent);
            return;
        }
    int head = 0;
    while (state->done >> head & 1)
        head++;
    int stop = head + search->machine.window;
    for (int bit = head; bit < stop && search->base + bit < search->step_count; bit++) {
        Frontier after = {state->done, state->in_registers};
        if (state->done >> bit & 1 || !take(beam, &after, bit) || !may_pass(beam, after, bit))
            continue;
        /* Each unfinished run of loads will stall once more, unless it is under way. */
        int is_under_way = (beam->run_loads[bit] & ~after.done) != 0;
        int ends_run = beam->run_loads[bit] >> bit & 1 && !is_under_way;
        int runs_left = state->runs_left - ends_run;
        Option option = {{0, after.done, 0, 0}, {0, bit, 0}, after.in_registers, runs_left, 0};
        option.stalls_ahead = runs_left - is_under_way;
        add_option(beam, option, parent);
    }
}

static uint64_t key_of(const State *state)
{
    uint64_t key = state->done * 0x9e3779b97f4a7c15u + state->last_result;
    for (int latch = 0; latch <= RESULT_LATCH; latch++)
        key = (key ^ key >> 29) * 0x9e3779b97f4a7c15u + (uint32_t)state->latches[latch];
    return key;
}

static void try_option(Beam *beam, const Option *option, int choice)
{
    Search *search = beam->search;
    State *state = search->trials[0];
    copy_state(state, state_at(beam, beam->states, option->move.parent));
    state->done = option->bound.done;
    state->in_registers = option->in_registers;
    state->runs_left = option->runs_left;
    if (!place(search, state, search->base + option->move.bit, choice))
        return;
    int index = 0;
    uint64_t key = key_of(state);
    while (index < beam->candidate_count && beam->candidates[index].key != key)
        index++;
    Rank rank = {state->cost / CYCLE + option->stalls_ahead, state->done, state->cost % CYCLE,
                 index};
    if (index == beam->candidate_count)
        beam->candidate_count++;
    else if (compare(&rank, &beam->candidates[index].rank) >= 0)
        return;
    beam->candidates[index] = (Candidate){rank, key, option->move};
    beam->candidates[index].move.choice = choice;
    copy_state(state_at(beam, beam->next, index), state);
}

static int count_better(const Beam *beam, Rank bound)
{
    int count = 0;
    bound.index = 0;
    for (int i = 0; i < beam->candidate_count; i++)
        count += compare(&beam->candidates[i].rank, &bound) < 0;
    return count;
}

/* Makes each schedule one step longer, and notes the moves. Placing a step asks questions that are
 * slow to answer, so the options are tried in the order of their bounds. */
static void advance(Beam *beam, Move *moves)
{
    const Machine *machine = &beam->search->machine;
    beam->option_count = beam->candidate_count = 0;
    for (int parent = 0; parent < beam->width; parent++)
        list_options(beam, parent);
    qsort(beam->options, beam->option_count, sizeof *beam->options, compare);
    for (int i = 0; i < beam->option_count; i++) {
        if (count_better(beam, beam->options[i].bound) >= machine->beam)
            break;
        for (int choice = 0; choice < CHOICES; choice++)
            if (!(choice & OTHER_DESTINATION) || machine->is_hardened)
                try_option(beam, &beam->options[i], choice);
    }
    qsort(beam->candidates, beam->candidate_count, sizeof *beam->candidates, compare);
    beam->width = beam->candidate_count < machine->beam ? beam->candidate_count : machine->beam;
    for (int i = 0; i < beam->width; i++) {
        State *state = state_at(beam, beam->states, i);
        copy_state(state, state_at(beam, beam->next, beam->candidates[i].rank.index));
        state->done >>= 1;
        moves[i] = beam->candidates[i].move;
    }
}

static void start(Search *search, State *state)
{
    const Machine *machine = &search->machine;
    int is_known = machine->is_clean || !machine->is_hardened;
    *state = (State){.done = ((uint64_t)1 << HALF_MASK) - 1, .last_result = NONE, .scratch = NONE};
    /* A and B may hold the two shares of one word, so they get different values. So does a stale
     * read. */
    for (int latch = 0; latch < LATCHES; latch++)
        state->latches[latch] = is_known ? PUBLIC : UNKNOWN - (latch < RESULT_LATCH && latch % 2);
    state->stale_register = state->last_stored = is_known ? NONE : ANY_REGISTER;
    state->stale_value = is_known ? PUBLIC : UNKNOWN - 1;
    search->base = -HALF_MASK;
    state->locations = machine->first_spill_slot;
    for (int at = 0; at < state->locations; at++) {
        state->holds[at] = search->entries[at];
        state->in_registers +=
            at < machine->slot_base && is_needed(search, state->holds[at], state->done);
    }
}

/* Puts the winner's moves first among those of each length. */
static void trace_back(Beam *beam, Move *moves)
{
    Search *search = beam->search;
    int best = 0;
    for (int i = 0; i < beam->width; i++) {
        finish(search, state_at(beam, beam->states, i));
        if (state_at(beam, beam->states, i)->cost < state_at(beam, beam->states, best)->cost)
            best = i;
    }
    for (int count = search->step_count - 1; count >= 0; count--) {
        Move *row = moves + (size_t)count * search->machine.beam;
        row[0] = row[best];
        best = row[0].parent;
    }
}

static int replay(Search *search, const Move *moves)
{
    State *state = search->trials[0];
    start(search, state);
    for (int count = 0; count < search->step_count; count++) {
        Move move = moves[(size_t)count * search->machine.beam];
        search->base = count - HALF_MASK;
        state->done |= (uint64_t)1 << move.bit;
        place(search, state, search->base + move.bit, move.choice);
        state->done >>= 1;
    }
    finish(search, state);
    return state->emitted;
}

static int search_with(Beam *beam, Move *moves)
{
    Search *search = beam->search;
    start(search, state_at(beam, beam->states, 0));
    for (int count = 0; count < search->step_count; count++) {
        move_mask(beam, count);
        advance(beam, moves + (size_t)count * search->machine.beam);
        if (!beam->width || search->oracle.has_failed)
            return NONE;
    }
    trace_back(beam, moves);
    search->log_room = replay(search, moves);
    if (!(search->log = malloc((search->log_room + 1) * sizeof *search->log)))
        return NONE;
    replay(search, moves);
    return search->oracle.has_failed ? NONE : search->log_room;
}

int run_search(Search *search)
{
    const Machine *machine = &search->machine;
    size_t options = (size_t)machine->beam * machine->window, candidates = options * CHOICES;
    Beam beam = {.search = search, .stride = state_bytes(machine->most_locations), .width = 1};
    size_t trials = sizeof search->trials / sizeof *search->trials;
    Move *moves = malloc(((size_t)search->step_count + 1) * machine->beam * sizeof *moves);
    beam.states = malloc((machine->beam + trials + candidates) * beam.stride);
    beam.options = malloc(options * sizeof *beam.options);
    beam.candidates = malloc(candidates * sizeof *beam.candidates);
    int length = NONE;
    if (moves && beam.states && beam.options && beam.candidates) {
        for (size_t depth = 0; depth < trials; depth++)
            search->trials[depth] = state_at(&beam, beam.states, machine->beam + depth);
        beam.next = beam.states + (machine->beam + trials) * beam.stride;
        length = search_with(&beam, moves);
    }
    free(moves);
    free(beam.states);
    free(beam.options);
    free(beam.candidates);
    return length;
}
