/* Collects the Hamming distances of one cycle and turns them into a sample for each lane. */
#include <string.h>

#include "machine.h"

/* The vector kernels multiply by weights as signed bytes. */
#define MAX_WEIGHT 127

/* A cross-port effect is the XOR of some of these four values, chosen by the bits of a number. */
enum { OLD_A = 1, OLD_B = 2, NEW_A = 4, NEW_B = 8, COMBINATIONS = 16 };

/* When only the sum is recorded, all constants go into the first, already weighted. */
void add_distance(Machine *m, int effect, Word old, Word new_word)
{
    const Recording *r = &m->recording;
    int weight = r->weight[effect];
    int is_apart = r->effects || r->by_address.sums;

    m->writers[effect] = old.writer;
    m->has_leaked = 1;
    if (r->probe.words)
        probe_distance(m, effect, old, new_word);
    if (old.vector == new_word.vector) {
        int bits = old.vector ? 0 : (int)count_bits(old.value ^ new_word.value);
        m->constants[is_apart ? effect : 0] += is_apart ? bits : bits * weight;
        return;
    }
    Word a = new_word.vector ? new_word : old, b = new_word.vector ? old : new_word;
    const uint32_t *other = b.vector ? b.vector->lane : NULL;
    uint32_t constant = b.vector ? 0 : b.value;

    /* A register and the ALU's result latch often make the same transition: count it once. */
    for (Distance *term = m->terms; !is_apart && term < m->terms + m->term_count; term++) {
        if (term->a == a.vector->lane && term->b == other && term->constant == constant &&
            term->weight + weight <= MAX_WEIGHT) {
            term->weight += weight;
            return;
        }
    }
    m->terms[m->term_count++] = (Distance){a.vector->lane, other, constant, weight, effect};
}

/* Writes the operand latches that are not NULL. */
void drive_operands(Machine *m, const Word *a, const Word *b)
{
    const Word *latches = &m->group.slot[SLOT_LATCHES];
    Word old[4] = {uniform(0), latches[0], latches[1]};

    if (a)
        drive(m, EFFECT_A, *a);
    if (b)
        drive(m, EFFECT_B, *b);
    if (m->active_effects <= EFFECT_CROSS_PORT || (!a && !b))
        return;

    /* Each array holds 0, A, B and A ^ B. Two combinations are left out: the transitions of A and
     * of B are effects of their own. */
    old[3] = apply(m, LANE_EOR, old[1], old[2]);
    Word now[4] = {uniform(0), latches[0], latches[1], apply(m, LANE_EOR, latches[0], latches[1])};
    for (int combination = 1, effect = EFFECT_CROSS_PORT; combination < COMBINATIONS; combination++)
        if (combination != (OLD_A | NEW_A) && combination != (OLD_B | NEW_B))
            leak(m, effect++, old[combination & (OLD_A | OLD_B)], now[combination >> 2]);
}

void update_active_effects(Machine *m)
{
    const Recording *r = &m->recording;
    int wanted = m->group.recording && (m->group.cursor < r->capacity || r->by_address.sums);
    m->active_effects = wanted ? r->effect_count : 0;
}

/*
 * Copies the running group's lanes of a row, and leaves the other groups' alone. A lane that lags
 * goes to a later row, each `pitch` further on, as far as there is room.
 */
#define COPY_MEMBERS(m, to, from, cycle, pitch)                                                    \
    for (int i = (m)->group.first, left = (m)->group.size; left; i++)                              \
        if ((m)->group.member[i]) {                                                                \
            if ((cycle) + (m)->lag[i] < (m)->recording.capacity)                                   \
                (to)[(m)->lag[i] * (size_t)(pitch) + (size_t)i] = (from)[i];                       \
            left--;                                                                                \
        }

/* Whether the running group has all lanes, and all are at the same time. */
static inline int fills_a_row(const Machine *m)
{
    return m->group.size == m->lanes && !m->group.has_lags;
}

static void write_sum(Machine *m, uint32_t cycle)
{
    int16_t *row = m->recording.sums + (size_t)cycle * (size_t)m->lanes, scratch[MAX_LANES];
    int whole = fills_a_row(m);

    if (m->group.size == 1 && !m->term_count)
        scratch[m->group.first] = (int16_t)m->constants[0];
    else
        m->kernels->weigh(whole ? row : scratch, m->terms, m->term_count, m->constants[0],
                          m->lanes);
    if (!whole)
        COPY_MEMBERS(m, row, scratch, cycle, m->lanes);
}

/* Fills `to`, indexed [effect][lane], with this cycle's counts of bits. */
static void count_effects(Machine *m, uint8_t *to)
{
    size_t lanes = (size_t)m->lanes;
    for (size_t effect = 0; effect < (size_t)m->recording.effect_count; effect++)
        memset(to + effect * lanes, m->constants[effect], lanes);
    for (const Distance *term = m->terms; term < m->terms + m->term_count; term++)
        m->kernels->count(to + (size_t)term->effect * lanes, term, m->lanes);
}

static void write_effects(Machine *m, uint32_t cycle)
{
    size_t lanes = (size_t)m->lanes, count = (size_t)m->recording.effect_count;
    uint8_t *rows = m->recording.effects + cycle * count * lanes, scratch[MAX_EFFECTS * MAX_LANES];
    int whole = fills_a_row(m);

    count_effects(m, whole ? rows : scratch);
    for (size_t effect = 0; effect < count && !whole; effect++)
        COPY_MEMBERS(m, rows + effect * lanes, scratch + effect * lanes, cycle, count * lanes);
}

static void write_by_address(Machine *m)
{
    uint8_t counts[MAX_EFFECTS * MAX_LANES];
    count_effects(m, counts);
    add_by_address(m, counts);
}

static void write_sample(Machine *m, uint32_t cycle)
{
    if (m->recording.sums)
        write_sum(m, cycle);
    if (m->recording.effects)
        write_effects(m, cycle);
    if (m->recording.by_address.sums && m->has_leaked)
        write_by_address(m);
    m->term_count = m->has_leaked = 0;
    memset(m->constants, 0, sizeof m->constants);
}

/* Notes where the followed lane's sample of this cycle comes from. */
static void log_path(Machine *m)
{
    const Group *g = &m->group;
    const Recording *r = &m->recording;
    uint32_t cycle = g->cursor + m->lag[r->followed];

    if (g->member[r->followed] && cycle < r->capacity) {
        uint32_t *entry = r->path + (size_t)cycle * PATH_WIDTH;
        entry[PATH_ADDRESS] = g->address;
        entry[PATH_ROUNDS] = g->rounds;
        entry[PATH_LEAKS] = (uint32_t)m->has_leaked;
        memcpy(entry + PATH_WRITERS, m->writers, EFFECT_CROSS_PORT * sizeof *entry);
    }
    memset(m->writers, 0, sizeof m->writers);
}

/* Writes the sample of the cycle that ends, if it is in the window. */
void end_cycle(Machine *m)
{
    Group *g = &m->group;
    const Recording *r = &m->recording;

    if (!g->recording)
        return;
    if (m->active_effects) {
        if (r->path)
            log_path(m);
        write_sample(m, g->cursor);
    }
    if (++g->cursor == r->capacity)
        update_active_effects(m);
}

/* Zeros after the end of the running group's trace. */
void pad_samples(Machine *m)
{
    if (!m->recording.sums && !m->recording.effects)
        return;
    for (uint32_t cycle = m->group.cursor; cycle < m->recording.capacity; cycle++)
        write_sample(m, cycle);
}
