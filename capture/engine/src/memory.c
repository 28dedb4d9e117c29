/*
 * Loads and stores. A bus always carries the whole aligned word, however narrow the access. An
 * access that straddles two words drives the bus twice.
 */
#include <string.h>

#include "machine.h"

static int inside(uint32_t address, uint32_t width, uint32_t start, uint32_t size)
{
    return address - start < size && address - start + width <= size;
}

/* Fails unless the access is aligned, in bounds and clear of the guards. */
static inline void check(Machine *m, uint32_t address, uint32_t width, uint32_t alignment,
                         int write)
{
    if (address & (alignment - 1))
        fail(m, FAULT_UNALIGNED, address);
    if (inside(address, width, m->ram_start, m->ram_size)) {
        for (uint32_t i = 0; i < width; i++)
            if (m->guard[address - m->ram_start + i])
                fail(m, write ? FAULT_GUARD_WRITE : FAULT_GUARD_READ, address + i);
        if (m->tracker)
            track_access(m, address, width, write);
    } else if (write || !inside(address, width, m->flash_start, m->flash_size)) {
        fail(m, write ? FAULT_BAD_WRITE : FAULT_BAD_READ, address);
    }
}

static inline Word *ram_word(const Machine *m, uint32_t address)
{
    return &m->ram[(address - m->ram_start) / 4];
}

/* The aligned word around an address that has been checked. */
static inline Word fetch(const Machine *m, uint32_t address)
{
    if (address - m->ram_start < m->ram_size)
        return *ram_word(m, address);
    const uint8_t *p = m->flash + ((address & ~3u) - m->flash_start);
    return uniform(p[0] | (uint32_t)p[1] << 8 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 24);
}

static inline uint32_t low_bytes(uint32_t width)
{
    return 0xffffffff >> (32 - 8 * width);
}

static Vector *zeros(Machine *m)
{
    Vector *vector = new_vector(m);
    memset(vector->lane, 0, sizeof vector->lane);
    return vector;
}

/* What the board's next access to a peripheral read. A store counts as one, and reads 0. */
static Word replay_access(Machine *m)
{
    const Replay *replay = &m->replay;
    uint32_t access = m->group.accesses++;
    Vector *values = zeros(m);
    EACH_LANE (m, i)
        if (access < replay->counts[i])
            values->lane[i] = replay->values[(size_t)access * (size_t)m->lanes + (size_t)i];
    return collapse_if_uniform(m, varying(values));
}

static Word load_peripheral(Machine *m, uint32_t address, uint32_t width)
{
    if (!m->replay.values && !is_random_register(m, address))
        fail(m, FAULT_BAD_READ, address);
    Word value = m->replay.values ? replay_access(m) : read_random_register(m, address);
    emit(m, SIGNAL_LOADED, value);
    return width < 4 ? apply_constant(m, LANE_AND, value, low_bytes(width)) : value;
}

static int is_trigger(const Machine *m, uint32_t address)
{
    for (int i = 0; i < TRIGGER_REGISTERS; i++)
        if (address == m->trigger[i])
            return 1;
    return 0;
}

/* It changes no memory. With no board to replay, only a constant may go to the trigger's pin,
 * or to the random generator's control register. */
static Word store_peripheral(Machine *m, uint32_t address, uint32_t width, Word data)
{
    if (!m->replay.values) {
        int is_known = is_trigger(m, address) || address == m->stream.registers[RANDOM_CONTROL];
        if (!is_known || (data.vector && collapse_if_uniform(m, data).vector))
            fail(m, FAULT_BAD_WRITE, address);
        return uniform(0);
    }
    Word word = apply_constant(m, LANE_AND, data, low_bytes(width));
    if (!is_trigger(m, address))
        emit_over(m, SIGNAL_STORED, word, word);
    return replay_access(m);
}

static inline int is_peripheral(const Machine *m, Word address)
{
    if (m->predicated && !m->predicate.vector) /* its condition failed in every lane */
        return 0;
    return !address.vector && address.value >= m->first_peripheral &&
           address.value <= m->last_peripheral;
}

/* Whether each lane needs its own access: the addresses differ, or the condition does. */
static inline int is_scattered(Machine *m, Word *address)
{
    if (address->vector)
        *address = collapse_if_uniform(m, *address);
    if (m->tracker)
        *address = track_address(m, *address);
    else if (address->vector)
        note(m, SEEN_ADDRESS);
    return address->vector || m->predicated;
}

/* The second word of an unaligned access. `lanes` is all ones where there is one. */
static void emit_straddled(Machine *m, int signal, Word replaced, Word word, Vector *lanes)
{
    Word predicate = m->predicate;
    int predicated = m->predicated;
    m->predicate = varying(lanes);
    m->predicated = 1;
    emit_over(m, signal, replaced, word);
    m->predicate = predicate;
    m->predicated = predicated;
}

/* A load whose address or condition differs between lanes. */
static Word gather(Machine *m, Word address, uint32_t width, uint32_t alignment)
{
    Vector *first = zeros(m), *last = zeros(m), *result = zeros(m), *straddling = zeros(m);
    int straddles = 0;

    EACH_LIVE_LANE (m, i) {
        uint32_t at = in_lane(address, i), offset = at % 4;
        check(m, at, width, alignment, 0);
        first->lane[i] = last->lane[i] = in_lane(fetch(m, at), i);
        if (offset + width > 4) {
            last->lane[i] = in_lane(fetch(m, at + 4), i);
            straddling->lane[i] = 0xffffffff;
            straddles = 1;
        }
        uint64_t both = (uint64_t)last->lane[i] << 32 | first->lane[i];
        result->lane[i] = (uint32_t)(both >> (8 * offset)) & low_bytes(width);
    }
    emit(m, SIGNAL_LOADED, collapse_if_uniform(m, varying(first)));
    if (straddles)
        emit_straddled(m, SIGNAL_LOADED, uniform(0), varying(last), straddling);
    return track_function(m, TERM_OPAQUE, &address, 1, low_bytes(width), result);
}

