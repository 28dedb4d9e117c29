/* The run loop: fetching, windows, IT blocks, and the end of a call. */
#include <stdlib.h>
#include <string.h>

#include "machine.h"

/* The host is asked after so many instructions whether the user has interrupted. */
#define POLL_INTERVAL (1u << 22)

_Noreturn void fail(Machine *m, int fault, uint32_t address)
{
    m->fault = fault;
    m->fault_address = address;
    longjmp(m->escape, 1);
}

/* Notes a way in which the current instruction treats lanes differently, if it is in the window. */
void note(Machine *m, uint32_t seen)
{
    if (m->group.recording && m->current)
        m->current->seen |= seen;
}

void machine_reset(Machine *m)
{
    stop_tracking(m);
    free_all_vectors(m);
    for (uint32_t i = 0; i < m->ram_size / 4; i++)
        m->ram[i] = uniform(m->initial_ram[i]);
    memset(&m->group, 0, sizeof m->group);
    m->fault = FAULT_NONE;
}

static Decoded *fetch(Machine *m, uint32_t target)
{
    uint32_t offset = target - 1 - m->flash_start;
    if (!(target & 1) || offset >= m->flash_size - 2)
        fail(m, FAULT_BAD_JUMP, target);
    Decoded **entry = &m->decoded[offset / 2];
    if (!*entry) {
        Instruction instruction;
        if (!m->decode(m, target - 1, &instruction))
            fail(m, FAULT_HOST, 0);
        if (!(*entry = malloc(sizeof **entry)))
            fail(m, FAULT_NO_MEMORY, 0);
        **entry = (Decoded){instruction, 0};
    }
    return *entry;
}

static void pass_marks(Machine *m, uint32_t marks)
{
    Group *g = &m->group;
    const Recording *r = &m->recording;

    if (marks & (MARK_SETUP | MARK_SETUP_END))
        g->in_setup = !(marks & MARK_SETUP_END);
    if (marks & r->closing_marks)
        g->recording = 0;
    if (marks & r->opening_marks && !g->in_setup)
        g->recording = 1;
    if (marks & MARK_ROUND) {
        g->rounds++;
        if (r->first_round)
            g->recording = g->rounds >= r->first_round && g->rounds <= r->last_round;
    }
    update_sampling(m);
}

/* The window of a function opens at its first instruction, and closes where that call returns. */
static void pass_function(Machine *m, const Instruction *in, uint32_t target)
{
    Group *g = &m->group;
    if (target == g->returns_to && agree(m, g->slot[SP], 0) >= g->entry_stack) {
        g->returns_to = g->entry_stack = 0;
        g->recording = 0;
    }
    if (in->marks & MARK_FUNCTION && !g->returns_to && !g->in_setup) {
        uint32_t stack = agree(m, g->slot[SP], 0), returns_to = agree(m, g->slot[LR], 0) | 1;
        g->entry_stack = stack;
        g->returns_to = returns_to;
        g->recording = 1;
    }
    update_sampling(m);
}

static uint32_t agree_on_duration(Machine *m, const Instruction *in)
{
    const Word operands[2] = {m->group.slot[in->rn], m->group.slot[in->rm]};
    Vector *cycles = new_vector(m);
    EACH_LANE (m, i)
        cycles->lane[i] = variable_cycles(in, in_lane(operands[0], i), in_lane(operands[1], i));
    return agree(m, track_function(m, TERM_DURATION, operands, 2, 31, cycles), SEEN_DURATION);
}

/* A chip spends one cycle on an instruction whose condition fails, and makes no access for it. */
static int is_slow(const Instruction *in)
{
    return is_transfer(in) || in->traits & VARIABLE_TIME;
}

static void note_long_product(Machine *m, const Instruction *in)
{
    const Word factors[2] = {m->group.slot[in->rn], m->group.slot[in->rm]};
    for (int i = 0; i < 2 && in->kind == KIND_SCALAR && in->traits & DUAL; i++)
        if (factors[i].vector && !(m->current->seen & SEEN_LONG_PRODUCT))
            track_check(m, factors[i], SEEN_LONG_PRODUCT);
}

/* The IT bits after one instruction: the top three stay, and the low five shift until they run out.
 */
static inline uint32_t advance_if_then(uint32_t state)
{
    return state & 7 ? (state & 0xe0) | ((state << 1) & 0x1f) : 0;
}

