/* Collects the Hamming distances of one cycle and turns them into a sample for each lane. */
#include <string.h>

#include "machine.h"

/* When only the sum is recorded, the constants are added up for each lag, already weighted. */
void add_distance(Machine *m, int effect, Word old, Word new_word)
{
    const Recording *r = &m->recording;
    int weight = r->wiring.effect[effect].weight, lag = r->wiring.effect[effect].lag;
    int is_apart = r->effects || r->tallies || r->by_address.sums;

    m->writers[effect] = old.writer;
    m->has_leaked = 1;
    if (r->probe.words)
        probe_distance(m, effect, old, new_word);
    if (old.vector == new_word.vector) {
        int bits = old.vector ? 0 : (int)count_bits(old.value ^ new_word.value);
        m->constants[is_apart ? effect : 1 + lag] += is_apart ? bits : bits * weight;
        return;
    }
    Word a = new_word.vector ? new_word : old, b = new_word.vector ? old : new_word;
    const uint32_t *other = b.vector ? b.vector->lane : NULL;
    uint32_t constant = b.vector ? 0 : b.value;

    /* A register and the ALU's result latch often make the same transition: count it once. */
    for (Distance *term = m->terms; !is_apart && term < m->terms + m->term_count; term++) {
        if (term->a == a.vector->lane && term->b == other && term->constant == constant &&
            term->lag == lag && term->weight + weight <= MAX_WEIGHT) {
            term->weight += weight;
            return;
        }
    }
    m->terms[m->term_count++] = (Distance){a.vector->lane, other, constant, weight, effect, lag};
}

void update_sampling(Machine *m)
{
    const Recording *r = &m->recording;
    m->is_sampling = m->group.recording && (m->group.cursor < r->capacity || r->by_address.sums);
}

/* The running group's lanes. */
#define EACH_MEMBER(m, i)                                                                          \
    for (int i = (m)->group.first, left = (m)->group.size; left; i++)                              \
        if ((m)->group.member[i] && left--)

/* Whether the running group has all lanes, and all are at the same time. */
static inline int fills_a_row(const Machine *m)
{
    return m->group.size == m->lanes && !m->group.has_lags;
}

/* The row of the sums that lies `lag` from a cycle's own, or the nearest that there is. */
static inline int16_t *row_of_sums(const Machine *m, uint32_t cycle, int lag)
{
    uint32_t row = cycle + (uint32_t)lag;
    return m->recording.sums +
           (size_t)(row < m->recording.capacity ? row : cycle) * (size_t)m->lanes;
}

/* Adds the effects that have one lag. */
static void add_sum(Machine *m, uint32_t cycle, int lag)
{
    Distance terms[MAX_TERMS];
    int16_t row[MAX_LANES];
    int count = 0, constant = m->constants[1 + lag];

    for (const Distance *term = m->terms; term < m->terms + m->term_count; term++)
        if (term->lag == lag)
            terms[count++] = *term;
    if (!count && !constant)
        return;
    if (fills_a_row(m)) {
        m->kernels->weigh(row_of_sums(m, cycle, lag), terms, count, constant, m->lanes);
        return;
    }
    if (m->group.size == 1 && !count) {
        row[m->group.first] = (int16_t)constant;
    } else {
        memset(row, 0, (size_t)m->lanes * sizeof *row);
        m->kernels->weigh(row, terms, count, constant, m->lanes);
    }
    EACH_MEMBER (m, i)
        if (cycle + m->lag[i] < m->recording.capacity)
            row_of_sums(m, cycle + m->lag[i], lag)[i] += row[i];
}

/* Fills `to`, indexed [effect][lane], with this cycle's counts of bits. */
static void count_effects(Machine *m, uint8_t *to)
{
    size_t lanes = (size_t)m->lanes;
    for (size_t effect = 0; effect < (size_t)m->recording.wiring.count; effect++)
        memset(to + effect * lanes, m->constants[effect], lanes);
    for (const Distance *term = m->terms; term < m->terms + m->term_count; term++)
        m->kernels->count(to + (size_t)term->effect * lanes, term, m->lanes);
}

