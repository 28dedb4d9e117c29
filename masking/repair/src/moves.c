/*
 * The random edits that the search tries. None need be valid: try_edit refuses any after which some
 * instruction does not find its operands.
 */
#include <string.h>

#include "block.h"

/* How far an instruction moves, and how far apart two XORs of one group may lie. */
enum { FURTHEST_MOVE = 12, FURTHEST_XOR = 24, TRIES_FOR_A_REGISTER = 12 };

uint32_t below(Block *block, uint32_t bound)
{
    block->random = block->random * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((block->random >> 32) * bound >> 32);
}

static const Form *form_of(const Block *block, const Instruction *in)
{
    return &block->forms[in->form];
}

static int begin(const Block *block, int start, int stop, Edit *edit)
{
    if (start < 0 || stop > block->length - block->tail || stop - start > LONGEST_EDIT)
        return 0;
    edit->start = start, edit->stop = stop, edit->count = stop - start;
    memcpy(edit->with, block->code + start, edit->count * sizeof *edit->with);
    return 1;
}

/* Some register that the form allows in that role. */
static int any_register(Block *block, const Form *form, int role)
{
    int allowed[REGISTERS], count = 0;
    uint64_t bits = (uint32_t)form->allowed[role][0] | (uint64_t)form->allowed[role][1] << 32;
    for (int latch = 0; bits; latch++, bits >>= 1)
        if (bits & 1)
            allowed[count++] = latch;
    return count ? allowed[below(block, count)] : NONE;
}

static int choose_public(Block *block, int position, Instruction *in)
{
    in->at[ROLE_PUBLIC] = NONE;
    if (!(form_of(block, in)->roles_read >> ROLE_PUBLIC & 1))
        return 1;
    for (int try = 0; try < TRIES_FOR_A_REGISTER; try++) {
        int latch = in->at[ROLE_PUBLIC] = any_register(block, form_of(block, in), ROLE_PUBLIC);
        if (latch != NONE && is_usable(block, block->states[position].held[latch]))
            return 1;
    }
    return 0;
}

static int swap(Block *block, int position, Edit *edit)
{
    if (!(form_of(block, &block->code[position])->traits & COMMUTES) ||
        !begin(block, position, position + 1, edit))
        return 0;
    swap_operands(edit->with);
    edit->with->form = edit->with->first_form;
    return settle(block, edit->with, 0);
}

static int encode(Block *block, int position, Edit *edit)
{
    if (block->code[position].forms < 2 || !begin(block, position, position + 1, edit))
        return 0;
    Instruction *in = edit->with;
    in->form = in->first_form + below(block, in->forms);
    return in->form != block->code[position].form && choose_public(block, position, in) &&
           fits(block, in);
}

/* Whether two instructions must stay in order, as far as is quick to see. */
static int keep_order(const Block *block, const Instruction *first, const Instruction *second)
{
    if (!is_inserted(first) && !is_inserted(second) &&
        block->keeps_order[first->origin * block->origins + second->origin])
        return 1;
    return form_of(block, first)->roles_written >> ROLE_D & 1 &&
           reads(block, second, first->at[ROLE_D]);
}

/* Two neighbouring runs of instructions change places. */
static int reorder(Block *block, int position, Edit *edit)
{
    int moved = below(block, 3) ? 1 : 2 + below(block, 2);
    int passed = 1 + below(block, 1 + below(block, FURTHEST_MOVE));
    int goes_down = below(block, 2);
    int first = goes_down ? moved : passed, start = goes_down ? position : position - passed;
    if (!begin(block, start, start + moved + passed, edit))
        return 0;
    const Instruction *code = block->code + start;
    for (int i = first - 1; i >= 0; i--)
        for (int j = first; j < edit->count; j++)
            if (keep_order(block, &code[i], &code[j]))
                return 0;
    memcpy(edit->with, code + first, (edit->count - first) * sizeof *code);
    memcpy(edit->with + edit->count - first, code, first * sizeof *code);
    return 1;
}

