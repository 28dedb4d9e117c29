/* Whether one bit, or some bits together, are independent of the secrets. */
#include "prover.h"

/* A truth table has at most so many variables, of which at least six are masks, to fill a word. */
enum { MOST_ENUMERATED = 16, WORD_VARIABLES = 6, MOST_GATES = 48 };

/* A form in the enumeration's own variables, with a bit for each. */
typedef struct {
    uint64_t masks, secrets, gates;
    int constant;
} Small;

/* The gates are products of secrets, and then other products, each after those that it needs. */
typedef struct {
    const Algebra *algebra;
    Arena *scratch;
    const Product *gates[MOST_GATES];
    int secret_gates, gate_count;
    Vector *defined; /* the secrets that are gates */
    Echelon masks, secrets;
} Enumeration;

static int add_gate(Enumeration *e, const Product *gate)
{
    if (e->gate_count == MOST_GATES)
        return 0;
    e->gates[e->gate_count++] = gate;
    return 1;
}

/* A product of secrets counts as a free secret, unless the bit holds both its factors too. */
static int list_gates(Enumeration *e, const Vector *products)
{
    const Product *others[MOST_GATES];
    Form secret_factors[MOST_GATES];
    int count = 0, factors = 0;
    for (int at = highest(products); at != NONE; at = next_below(products, at)) {
        if (count == MOST_GATES)
            return 0;
        const Product *product = others[count++] = e->algebra->by_number[at];
        for (int i = 0; i < 2; i++)
            if (product->factors[i].secrets)
                secret_factors[factors++] = product->factors[i];
    }
    for (int i = 0; i < factors; i++)
        for (int j = 0; j < i; j++) {
            const Product *gate = product_of(e->algebra, secret_factors[i], secret_factors[j]);
            if (!gate || has(e->defined, gate->variable))
                continue;
            if (!add_gate(e, gate))
                return 0;
            add_all(e->defined, unit(e->scratch, gate->variable));
            for (int at = e->gate_count - 1; at && e->gates[at - 1]->variable > gate->variable;
                 at--)
                e->gates[at] = e->gates[at - 1], e->gates[at - 1] = gate;
        }
    e->secret_gates = e->gate_count;
    while (count)
        if (!add_gate(e, others[--count]))
            return 0;
    return 1;
}

static uint64_t first_word(const Vector *a)
{
    return a && !a->first ? a->words[0] : 0;
}

/* Products that are no gates have been absorbed, and so drop out. */
static Small small_form(Enumeration *e, Form form)
{
    const Vector *free_secrets = outside(e->scratch, form.secrets, e->defined);
    Small small = {first_word(coordinates(&e->masks, form.masks)),
                   first_word(coordinates(&e->secrets, free_secrets)), 0, form.constant};
    for (int at = 0; at < e->gate_count; at++)
        if (has(at < e->secret_gates ? form.secrets : form.products, e->gates[at]->variable))
            small.gates |= (uint64_t)1 << at;
    return small;
}

static int count_ones(uint64_t word)
{
    word -= word >> 1 & 0x5555555555555555u;
    word = (word & 0x3333333333333333u) + (word >> 2 & 0x3333333333333333u);
    return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u >> 56;
}

/* A form's value in 64 rows, which differ in the first six masks. */
static uint64_t rows_of(const Small *form, uint64_t masks, uint64_t secrets, const uint64_t *gates)
{
    static const uint64_t columns[WORD_VARIABLES] = {0xaaaaaaaaaaaaaaaau, 0xccccccccccccccccu,
                                                     0xf0f0f0f0f0f0f0f0u, 0xff00ff00ff00ff00u,
                                                     0xffff0000ffff0000u, 0xffffffff00000000u};
    uint64_t shared = (form->masks >> WORD_VARIABLES & masks) ^ (form->secrets & secrets);
    uint64_t rows = (count_ones(shared) + form->constant) % 2 ? ~(uint64_t)0 : 0;
    for (int at = 0; at < WORD_VARIABLES; at++)
        rows ^= form->masks >> at & 1 ? columns[at] : 0;
    for (int at = 0; form->gates >> at; at++)
        rows ^= form->gates >> at & 1 ? gates[at] : 0;
    return rows;
}

