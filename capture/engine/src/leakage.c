/* From the signals that instructions give to the Hamming distances that the model's effects count.
 */
#include <string.h>

#include "machine.h"

int wire(Wiring *wiring, const void *effects, size_t count)
{
    int latches = 0;
    if (count > MAX_EFFECTS)
        return 0;
    wiring->count = (int)count;
    for (size_t at = 0; at < count; at++) {
        Effect *effect = &wiring->effect[at];
        memcpy(effect, (const char *)effects + at * sizeof *effect, sizeof *effect);
        wiring->latch[at] = (uint8_t)latches;
        latches += effect->holds != 0;
        wiring->combines_operands |= effect->operands != 0;
        for (int signal = 0; signal < SIGNAL_COUNT; signal++)
            if (((effect->shows | effect->holds) >> signal) & 1)
                wiring->taps[signal][wiring->reached[signal]++] = (uint8_t)at;
        if (effect->weight < 0 || effect->weight > MAX_WEIGHT || effect->lag < -1 ||
            effect->lag > 1)
            return 0;
    }
    wiring->has_read_ports = wiring->reached[SIGNAL_NARROW_READ_1] != 0;
    return latches <= MAX_LATCHES;
}

/* Where an instruction's condition fails, it changes no latch and counts no bits. */
void reach_effects(Machine *m, int signal, Word replaced, Word word)
{
    const Wiring *wiring = &m->recording.wiring;
    for (int tap = 0; tap < wiring->reached[signal]; tap++) {
        int at = wiring->taps[signal][tap];
        const Effect *effect = &wiring->effect[at];
        Word *latch = &m->group.slot[SLOT_LATCHES + wiring->latch[at]];
        Word older = effect->holds ? *latch : replaced;

        if (m->is_sampling && (effect->shows >> signal) & 1) {
            if (effect->rotation)
                older = apply_constant(m, LANE_ROR, word, (uint32_t)effect->rotation);
            add_distance(m, at, older, gated(m, word, older));
        }
        if ((effect->holds >> signal) & 1)
            put(m, latch, gated(m, word, older));
    }
}

/* Counts the effects that are XORs of old and new operands. */
static void combine_operands(Machine *m, Word old_a, Word old_b, Word new_a, Word new_b)
{
    const Wiring *wiring = &m->recording.wiring;
    const Word old[4] = {uniform(0), old_a, old_b, apply(m, LANE_EOR, old_a, old_b)};
    const Word now[4] = {uniform(0), new_a, new_b, apply(m, LANE_EOR, new_a, new_b)};
    for (int at = 0; at < wiring->count; at++) {
        int chosen = wiring->effect[at].operands;
        if (chosen)
            add_distance(m, at, old[chosen & (OLD_A | OLD_B)],
                         now[(chosen & (NEW_A | NEW_B)) >> 2]);
    }
}

/* Writes the operand latches that are not NULL. */
void drive_operands(Machine *m, const Word *a, const Word *b)
{
    if (a)
        emit(m, SIGNAL_OPERAND_A, *a);
    if (b)
        emit(m, SIGNAL_OPERAND_B, *b);
    if (!m->recording.wiring.combines_operands || (!a && !b))
        return;

    Word *held = &m->group.slot[SLOT_OPERANDS], old_a = held[0], old_b = held[1];
    if (a)
        put(m, &held[0], gated(m, *a, old_a));
    if (b)
        put(m, &held[1], gated(m, *b, old_b));
    if (m->is_sampling)
        combine_operands(m, old_a, old_b, held[0], held[1]);
}

/*
 * The decoder reads while the instruction before is still running, so it finds that one's
 * destination unchanged. It reads whether or not the condition will hold. An unused port is zero.
 */
void read_ports(Machine *m, const Instruction *in)
{
    Group *g = &m->group;
    const uint32_t numbers[READ_PORTS] = {in->read_1, in->read_2, in->read_3};
    int first = in->size == 2 ? SIGNAL_NARROW_READ_1 : SIGNAL_WIDE_READ_1;
    int predicated = m->predicated;

    if (!m->recording.wiring.has_read_ports)
        return;
    m->predicated = 0;
    for (int port = 0; port < READ_PORTS; port++) {
        uint32_t number = numbers[port];
        emit(m, first + port,
             g->slot[number != ABSENT && number == g->stale ? SLOT_STALE : number]);
    }
    m->predicated = predicated;
    g->stale = ABSENT;
}