/* The first instruction after `position` by whose write both latches are dead. */
static int end_of_exchange(const Block *block, int position, const int latches[2])
{
    int written = NONE, which = 0;
    for (int here = position + 1; here < block->length; here++) {
        const Instruction *in = &block->code[here];
        if (written != NONE && reads(block, in, latches[!which]))
            written = NONE;
        for (int i = 0; i < 2; i++)
            if (writes(block, in, latches[i])) {
                if (written != NONE && i != which)
                    return written;
                if (written == NONE)
                    written = here, which = i;
            }
        if (written == NONE && here - position > LONGEST_EDIT)
            return NONE;
    }
    if (written != NONE)
        return written;
    const Instruction *exit = &block->code[block->length - 1];
    return reads(block, exit, latches[0]) || reads(block, exit, latches[1]) ? NONE : block->length;
}

/* The last instruction up to `position` that writes one latch where both are dead. */
static int start_of_exchange(const Block *block, int position, const int latches[2])
{
    int is_live[2] = {1, !is_dead(block, position + 1, latches[1])};
    for (int here = position; here >= 0 && position - here < LONGEST_EDIT; here--) {
        for (int i = 0; i < 2; i++)
            is_live[i] &= !writes(block, &block->code[here], latches[i]);
        if (!is_live[0] && !is_live[1])
            return here;
        for (int i = 0; i < 2; i++)
            is_live[i] |= reads(block, &block->code[here], latches[i]);
    }
    return NONE;
}

/* Two registers, or two stack slots, change names between two points at which both are dead. */
static int exchange(Block *block, int position, const int latches[2], Edit *edit)
{
    int start = start_of_exchange(block, position, latches);
    int last = start == NONE ? NONE : end_of_exchange(block, position, latches);
    int end = block->length - block->tail;
    if (last == NONE || !begin(block, start, last < end ? last + 1 : end, edit))
        return 0;
    for (int here = start; here < edit->stop; here++) {
        Instruction *in = &edit->with[here - start];
        const Form *form = form_of(block, in);
        int roles = (here > start ? form->roles_read : 0) | (here < last ? form->roles_written : 0);
        int has_changed = 0;
        for (int role = 0; role < ROLES; role++)
            if (roles >> role & 1 && (in->at[role] == latches[0] || in->at[role] == latches[1])) {
                in->at[role] ^= latches[0] ^ latches[1];
                has_changed = 1;
            }
        if (has_changed && !(form->traits & IS_PAID))
            in->form = in->first_form;
        if (has_changed && !settle(block, in, 1))
            return 0;
    }
    return 1;
}

static int rename_result(Block *block, int position, Edit *edit)
{
    const Instruction *in = &block->code[position];
    int written = form_of(block, in)->roles_written, latches[2];
    if (written >> ROLE_SLOT & 1) {
        latches[0] = in->at[ROLE_SLOT];
        latches[1] = block->first_slot + below(block, block->slots);
    } else if (written >> ROLE_D & 1) {
        /* An operand's register is often free by now. */
        int role = below(block, 2) ? ROLE_N + below(block, 2) : ROLE_D;
        latches[0] = in->at[ROLE_D];
        latches[1] =
            role != ROLE_D && in->at[role] != NONE && in->at[role] != latches[0]
                ? in->at[role]
                : any_register(block, &block->forms[in->first_form + in->forms - 1], ROLE_D);
        if (!is_inserted(in) && block->original[in->origin].at[ROLE_D] != latches[0] &&
            !below(block, 3))
            latches[1] = block->original[in->origin].at[ROLE_D];
    } else {
        return 0;
    }
    return latches[1] != NONE && latches[0] != latches[1] &&
           exchange(block, position, latches, edit);
}

