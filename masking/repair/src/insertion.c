/*
 * Mending by clears alone. A clear only makes latches public, so it causes no new leak. So before
 * a leaking instruction go clears of every kind until it is quiet, and then all that are not needed
 * come out again.
 */
#include <stddef.h>

#include "block.h"

/* How far before a leak the clears may go, and how often the whole menu is tried there. */
enum { FURTHEST_BACK = 8, ROUNDS_OF_THE_MENU = 3 };

/* What stands at a position if it is not paid for: 0 or 1 instructions, or NONE if it is free. */
int without_payment(const Block *block, int position, Instruction *with)
{
    *with = block->code[position];
    if (is_inserted(with))
        return 0;
    if (!is_paid(block, with))
        return NONE;
    with->at[ROLE_PUBLIC] = NONE;
    with->form = with->first_form;
    return settle(block, with, 0) ? 1 : NONE;
}

static int drop_if_idle(Block *block, int position)
{
    Instruction with;
    Cost change;
    int count = without_payment(block, position, &with);
    if (count == NONE || !try_edit(block, position, position + 1, &with, count, &change) ||
        change.leaks > 0)
        return 0;
    make_edit(block, position, position + 1, &with, count);
    return 1;
}

/* The dearest go first. Those after `stop` stay, however many go. */
void drop_idle_clears(Block *block, int start, int stop)
{
    int after = block->length - stop;
    for (int dropped = 1; dropped;) {
        dropped = 0;
        for (int least = 3; least >= 1; least--)
            for (int position = block->length - after - 1; position >= start; position--)
                if (block->forms[block->code[position].form].cycles >= least)
                    dropped |= drop_if_idle(block, position);
    }
}

static int public_register(const Block *block, int position, const Form *form)
{
    for (int latch = 0; latch < REGISTERS; latch++)
        if (allows(form, ROLE_PUBLIC, latch) &&
            is_usable(block, block->states[position].held[latch]))
            return latch;
    return NONE;
}

/* Makes the edit if it is valid and adds no leak. */
static int edit_if_harmless(Block *block, int start, int stop, const Instruction *with, int count)
{
    Cost change;
    if (!try_edit(block, start, stop, with, count, &change) || change.leaks > 0)
        return 0;
    make_edit(block, start, stop, with, count);
    return 1;
}

/* Inserts one kind of clear, once for each register that is worth clearing. Returns how many. */
static int insert_kind(Block *block, int position, Instruction clear, int leaking)
{
    const Form *form = &block->forms[clear.form];
    int inserted = 0;
    if (form->traits & IS_COPY)
        return 0;
    if (form->roles_read >> ROLE_PUBLIC & 1)
        clear.at[ROLE_PUBLIC] = public_register(block, position, form);
    if (!(form->roles_written >> ROLE_D & 1))
        return fits(block, &clear) && edit_if_harmless(block, position, position, &clear, 1);
    /* First the registers that the leaking instruction touches. Failing those, any will do. */
    for (int any = 0; any < 2 && !inserted; any++)
        for (int latch = 0; latch < REGISTERS && !(any && inserted); latch++) {
            int here = position + inserted, value = block->states[here].held[latch];
            int is_touched = block->costs[leaking + inserted].touched.words[0] >> latch & 1;
            clear.at[ROLE_D] = latch;
            if ((any || (is_touched && value != CLEARED)) && fits(block, &clear) &&
                is_dead(block, here, latch))
                inserted += edit_if_harmless(block, here, here, &clear, 1);
        }
    return inserted;
}

static void try_paid_forms(Block *block, int position)
{
    Instruction in = block->code[position];
    for (in.form = in.first_form; in.form < in.first_form + in.forms; in.form++) {
        Cost change;
        in.at[ROLE_PUBLIC] = public_register(block, position, &block->forms[in.form]);
        if (is_paid(block, &in) && fits(block, &in) &&
            try_edit(block, position, position + 1, &in, 1, &change) && change.leaks < 0) {
            make_edit(block, position, position + 1, &in, 1);
            return;
        }
    }
}

/* Another encoding costs nothing, and is the only cure for a flag that nothing reads. */
static void try_free_forms(Block *block, int position)
{
    Instruction in = block->code[position];
    for (in.form = in.first_form; in.form < in.first_form + in.forms; in.form++) {
        Cost change;
        if (!is_paid(block, &in) && fits(block, &in) &&
            try_edit(block, position, position + 1, &in, 1, &change) && change.leaks < 0)
            make_edit(block, position, position + 1, &in, 1);
    }
}

/* Clears at `position` for the instruction at `leaking`. Returns where that then is. */
static int clear_for(Block *block, int position, int leaking)
{
    int first = position;
    for (int round = 0; round < ROUNDS_OF_THE_MENU && block->costs[leaking].leaks; round++)
        for (int kind = 0; kind < block->menu_size && block->costs[leaking].leaks; kind++) {
            int inserted = insert_kind(block, position, block->menu[kind], leaking);
            position += inserted, leaking += inserted;
            if (block->costs[leaking].leaks)
                try_paid_forms(block, leaking);
        }
    int length = block->length;
    drop_idle_clears(block, first, position);
    return leaking - (length - block->length);
}

/* The copy that brings the result of `in` from that register to its own. The menu begins with it.
 */
Instruction copy_of(const Block *block, const Instruction *in, int from)
{
    Instruction copy = block->menu[0];
    copy.at[ROLE_D] = in->at[ROLE_D];
    copy.at[ROLE_M] = from;
    copy.need[ROLE_M] = in->result;
    return copy;
}

/* A result that may not replace its own operand goes to a dead register, and is then copied. */
static void send_around(Block *block, int position)
{
    const Instruction *in = &block->code[position];
    for (int latch = 0; latch < REGISTERS; latch++) {
        Instruction with[2] = {*in, copy_of(block, in, latch)};
        Cost change;
        with[0].at[ROLE_D] = latch;
        if (!reads(block, in, latch) && settle(block, &with[0], 0) && fits(block, &with[1]) &&
            try_edit(block, position, position + 1, with, 2, &change)) {
            make_edit(block, position, position + 1, with, 2);
            return;
        }
    }
}

/* Whether the instruction leaks by writing over a register that it reads. */
static int overwrites_its_operand(Block *block, int position)
{
    const Instruction *in = &block->code[position];
    if (is_inserted(in) || position >= block->length - block->tail ||
        !(block->forms[in->form].roles_written >> ROLE_D & 1) || !reads(block, in, in->at[ROLE_D]))
        return 0;
    int pair[] = {block->states[position].held[in->at[ROLE_D]], in->result};
    return in->doubted >> OVERWRITE & 1 || leaks(&block->oracle, pair, 2, 0);
}

void insert_clears(Block *block, int start, int stop)
{
    int after = block->length - stop;
    for (int position = start; position < block->length - after; position++) {
        if (!block->costs[position].leaks)
            continue;
        try_free_forms(block, position);
        if (block->costs[position].leaks && overwrites_its_operand(block, position))
            send_around(block, position);
        for (int back = 0; back <= FURTHEST_BACK && block->costs[position].leaks; back++) {
            int here = position - back;
            if (here >= 0 && here <= block->length - block->tail)
                position = clear_for(block, here, position);
        }
    }
}
