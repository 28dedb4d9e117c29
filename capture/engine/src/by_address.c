/* Samples that belong to an instruction and not to a time, and the probe of the words behind
 * samples. */
#include "machine.h"

static uint32_t place_of_instruction(const Machine *m)
{
    return m->recording.by_address.places[(m->group.address - m->flash_start) / 2];
}

static uint32_t *visits_to(const Machine *m, uint32_t place)
{
    return m->recording.by_address.visits + (size_t)place * (size_t)m->lanes;
}

/* Adds one cycle's `counts`, indexed [effect][lane], to the running instruction's next sample. */
void add_by_address(Machine *m, const uint8_t *restrict counts)
{
    const ByAddress *by = &m->recording.by_address;
    const uint8_t *restrict member = m->group.member;
    uint32_t place = place_of_instruction(m), *restrict visits = visits_to(m, place);
    uint32_t usual = visits[m->group.first], differences = 0;
    uint32_t count = by->starts[place + 1] - by->starts[place];
    const uint32_t *samples = by->samples + by->starts[place];
    size_t lanes = (size_t)m->lanes, effects = (size_t)m->recording.wiring.count;

    for (size_t i = 0; i < lanes; i++)
        differences |= (visits[i] ^ usual) & (0u - member[i]);
    if (!differences) {
        int16_t *restrict sums = by->sums + samples[usual] * effects * lanes;
        for (size_t effect = 0; effect < effects; effect++, sums += lanes, counts += lanes)
            for (size_t i = 0; i < lanes; i++)
                sums[i] = (int16_t)(sums[i] + (uint8_t)(counts[i] & (0 - member[i])));
    } else {
        for (size_t i = 0; i < lanes; i++) {
            int16_t *sums = by->sums + samples[visits[i]] * effects * lanes + i;
            for (size_t at = 0; member[i] && at < effects * lanes; at += lanes)
                sums[at] = (int16_t)(sums[at] + counts[at + i]);
        }
    }
    for (size_t i = 0; i < lanes; i++) {
        uint32_t next = visits[i] + member[i];
        visits[i] = next == count ? 0 : next;
    }
}

/* The sample that the current cycle gives in one lane. */
static uint32_t sample_in(const Machine *m, int lane)
{
    const ByAddress *by = &m->recording.by_address;
    if (!by->sums)
        return m->group.cursor + m->lag[lane];
    uint32_t place = place_of_instruction(m);
    return by->samples[by->starts[place] + visits_to(m, place)[lane]];
}

void probe_distance(Machine *m, int effect, Word old, Word new_word)
{
    const Recording *r = &m->recording;
    if (!r->by_address.sums && !m->group.has_lags && r->probe.slots[m->group.cursor] < 0)
        return; /* every lane is at this one sample */
    EACH_LANE (m, i) {
        uint32_t sample = sample_in(m, i);
        if (!m->group.member[i] || sample >= r->capacity || r->probe.slots[sample] < 0)
            continue;
        size_t row = (size_t)r->probe.slots[sample] * (size_t)r->wiring.count + (size_t)effect;
        uint32_t *word = &r->probe.words[row * (size_t)m->lanes + (size_t)i];
        *word ^= in_lane(old, i) ^ in_lane(new_word, i);
    }
}

/* A result has been declared public. Returns what the code goes on with. */
Word probe_published(Machine *m, Word word)
{
    Probe *probe = &m->recording.probe;
    if (!probe->room && !probe->held_count)
        return word;
    Vector *held = new_vector(m);
    EACH_LANE (m, i)
        held->lane[i] = in_lane(word, i);
    EACH_LIVE_LANE (m, i) {
        uint32_t number = probe->counts[i]++;
        if (probe->room)
            probe->published[i] = number + 1;
        if (number + 1 < probe->room)
            probe->published[(size_t)(number + 1) * (size_t)m->lanes + (size_t)i] = held->lane[i];
        if (number < probe->held_count)
            held->lane[i] = probe->held[number];
    }
    return probe->held_count ? collapse_if_uniform(m, varying(held)) : word;
}
