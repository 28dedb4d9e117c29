/* What an instruction reads and writes, and which of its forms its registers allow. */
#include "block.h"

static int has_bit(const int32_t words[2], int bit)
{
    return bit < 64 && (uint32_t)words[bit / 32] >> bit % 32 & 1;
}

static int has_in_role(const Instruction *in, int roles, int latch)
{
    for (int role = 0; roles; role++, roles >>= 1)
        if (roles & 1 && in->at[role] == latch)
            return 1;
    return 0;
}

int reads(const Block *block, const Instruction *in, int latch)
{
    for (int i = 0; i < in->needs; i++)
        if (block->needs[in->first_need + i].latch == latch)
            return 1;
    return has_in_role(in, block->forms[in->form].roles_read, latch);
}

int writes(const Block *block, const Instruction *in, int latch)
{
    const Form *form = &block->forms[in->form];
    return has_bit(form->written, latch) || has_in_role(in, form->roles_written, latch);
}

int allows(const Form *form, int role, int latch)
{
    return has_bit(form->allowed[role], latch);
}

/* Whether nothing needs what the latch holds before that position. */
int is_dead(const Block *block, int position, int latch)
{
    for (; position < block->length; position++) {
        if (reads(block, &block->code[position], latch))
            return 0;
        if (writes(block, &block->code[position], latch))
            break;
    }
    return 1;
}

int is_usable(const Block *block, int value)
{
    return value < block->oracle.sampled_values && block->is_usable[value];
}

int fits(const Block *block, const Instruction *in)
{
    const Form *form = &block->forms[in->form];
    int roles = form->roles_read | form->roles_written;
    for (int role = 0; role < ROLE_SLOT; role++)
        if (roles >> role & 1 && (in->at[role] == NONE || !allows(form, role, in->at[role])))
            return 0;
    return (form->tied_to_d == NONE || in->at[form->tied_to_d] == in->at[ROLE_D]) &&
           (form->slot == NONE || form->slot == in->at[ROLE_SLOT]);
}

void swap_operands(Instruction *in)
{
    int at = in->at[ROLE_N], need = in->need[ROLE_N];
    in->at[ROLE_N] = in->at[ROLE_M], in->need[ROLE_N] = in->need[ROLE_M];
    in->at[ROLE_M] = at, in->need[ROLE_M] = need;
}

/* Keeps the instruction's form if that still fits, and otherwise takes the first that does. */
int settle(const Block *block, Instruction *in, int may_swap)
{
    int paid = block->forms[in->form].traits & IS_PAID;
    if (fits(block, in))
        return 1;
    for (in->form = in->first_form; in->form < in->first_form + in->forms; in->form++)
        if ((block->forms[in->form].traits & IS_PAID) == paid && fits(block, in))
            return 1;
    in->form = in->first_form;
    if (!may_swap || !(block->forms[in->form].traits & COMMUTES))
        return 0;
    swap_operands(in);
    return settle(block, in, 0);
}
