/* How the host fills and reads each lane's RAM between calls. Rows are indexed [lane][byte]. */
#include "machine.h"

/* ChaCha20's state: four constant words, the key, and then the block counter and a zero nonce. */
enum { STATE_WORDS = 16, FIRST_KEY_WORD = 4, COUNTER_WORD = 12, SEED_BYTES = 32 };

/* Stores a vector, as a plain value if it has only one. A fixed key then costs almost nothing. */
static void settle(Machine *m, Word *place, Vector *vector)
{
    uint32_t differences = 0;
    EACH_LANE (m, i)
        differences |= vector->lane[i] ^ vector->lane[0];
    put(m, place, differences ? varying(vector) : uniform(vector->lane[0]));
    place->writer = 0;
    sweep(m);
}

static uint32_t little_endian(const uint8_t *p)
{
    return p[0] | (uint32_t)p[1] << 8 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 24;
}

int machine_write(Machine *m, uint32_t address, const uint8_t *rows, size_t count)
{
    if (setjmp(m->escape))
        return m->fault;
    for (size_t done = 0, part; done < count; done += part) {
        size_t at = address - m->ram_start + done, offset = at % 4;
        Word *place = &m->ram[at / 4];
        Vector *vector = new_vector(m);
        part = count - done < 4 - offset ? count - done : 4 - offset;
        EACH_LANE (m, i) {
            const uint8_t *bytes = rows + (size_t)i * count + done;
            uint32_t word = part == 4 ? little_endian(bytes) : in_lane(*place, i);
            for (size_t j = 0; part < 4 && j < part; j++)
                word = (word & ~(0xffu << (8 * (offset + j)))) | (uint32_t)bytes[j]
                                                                     << (8 * (offset + j));
            vector->lane[i] = word;
        }
        settle(m, place, vector);
    }
    return FAULT_NONE;
}

/* What the firmware's generator would write at an aligned address, from each lane's seed. */
int machine_expand(Machine *m, uint32_t address, size_t count, const uint8_t *seeds)
{
    /* "expand 32-byte k" */
    static const uint32_t sigma[4] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    uint32_t start[STATE_WORDS][MAX_LANES] = {{0}}, state[STATE_WORDS][MAX_LANES];

    if (setjmp(m->escape))
        return m->fault;
    for (size_t j = 0; j < COUNTER_WORD; j++)
        EACH_LANE (m, i)
            start[j][i] = j < FIRST_KEY_WORD
                              ? sigma[j]
                              : little_endian(seeds + SEED_BYTES * i + 4 * (j - FIRST_KEY_WORD));
    for (size_t word = 0; 4 * word < count; word++) {
        if (word % STATE_WORDS == 0) {
            for (int i = 0; i < MAX_LANES; i++)
                start[COUNTER_WORD][i]++;
            for (int j = 0; j < STATE_WORDS; j++)
                for (int i = 0; i < MAX_LANES; i++)
                    state[j][i] = start[j][i];
            m->kernels->chacha(state, m->lanes);
        }
        uint32_t used = count - 4 * word >= 4 ? 0xffffffff : (1u << (8 * (count % 4))) - 1;
        Vector *vector = new_vector(m);
        for (int i = 0; i < MAX_LANES; i++)
            vector->lane[i] = (state[word % STATE_WORDS][i] + start[word % STATE_WORDS][i]) & used;
        settle(m, &m->ram[(address - m->ram_start) / 4 + word], vector);
    }
    return FAULT_NONE;
}

void machine_read(const Machine *m, uint32_t address, uint8_t *rows, size_t count)
{
    for (size_t j = 0; j < count; j++) {
        size_t at = address - m->ram_start + j;
        Word word = m->ram[at / 4];
        for (int i = 0, lanes = m->lanes; i < lanes; i++)
            rows[(size_t)i * count + j] = (uint8_t)(in_lane(word, i) >> (8 * (at % 4)));
    }
}