static void write_effects(Machine *m, uint32_t cycle)
{
    size_t lanes = (size_t)m->lanes, count = (size_t)m->recording.wiring.count;
    uint8_t *rows = m->recording.effects + cycle * count * lanes, scratch[MAX_EFFECTS * MAX_LANES];
    int whole = fills_a_row(m);

    count_effects(m, whole ? rows : scratch);
    if (whole)
        return;
    EACH_MEMBER (m, i) { /* a lane that is further on goes to a later row, if there is room */
        uint8_t *own = rows + m->lag[i] * count * lanes;
        for (size_t at = (size_t)i; at < count * lanes && cycle + m->lag[i] < m->recording.capacity;
             at += lanes)
            own[at] = scratch[at];
    }
}

/* Each lane alone, at its own cycle. `bits` are one effect's. */
static void tally_members(Machine *m, uint32_t cycle, int effect, const uint8_t *bits)
{
    const Recording *r = &m->recording;
    EACH_MEMBER (m, i) {
        size_t row = (size_t)cycle + m->lag[i];
        int cell = 0;
        while (cell < CELLS && !r->cells.masks[cell][i])
            cell++;
        if (cell < CELLS && row < r->capacity) {
            Tally *tally =
                r->tallies + (row * (size_t)r->wiring.count + (size_t)effect) * CELLS + cell;
            tally->sum += bits[i], tally->squares += (uint32_t)bits[i] * bits[i];
        }
    }
}

/* Most effects are the same in all lanes, and most of those are zero. */
static void write_tallies(Machine *m, uint32_t cycle)
{
    const Recording *r = &m->recording;
    uint8_t terms[MAX_EFFECTS] = {0}, bits[MAX_LANES];
    for (const Distance *term = m->terms; term < m->terms + m->term_count; term++)
        terms[term->effect]++;
    for (int effect = 0; effect < r->wiring.count; effect++) {
        uint32_t constant = (uint32_t)m->constants[effect];
        Tally *tallies =
            r->tallies + ((size_t)cycle * (size_t)r->wiring.count + (size_t)effect) * CELLS;
        if (!terms[effect] && (!constant || fills_a_row(m))) {
            for (int cell = 0; constant && cell < CELLS; cell++) {
                tallies[cell].sum += constant * r->cells.sizes[cell];
                tallies[cell].squares += constant * constant * r->cells.sizes[cell];
            }
            continue;
        }
        memset(bits, (int)constant, (size_t)m->lanes);
        for (const Distance *term = m->terms; term < m->terms + m->term_count; term++)
            if (term->effect == effect)
                m->kernels->count(bits, term, m->lanes);
        if (fills_a_row(m) && terms[effect] == 1 && !constant)
            m->kernels->tally(tallies, bits, &r->cells, m->lanes);
        else
            tally_members(m, cycle, effect, bits);
    }
}

static void write_by_address(Machine *m)
{
    uint8_t counts[MAX_EFFECTS * MAX_LANES];
    count_effects(m, counts);
    add_by_address(m, counts);
}

static void write_sample(Machine *m, uint32_t cycle)
{
    for (int lag = -1; lag <= 1 && m->recording.sums; lag++)
        add_sum(m, cycle, lag);
    if (m->recording.effects)
        write_effects(m, cycle);
    if (m->recording.tallies)
        write_tallies(m, cycle);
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
        uint32_t *entry = r->path + (size_t)cycle * r->path_width;
        entry[PATH_ADDRESS] = g->address;
        entry[PATH_ROUNDS] = g->rounds;
        entry[PATH_LEAKS] = (uint32_t)m->has_leaked;
        memcpy(entry + PATH_WRITERS, m->writers, (r->path_width - PATH_WRITERS) * sizeof *entry);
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
    if (m->is_sampling) {
        if (r->path)
            log_path(m);
        write_sample(m, g->cursor);
    }
    if (++g->cursor == r->capacity)
        update_sampling(m);
}

/* Zeros after the end of the running group's trace. */
void pad_samples(Machine *m)
{
    if (!m->recording.effects)
        return;
    for (uint32_t cycle = m->group.cursor; cycle < m->recording.capacity; cycle++)
        write_sample(m, cycle);
}