/* (p ^ q) ^ c becomes (p ^ c) ^ q. A shift or an immediate goes with its operand. */
static int regroup(Block *block, int position, Edit *edit)
{
    const Instruction *code = block->code;
    if (!(form_of(block, &code[position])->traits & IS_XOR))
        return 0;
    int user = position + 1, sum = code[position].at[ROLE_D];
    while (user < block->length && user - position < FURTHEST_XOR &&
           !reads(block, &code[user], sum))
        user++;
    if (!begin(block, position, user + 1, edit) || !(form_of(block, &code[user])->traits & IS_XOR))
        return 0;
    Instruction *inner = edit->with, *outer = &edit->with[user - position];
    if (form_of(block, inner)->traits & COMMUTES && below(block, 2))
        swap_operands(inner);
    if (form_of(block, outer)->traits & COMMUTES && outer->need[ROLE_M] == inner->result)
        swap_operands(outer);
    if (outer->need[ROLE_N] != inner->result || outer->need[ROLE_M] == inner->result)
        return 0;

    Instruction was = *inner;
    inner->first_form = outer->first_form, inner->forms = outer->forms, inner->own = outer->own;
    inner->at[ROLE_M] = outer->at[ROLE_M], inner->need[ROLE_M] = outer->need[ROLE_M];
    outer->first_form = was.first_form, outer->forms = was.forms, outer->own = was.own;
    outer->at[ROLE_M] = was.at[ROLE_M], outer->need[ROLE_M] = was.need[ROLE_M];
    inner->form = inner->first_form, outer->form = outer->first_form;
    outer->at[ROLE_N] = inner->at[ROLE_D] = inner->at[ROLE_D + below(block, 3)];
    if (inner->at[ROLE_D] == NONE || inner->at[ROLE_D] == outer->at[ROLE_M])
        return 0;

    int operand = form_of(block, inner)->traits & COMMUTES ? inner->need[ROLE_M] : inner->own;
    int result = sum_of(&block->oracle, inner->need[ROLE_N], operand);
    outer->need[ROLE_N] = inner->result = result;
    return result != NONE && !leaks(&block->oracle, &result, 1, 0) && settle(block, inner, 1) &&
           settle(block, outer, 1);
}

/* A clear goes in, or takes the place of the one that is there. */
static int add_clear(Block *block, int position, Edit *edit)
{
    int replaces = is_inserted(&block->code[position]) && below(block, 2);
    if (!begin(block, position, position + replaces, edit))
        return 0;
    Instruction *clear = edit->with;
    *clear = block->menu[1 + below(block, block->menu_size - 1)];
    edit->count = 1;
    if (form_of(block, clear)->roles_written >> ROLE_D & 1) {
        int latch = block->code[position + replaces].at[ROLE_D];
        for (int try = 0; latch == NONE || (!try && below(block, 2)) ||
                          !is_dead(block, position + replaces, latch);
             try++) {
            if (try == TRIES_FOR_A_REGISTER)
                return 0;
            latch = any_register(block, form_of(block, clear), ROLE_D);
        }
        clear->at[ROLE_D] = latch;
    }
    return choose_public(block, position, clear) && fits(block, clear);
}

static int drop_clear(Block *block, int position, Edit *edit)
{
    if (!begin(block, position, position + 1, edit))
        return 0;
    edit->count = without_payment(block, position, edit->with);
    return edit->count != NONE;
}

int propose(Block *block, int position, int may_regroup, Edit *edit)
{
    const Cost *cost = &block->costs[position];
    int end = block->length - block->tail, choice = below(block, 32);
    if (position >= end)
        return add_clear(block, end, edit);
    if (choice < 5)
        return is_paid(block, &block->code[position]) ? drop_clear(block, position, edit)
                                                      : swap(block, position, edit);
    if (choice < 7)
        return encode(block, position, edit);
    if (choice < 15)
        return rename_result(block, position, edit);
    if (choice < 18)
        return may_regroup && regroup(block, position, edit);
    if (choice < 30)
        return reorder(block, position, edit);
    int is_worth_a_clear = cost[0].leaks || cost[1].leaks || is_inserted(&block->code[position]);
    return is_worth_a_clear && add_clear(block, position, edit);
}
