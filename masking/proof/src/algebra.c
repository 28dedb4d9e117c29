/* Products of forms, and their absorption by masks. masking/algebra.py explains both. */
#include "prover.h"

enum { MOST_VARIABLES = 60000, MOST_PARTNERS = 32 };

Form form_sum(Arena *arena, Form a, Form b)
{
    return (Form){sum(arena, a.masks, b.masks), sum(arena, a.secrets, b.secrets),
                  sum(arena, a.products, b.products), a.constant ^ b.constant};
}

static int are_same(Form a, Form b)
{
    return are_equal(a.masks, b.masks) && are_equal(a.secrets, b.secrets) &&
           are_equal(a.products, b.products);
}

static uint64_t hash_of_pair(Form p, Form q)
{
    return hash_of(p.masks, hash_of(p.secrets, hash_of(p.products, 1))) +
           hash_of(q.masks, hash_of(q.secrets, hash_of(q.products, 1)));
}

static Product **slot_for(const Algebra *algebra, uint64_t hash, Form p, Form q)
{
    for (uint64_t at = hash >> 32;; at++) {
        Product **slot = &algebra->table[at & (algebra->table_slots - 1)];
        if (!*slot)
            return slot;
        const Form *factors = (*slot)->factors;
        if ((*slot)->hash == hash && ((are_same(factors[0], p) && are_same(factors[1], q)) ||
                                      (are_same(factors[0], q) && are_same(factors[1], p))))
            return slot;
    }
}

const Product *product_of(const Algebra *algebra, Form p, Form q)
{
    return algebra->table ? *slot_for(algebra, hash_of_pair(p, q), p, q) : NULL;
}

static void make_room(Algebra *algebra)
{
    Arena *arena = &algebra->arena;
    if (algebra->masks + algebra->secrets + algebra->products > MOST_VARIABLES)
        longjmp(*arena->full, 1);
    if (2 * algebra->table_used >= algebra->table_slots) {
        Product **old = algebra->table;
        int old_slots = algebra->table_slots, slots = old_slots ? 4 * old_slots : 1024;
        algebra->table = allocate_zeros(arena, slots * sizeof *old);
        algebra->table_slots = slots;
        for (int at = 0; at < old_slots; at++)
            if (old[at])
                *slot_for(algebra, old[at]->hash, old[at]->factors[0], old[at]->factors[1]) =
                    old[at];
    }
    if (algebra->products == algebra->numbered_room) {
        int room = 4 * algebra->products + 256;
        Product **larger = allocate(arena, room * sizeof *larger);
        for (int at = 0; at < algebra->products; at++)
            larger[at] = algebra->by_number[at];
        algebra->by_number = larger, algebra->numbered_room = room;
    }
}

static const Vector *both(Arena *arena, const Vector *a, const Vector *b)
{
    return a && b ? sum(arena, a, outside(arena, b, a)) : a ? a : b;
}

static int is_zero(Form a)
{
    return !a.masks && !a.secrets && !a.products;
}

/* The table's entry for two factors, which is made if there is none. */
static Product *entry_for(Algebra *algebra, Form p, Form q, int *is_new)
{
    make_room(algebra);
    uint64_t hash = hash_of_pair(p, q);
    Product **slot = slot_for(algebra, hash, p, q);
    if ((*is_new = !*slot)) {
        *slot = allocate(&algebra->arena, sizeof **slot);
        **slot = (Product){.factors = {p, q}, .hash = hash};
        algebra->table_used++;
    }
    return *slot;
}

static void make_variable(Algebra *algebra, Product *product)
{
    Arena *arena = &algebra->arena;
    const Form *factors = product->factors;
    make_room(algebra);
    if (factors[0].secrets && factors[1].secrets) {
        product->variable = algebra->secrets++;
        product->form.secrets = unit(arena, product->variable);
        return;
    }
    product->inside = both(arena, both(arena, factors[0].masks, factors[1].masks),
                           masks_inside(algebra, arena, factors, 2));
    product->variable = algebra->products++;
    product->form.products = unit(arena, product->variable);
    algebra->by_number[product->variable] = product;
}

/* Takes from q what the partners span, and returns the first factor's product with that part. */
static Form split_off(Arena *arena, const Partner *partners, Form *q)
{
    Form total = {0};
    for (const Partner *each = partners; each; each = each->next) {
        const Form *row = &each->reduced;
        if (row->products ? has(q->products, highest(row->products))
                          : has(q->masks, highest(row->masks))) {
            *q = form_sum(arena, *q, *row);
            total = form_sum(arena, total, each->product);
        }
    }
    return total;
}

static void add_partner(Arena *arena, Product *entry, Form q, Form product)
{
    Partner partner = {q, q, product, NULL}, **last = &entry->partners;
    partner.product = form_sum(arena, product, split_off(arena, *last, &partner.reduced));
    int count = 0;
    for (; *last; last = &(*last)->next)
        count++;
    if (!is_zero(partner.reduced) && count < MOST_PARTNERS) {
        *last = allocate(arena, sizeof partner);
        **last = partner;
    }
}

/* A factor that has no secrets is its own first partner, since p times p is p. */
static Product *partners_of(Algebra *algebra, Form p)
{
    int is_new;
    Product *entry = entry_for(algebra, p, (Form){0}, &is_new);
    if (is_new && !p.secrets)
        add_partner(&algebra->arena, entry, p, p);
    return entry;
}

