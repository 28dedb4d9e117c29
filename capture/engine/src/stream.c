/* The random words that code draws, from a chip's generator or from the harness's port. */
#include "machine.h"

/* The generator's status says that a word is ready, and its control register that it is on. */
enum { STATUS_READY = 1, CONTROL_ENABLED = 4 };

int is_random_register(const Machine *m, uint32_t address)
{
    for (int i = 0; i < RANDOM_REGISTERS; i++)
        if (address == m->stream.registers[i])
            return 1;
    return 0;
}

/* The upper half of SplitMix64's output (Steele, Lea and Flood, 2014). */
static inline uint32_t next_word(uint64_t *state)
{
    uint64_t x = *state += 0x9E3779B97F4A7C15u;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
    x = (x ^ x >> 27) * 0x94D049BB133111EBu;
    return (uint32_t)((x ^ x >> 31) >> 32);
}

Word read_random_register(Machine *m, uint32_t address)
{
    Stream *stream = &m->stream;
    if (address == stream->registers[RANDOM_STATUS])
        return uniform(STATUS_READY);
    if (address == stream->registers[RANDOM_CONTROL])
        return uniform(CONTROL_ENABLED);

    Vector *words = new_vector(m);
    EACH_LANE (m, i)
        words->lane[i] = 0;
    EACH_LIVE_LANE (m, i) {
        stream->drawn[i]++;
        words->lane[i] = stream->is_off ? 0 : next_word(&stream->state[i]);
    }
    return m->tracker && !stream->is_off ? track_random(m, words)
                                         : collapse_if_uniform(m, varying(words));
}