/* Runs the instruction at `target`, an address with the Thumb bit, in the running group. */
static void step(Machine *m, uint32_t target)
{
    Group *g = &m->group;
    const Instruction *in = &(m->current = fetch(m, target))->instruction;
    int in_it_block = g->if_then != 0, taken = 1;
    uint32_t condition = in_it_block ? g->if_then >> 4 : in->condition, extra_cycles = 0;

    g->address = target - 1;
    g->slot[PC].value = g->address + 4; /* what Thumb code reads as the PC */
    m->predicated = 0;
    if (in->marks & MARK_FUNCTION || target == g->returns_to)
        pass_function(m, in, target);
    if (in->marks && m->tracker) /* it never starts a step again, so a check can know its window */
        pass_marks(m, in->marks);
    if (in->traits & VARIABLE_TIME)
        extra_cycles = agree_on_duration(m, in);
    else if (m->tracker)
        note_long_product(m, in);
    if (in->kind == KIND_BRANCH_ZERO) {
        Word zero = apply_constant(m, LANE_EQUAL, g->slot[in->rn], 0);
        int is_nonzero = !agree(m, zero, SEEN_BRANCH);
        taken = is_nonzero == ((in->traits & NEGATE) != 0);
    } else if (in->kind == KIND_BRANCH_COMPARE) {
        taken = (int)agree(m, compare(m, in), SEEN_BRANCH);
    } else if (condition < ALWAYS && (in->traits & BRANCHES)) {
        taken = (int)agree(m, holds(m, condition), SEEN_BRANCH);
    } else if (condition < ALWAYS) {
        m->predicate = collapse_if_uniform(m, apply(m, LANE_SUB, uniform(0), holds(m, condition)));
        if (m->tracker && is_slow(in))
            m->predicate = uniform(agree(m, m->predicate, SEEN_CONDITION));
        m->predicated = m->predicate.vector || !m->predicate.value;
    }

    if (m->tracker)
        track_step(m, in, target, taken);
    else if (in->marks)
        pass_marks(m, in->marks);
    if (in_it_block)
        g->if_then = advance_if_then(g->if_then);
    put(m, &g->slot[SLOT_TARGET], uniform(target + in->size));
    stall_before(m, in);
    if (taken)
        execute(m, in, in_it_block, extra_cycles);
    else
        skip_branch(m, in);
    if (in->marks & MARK_PUBLIC && is_writable(in->rd))
        put(m, &g->slot[in->rd], probe_published(m, declassify(m, g->slot[in->rd])));
    if (m->waiting_count) {
        g->position = target;
        if (taken && in->traits & BRANCHES)
            count_depth(m, in);
    }
    if (in->rn == SP && !g->slot[SP].vector && g->slot[SP].value < m->stack_limit)
        fail(m, FAULT_STACK_OVERFLOW, g->slot[SP].value);
}

static void finish_group(Machine *m)
{
    Group *g = &m->group;
    const Recording *r = &m->recording;
    Word status = r->registers ? get_status(m) : uniform(0);

    pad_samples(m);
    EACH_LANE (m, i) {
        if (!g->member[i])
            continue;
        r->lengths[i] = (int32_t)(g->cursor + m->lag[i]);
        for (int number = 0; r->registers && number < REGISTER_SLOTS; number++)
            r->registers[REGISTER_SLOTS * i + number] =
                in_lane(number == PC ? status : g->slot[number], i);
    }
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        put(m, &g->slot[slot], uniform(0));
    sweep(m);
}

/* Whether the group has made all the accesses of its replay. Lanes that disagree are split. */
static int has_replayed(Machine *m)
{
    Vector *done = new_vector(m);
    EACH_LANE (m, i)
        done->lane[i] = m->group.accesses >= m->replay.counts[i];
    return (int)agree(m, varying(done), 0);
}

/* Runs groups in their turns, until one of them has reached its end. */
static void run_groups(Machine *m, uint32_t stop)
{
    Group *g = &m->group;
    update_sampling(m);
    for (uint32_t accesses = 0;;) {
        if (accesses != g->accesses && has_replayed(m))
            break;
        accesses = g->accesses;
        Word next = g->slot[SLOT_TARGET];
        uint32_t target = next.vector ? agree(m, next, SEEN_BRANCH) : next.value;
        if (target == (stop | 1))
            break;
        if (m->waiting_count && !m->replay.values && take_turns(m, target))
            continue;
        if (++m->clock % POLL_INTERVAL == 0 && !m->poll(m))
            fail(m, FAULT_HOST, 0);
        if (++g->steps > m->step_limit)
            fail(m, FAULT_ENDLESS, 0);
        step(m, target);
        if (m->doubtful)
            sweep(m);
    }
    finish_group(m);
}

static Word starting_word(Machine *m, const uint32_t *start, int for_each_lane, int number)
{
    if (!for_each_lane)
        return uniform(start[number]);
    Vector *vector = new_vector(m);
    EACH_LANE (m, i)
        vector->lane[i] = start[REGISTER_SLOTS * i + number];
    return track_register(m, collapse_if_uniform(m, varying(vector)));
}

/*
 * Runs every lane until it reaches `stop` or the end of its replay. `start` holds the registers,
 * once or for each lane. After the PC comes the APSR, with the IT state in its low byte. A replay
 * is recorded from its start.
 */
int machine_run(Machine *m, const uint32_t *start, int for_each_lane, uint32_t stop)
{
    Group *g = &m->group;
    if (setjmp(m->escape))
        return m->fault;

    memset(g, 0, sizeof *g);
    g->slot[SLOT_MEMBERS] = uniform(0xffffffff);
    memset(g->member, 1, (size_t)(g->size = m->lanes));
    if (m->tracker) /* `size` stays, since what the other lanes hold no longer matters */
        memcpy(g->member, m->tracker->member, (size_t)m->lanes);
    m->predicated = m->is_sampling = 0;
    g->stale = g->last_stored = ABSENT;
    for (int number = 0; number < REGISTER_SLOTS; number++)
        if (is_writable((uint32_t)number))
            put(m, &g->slot[number], starting_word(m, start, for_each_lane, number));
    put(m, &g->slot[SLOT_TARGET],
        apply_constant(m, LANE_ORR, starting_word(m, start, for_each_lane, PC), 1));
    set_status(m, starting_word(m, start, for_each_lane, PC + 1), STATUS_NZCVQ | STATUS_GE);
    g->if_then = start[PC + 1] & 0xff;
    g->recording = m->replay.values != NULL;
    m->waiting_count = m->term_count = 0;
    m->current = NULL;
    memset(m->constants, 0, sizeof m->constants);
    memset(m->writers, 0, sizeof m->writers);
    m->has_leaked = 0;
    EACH_LANE (m, i) {
        m->order[i] = (uint16_t)i;
        m->lag[i] = m->stream.drawn[i] = 0;
    }

    run_groups(m, stop);
    while (m->waiting_count) {
        resume(m);
        run_groups(m, stop);
    }
    if (m->tracker)
        track_end_of_call(m);
    return FAULT_NONE;
}