static int is_a_lone_mask_of(Form mask, Form sum)
{
    int top = highest(mask.masks);
    return !mask.products && next_below(mask.masks, top) == NONE && has(sum.masks, top);
}

/* A lone mask and a sum that holds it, as in PINI: their difference is the better factor. */
static void add_difference(Algebra *algebra, Product *entry, Form q)
{
    Form p = entry->factors[0];
    for (const Partner *each = entry->partners; each; each = each->next) {
        Form r = each->given;
        if (are_same(r, p) || !(is_a_lone_mask_of(q, r) || is_a_lone_mask_of(r, q)))
            continue;
        int is_new;
        Form difference = form_sum(&algebra->arena, q, r);
        Product *product = entry_for(algebra, p, difference, &is_new);
        if (is_new) {
            make_variable(algebra, product);
            add_partner(&algebra->arena, entry, difference, product->form);
        }
        return;
    }
}

/* p(r + s) as pr + ps, if r and s are p itself or masks that p has met before. */
static int distributes(Algebra *algebra, Form p, Form q, Form *product)
{
    Product *entry = partners_of(algebra, p);
    for (int attempt = 0; attempt <= algebra->has_two_shares; attempt++) {
        Form rest = q;
        if (attempt)
            add_difference(algebra, entry, q);
        Form total = split_off(&algebra->arena, entry->partners, &rest);
        if (is_zero(rest)) {
            *product = total;
            return 1;
        }
    }
    return 0;
}

static Form product_form(Algebra *algebra, Form p, Form q)
{
    if (are_same(p, q))
        return p;
    int is_new;
    Product *product = entry_for(algebra, p, q, &is_new);
    if (!is_new)
        return product->form;
    if (!(!q.secrets && distributes(algebra, p, q, &product->form)) &&
        !(!p.secrets && distributes(algebra, q, p, &product->form)))
        make_variable(algebra, product);
    if (!q.secrets)
        add_partner(&algebra->arena, partners_of(algebra, p), q, product->form);
    if (!p.secrets)
        add_partner(&algebra->arena, partners_of(algebra, q), p, product->form);
    return product->form;
}

/* Secrets and masks are multiplied apart, so the terms that two shares have in common cancel. */
Form multiply(Algebra *algebra, Form x, Form y)
{
    Form xs[2] = {{x.masks, NULL, x.products, 0}, {NULL, x.secrets, NULL, 0}};
    Form ys[2] = {{y.masks, NULL, y.products, 0}, {NULL, y.secrets, NULL, 0}};
    Form total = x.constant ? y : (Form){0};
    if (y.constant)
        total = form_sum(&algebra->arena, total, (Form){x.masks, x.secrets, x.products, 0});
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            if (!is_zero(xs[i]) && !is_zero(ys[j]))
                total = form_sum(&algebra->arena, total, product_form(algebra, xs[i], ys[j]));
    return total;
}

const Vector *masks_inside(const Algebra *algebra, Arena *scratch, const Form *forms, int count)
{
    Vector *set = NULL;
    for (const Form *form = forms; form < forms + count; form++)
        for (int at = highest(form->products); at != NONE; at = next_below(form->products, at)) {
            set = set ? set : new_set(scratch, algebra->masks);
            add_all(set, algebra->by_number[at]->inside);
        }
    return set ? members_of(scratch, set) : NULL;
}

/* The products that the forms depend on, directly or not, among those `kept` if that is given. */
static const Vector *products_behind(const Algebra *algebra, Arena *scratch, const Form *forms,
                                     int count, const Vector *kept, int *found)
{
    Vector *set = new_set(scratch, algebra->products);
    for (int i = 0; i < count; i++)
        add_all(set, forms[i].products);
    *found = 0;
    /* A product's factors hold only earlier ones. */
    for (int at = highest(set); at != NONE; at = next_below(set, at))
        if (!kept || has(kept, at)) {
            add_all(set, algebra->by_number[at]->factors[0].products);
            add_all(set, algebra->by_number[at]->factors[1].products);
            ++*found;
        }
    return kept ? within(scratch, set, kept) : members_of(scratch, set);
}

static void note_unmasked(Echelon *echelon, Form form, const Vector *among, Vector *unmasked)
{
    Row row = {form.masks, {within(echelon->arena, form.products, among), NULL}};
    if (cancels(echelon, &row))
        add_all(unmasked, row.along[0]);
}

const Vector *absorb(const Algebra *algebra, Arena *scratch, const Form *forms, int count)
{
    for (const Vector *kept = NULL;;) {
        int found;
        const Vector *needed = products_behind(algebra, scratch, forms, count, kept, &found);
        if (!needed)
            return NULL;
        /* A product stays if some XOR of the forms and the factors holds it without any mask. */
        Echelon echelon = new_echelon(scratch, count + 2 * found);
        Vector *unmasked = new_set(scratch, algebra->products);
        for (int at = highest(needed); at != NONE; at = next_below(needed, at))
            for (int i = 0; i < 2; i++)
                note_unmasked(&echelon, algebra->by_number[at]->factors[i], needed, unmasked);
        for (int i = 0; i < count; i++)
            note_unmasked(&echelon, forms[i], needed, unmasked);
        kept = members_of(scratch, unmasked);
        if (!kept || are_equal(kept, needed))
            return kept;
    }
}