static inline Word read_word(Machine *m, uint32_t address)
{
    Word word = fetch(m, address);
    if (m->group.size < m->lanes)
        word = collapse_if_uniform(m, word);
    emit(m, SIGNAL_LOADED, word);
    return word;
}

/* The bytes at `address`, zero-extended. */
Word load(Machine *m, Word address, uint32_t width, uint32_t alignment)
{
    int scattered = is_scattered(m, &address);
    if (is_peripheral(m, address))
        return load_peripheral(m, address.value, width);
    if (scattered)
        return gather(m, address, width, alignment);

    uint32_t at = address.value, offset = at % 4;
    check(m, at, width, alignment, 0);
    Word value = read_word(m, at);
    if (offset)
        value = apply_constant(m, LANE_LSR, value, 8 * offset);
    if (offset + width > 4)
        value = apply(m, LANE_ORR, value,
                      apply_constant(m, LANE_LSL, read_word(m, at + 4), 32 - 8 * offset));
    return width < 4 ? apply_constant(m, LANE_AND, value, low_bytes(width)) : value;
}

/* Changes one lane of a word of RAM, copying its vector first if anything else may still read it.
 */
static void set_lane(Machine *m, Word *place, int lane, uint32_t value)
{
    Vector *vector = place->vector;
    if (!vector || vector->holders > 1 || vector->released == m->clock) {
        Word old = *place;
        vector = new_vector(m);
        EACH_LANE (m, i)
            vector->lane[i] = in_lane(old, i);
        put(m, place, varying(vector));
    }
    vector->lane[lane] = value;
    place->writer = m->group.address;
}

/* A store whose address or condition differs between lanes. Returns the old aligned word. */
static Word scatter(Machine *m, Word address, uint32_t width, uint32_t alignment, Word data)
{
    Vector *bus[2] = {zeros(m), zeros(m)}, *flipped[2] = {zeros(m), zeros(m)};
    Vector *straddling = zeros(m);
    int straddles = 0;

    EACH_LIVE_LANE (m, i) {
        uint32_t at = in_lane(address, i);
        check(m, at, width, alignment, 1);
        uint64_t mask = (uint64_t)low_bytes(width) << (8 * (at % 4));
        uint64_t bytes = (uint64_t)in_lane(data, i) << (8 * (at % 4));
        for (int part = 0; mask; part++, mask >>= 32, bytes >>= 32, at += 4) {
            Word *place = ram_word(m, at);
            uint32_t old = in_lane(*place, i), flips = (uint32_t)((old ^ bytes) & mask);
            Taint taint = place->vector ? place->vector->taint : (Taint){0};
            set_lane(m, place, i, old ^ flips);
            if (m->tracker)
                track_scatter(m, place->vector, taint, (uint32_t)mask, address, data);
            flipped[part]->lane[i] = flips;
            bus[part]->lane[i] = old ^ flips;
            straddling->lane[i] = part ? 0xffffffff : 0;
            straddles |= part;
        }
    }
    for (int part = 0; part <= straddles && is_wired(m, SIGNAL_STORED); part++) {
        Word word = collapse_if_uniform(m, varying(bus[part]));
        Word replaced = apply(m, LANE_EOR, word, varying(flipped[part]));
        if (part)
            emit_straddled(m, SIGNAL_STORED, replaced, word, straddling);
        else
            emit_over(m, SIGNAL_STORED, replaced, word);
    }
    return collapse_if_uniform(m, apply(m, LANE_EOR, varying(bus[0]), varying(flipped[0])));
}

/* Replaces the bits under `mask` in one word of RAM, for the running group. Returns the old word.
 */
static inline Word write_word(Machine *m, uint32_t address, uint32_t mask, Word bits)
{
    Word *place = ram_word(m, address);
    int whole = m->group.size == m->lanes;
    Word old = whole ? *place : collapse_if_uniform(m, *place), word = bits;

    if (mask != 0xffffffff)
        word = apply(m, LANE_ORR, apply_constant(m, LANE_BIC, old, mask),
                     apply_constant(m, LANE_AND, bits, mask));
    emit_over(m, SIGNAL_STORED, old, word);
    if (m->group.size == 1)
        set_lane(m, place, m->group.first, in_lane(word, m->group.first));
    else
        put(m, place, whole ? word : blend(m, m->group.slot[SLOT_MEMBERS], word, *place));
    return old;
}

/* Returns the aligned word that was at `address` before. */
Word store(Machine *m, Word address, uint32_t width, uint32_t alignment, Word data)
{
    int scattered = is_scattered(m, &address);
    if (is_wired(m, SIGNAL_STORE_DATA)) {
        Word bytes = apply_constant(m, LANE_AND, data, low_bytes(width));
        emit(m, SIGNAL_STORE_DATA,
             apply_constant(m, LANE_MUL, bytes, 0xffffffff / low_bytes(width)));
    }
    if (is_peripheral(m, address))
        return store_peripheral(m, address.value, width, data);
    if (scattered)
        return scatter(m, address, width, alignment, data);

    uint32_t at = address.value, shift = 8 * (at % 4);
    check(m, at, width, alignment, 1);
    Word old = write_word(m, at, low_bytes(width) << shift,
                          shift ? apply_constant(m, LANE_LSL, data, shift) : data);
    if (at % 4 + width > 4)
        write_word(m, at + 4, low_bytes(width) >> (32 - shift),
                   apply_constant(m, LANE_LSR, data, 32 - shift));
    return old;
}