/* Whether the bit is 1 for equally many values of the masks, whatever the secrets are. */
static int is_constant_by_enumeration(const Algebra *algebra, Arena *scratch, Form form)
{
    Enumeration e = {.algebra = algebra, .scratch = scratch};
    e.defined = new_set(scratch, algebra->secrets);
    if (!list_gates(&e, absorb(algebra, scratch, &form, 1)))
        return 0;
    Small factors[MOST_GATES][2];
    e.masks = new_echelon(scratch, 2 * e.gate_count + 1);
    e.secrets = new_echelon(scratch, 2 * e.gate_count + 1);
    for (int at = 0; at < e.gate_count; at++)
        for (int i = 0; i < 2; i++)
            factors[at][i] = small_form(&e, e.gates[at]->factors[i]);
    Small bit = small_form(&e, form);
    if (e.masks.rank + e.secrets.rank > MOST_ENUMERATED)
        return 0;

    uint64_t words = e.masks.rank > WORD_VARIABLES ? 1u << (e.masks.rank - WORD_VARIABLES) : 1;
    uint64_t gates[MOST_GATES];
    int first_ones = 0;
    for (uint64_t secrets = 0; !(secrets >> e.secrets.rank); secrets++) {
        int ones = 0;
        for (uint64_t masks = 0; masks < words; masks++) {
            for (int at = 0; at < e.gate_count; at++)
                gates[at] = rows_of(&factors[at][0], masks, secrets, gates) &
                            rows_of(&factors[at][1], masks, secrets, gates);
            ones += count_ones(rows_of(&bit, masks, secrets, gates));
        }
        if (secrets && ones != first_ones)
            return 0;
        first_ones = ones;
    }
    return 1;
}

int is_bit_harmless(const Algebra *algebra, Arena *scratch, Form form)
{
    if (!form.products)
        return form.masks || !form.secrets;
    /* A lone mask hides. */
    return outside(scratch, form.masks, masks_inside(algebra, scratch, &form, 1)) ||
           is_constant_by_enumeration(algebra, scratch, form);
}

/* It counts the independent lone masks, and notes whether an XOR that holds none can vary. */
static int rank_of_lone_masks(const Algebra *algebra, Arena *scratch, const Form *forms, int count,
                              int *has_rest)
{
    const Vector *inside = masks_inside(algebra, scratch, forms, count);
    Echelon echelon = new_echelon(scratch, count);
    *has_rest = 0;
    for (int i = 0; i < count; i++) {
        Row row = {outside(scratch, forms[i].masks, inside), {forms[i].secrets, forms[i].products}};
        if (cancels(&echelon, &row))
            *has_rest |= row.along[0] || row.along[1];
    }
    return echelon.rank;
}

int uniform_bits(const Algebra *algebra, Arena *scratch, const Form *forms, int count)
{
    int has_rest;
    return rank_of_lone_masks(algebra, scratch, forms, count, &has_rest);
}

/* An XOR that is made of masks alone shows nothing, since the lone masks make the others uniform
 * whatever it is. */
int are_harmless_together(const Algebra *algebra, Arena *scratch, const Form *forms, int count)
{
    int has_rest;
    rank_of_lone_masks(algebra, scratch, forms, count, &has_rest);
    if (!has_rest)
        return 1;
    if (absorb(algebra, scratch, forms, count))
        return 0;
    Echelon echelon = new_echelon(scratch, count);
    for (int i = 0; i < count; i++) {
        Row row = {forms[i].masks, {forms[i].secrets, NULL}};
        if (cancels(&echelon, &row) && row.along[0])
            return 0;
    }
    return 1;
}
