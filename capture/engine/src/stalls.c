/* The cycles in which an instruction only waits. core/isa/timing.py has the rules. */
#include "machine.h"

/* Stalls if an operand is still being loaded. A byte or a halfword takes twice as long as a word.
 */
static void wait_for_operand(Machine *m, const Instruction *in)
{
    Group *g = &m->group;
    uint32_t stored = in->kind == KIND_STORE ? in->rd : ABSENT, number = g->arriving;
    if (number == in->rn || number == in->rm || number == in->ra || number == stored)
        idle(m, g->arrival);
    int loads = in->kind == KIND_LOAD && in->rd != ABSENT;
    g->arriving = in->rd;
    g->arrival = loads ? m->timing.load_use << (in->width < 4) : 0;
}

void stall_before(Machine *m, const Instruction *in)
{
    Group *g = &m->group;
    const Timing *timing = &m->timing;
    int is_single = (in->kind == KIND_LOAD || in->kind == KIND_STORE) && !(in->traits & DUAL);
    int after_load = g->overlaps && g->loaded;
    int follows_load = after_load && is_single && !(g->loaded & addressing(in));

    if (timing->load_use)
        wait_for_operand(m, in);
    if (timing->is_pipelined && after_load && !follows_load)
        idle(m, 1);
    if (g->has_branched && in->size == 4 && g->address % 4)
        idle(m, timing->unaligned_target);
    g->has_branched = 0;
    if (is_transfer(in) && g->computed & addressing(in))
        idle(m, timing->interlock);
    if (in->kind == KIND_LOAD && in->rn == ABSENT)
        idle(m, timing->literal);
    else if ((in->kind == KIND_LOAD || in->kind == KIND_LOAD_MULTIPLE) && !follows_load)
        idle(m, timing->first_load);
}

uint32_t cycles_of_taken_branch(const Machine *m, const Instruction *in)
{
    if (is_transfer(in))
        return m->timing.taken_branch + m->timing.loaded_branch;
    return m->timing.taken_branch + (in->rm == ABSENT ? 0 : m->timing.register_branch);
}
