/* The forms of terms, and the exact cuts that keep them small. ../checks/cuts.py explains both. */
#include <stdlib.h>
#include <string.h>

#include "prover.h"

/* A cut is tried before a product that follows GAP linear terms, once the frame has some products.
 * Past PATIENCE it is tried ever more rarely, and past MOST_PRODUCTS the rest is left unproved. */
enum {
    GAP = 4,
    FEWEST_PRODUCTS = 16,
    FORMS_PER_PRODUCT = 512,
    PATIENCE = 256,
    MOST_PRODUCTS = 1024
};
/* Frames older than the last few give up all but their live terms. */
enum { KEPT_FRAMES = 6 };

static Frame *add_frame(Prover *prover, int start)
{
    Frame **frames = realloc(prover->frames, (prover->frame_count + 1) * sizeof *frames);
    if (!frames)
        return NULL;
    prover->frames = frames;
    Frame *frame = calloc(1, sizeof *frame);
    if (frame) {
        frame->start = start;
        frame->algebra.has_two_shares = prover->has_two_shares;
        frame->kept.full = frame->algebra.arena.full = &prover->full;
        frames[prover->frame_count++] = frame;
    }
    return frame;
}

int open_prover(Prover *prover)
{
    prover->scratch.full = prover->spare.full = &prover->full;
    prover->scratch.spare = &prover->spare;
    prover->due = FEWEST_PRODUCTS;
    prover->live = malloc((prover->term_count + 1) * sizeof *prover->live);
    return prover->live && add_frame(prover, 0);
}

/* Later masks and secrets then get new variables. */
void forget(Frame *frame)
{
    release(&frame->algebra.arena);
    frame->algebra = (Algebra){.arena = frame->algebra.arena,
                               .has_two_shares = frame->algebra.has_two_shares,
                               .masks = frame->first_masks,
                               .secrets = frame->first_secrets};
    frame->known = NULL, frame->known_room = 0;
}

void close_prover(Prover *prover)
{
    for (int at = 0; at < prover->frame_count; at++) {
        forget(prover->frames[at]);
        release(&prover->frames[at]->kept);
        free(prover->frames[at]);
    }
    release(&prover->scratch);
    release(&prover->spare);
    free(prover->frames);
    free(prover->live);
}

static int compare(const void *one, const void *other)
{
    return *(const int32_t *)one - *(const int32_t *)other;
}

static const Form *known_forms(const Frame *frame, int32_t term)
{
    if (term >= frame->start)
        return frame->known[term - frame->start];
    const int32_t *at = bsearch(&term, frame->live, frame->live_count, sizeof term, compare);
    if (!at)
        longjmp(*frame->kept.full, 1);
    return frame->live_forms[at - frame->live];
}

static Form input_form(const Form *forms, uint32_t constant, int bit)
{
    return forms ? forms[bit] : (Form){.constant = constant >> bit & 1};
}

static const Form *evaluate(const Prover *prover, Frame *frame, const Term *term)
{
    Algebra *algebra = &frame->algebra;
    Arena *arena = &algebra->arena;
    const Form *inputs[2];
    for (int i = 0; i < 2; i++)
        inputs[i] = term->inputs[i] == NONE ? NULL : known_forms(frame, term->inputs[i]);
    Form *forms = allocate_zeros(arena, BITS * sizeof *forms);
    for (int bit = 0; bit < BITS; bit++) {
        Form a = input_form(inputs[0], term->constants[0], bit);
        Form b = input_form(inputs[1], term->constants[1], bit);
        if (term->operation == XOR) {
            forms[bit] = form_sum(arena, a, b);
        } else if (term->operation == AND) {
            forms[bit] = multiply(algebra, a, b);
        } else if (term->operation == ROUTE) {
            int source = prover->routes[term->route][bit];
            if (source != NONE)
                forms[bit] = input_form(inputs[0], term->constants[0], source);
        } else if (term->operation == OTHER) {
            longjmp(*arena->full, 1);
        } else if (!(term->varying >> bit & 1)) {
            forms[bit].constant = term->constant >> bit & 1;
        } else if (term->operation == MASK) {
            forms[bit].masks = unit(arena, algebra->masks++);
        } else {
            forms[bit].secrets = unit(arena, algebra->secrets++);
        }
    }
    return forms;
}

const Form *forms_of(Prover *prover, Frame *frame, int wanted)
{
    if (wanted - frame->start >= frame->known_room) {
        int room = 2 * (wanted - frame->start) + 256;
        const Form **known = allocate_zeros(&frame->algebra.arena, room * sizeof *known);
        if (frame->known)
            memcpy(known, frame->known, frame->known_room * sizeof *known);
        frame->known = known, frame->known_room = room;
    }
    if (known_forms(frame, wanted))
        return known_forms(frame, wanted);
    /* Computations are deep, so this keeps its own stack. Each entry is older than the last. */
    int32_t *pending = allocate(&prover->scratch, (wanted - frame->start + 1) * sizeof *pending);
    int depth = 0;
    for (pending[depth++] = wanted; depth;) {
        const Term *term = &prover->terms[pending[depth - 1]];
        int missing = NONE;
        for (int i = 0; i < 2; i++)
            if (term->inputs[i] != NONE && !known_forms(frame, term->inputs[i]))
                missing = term->inputs[i];
        if (missing != NONE)
            pending[depth++] = missing;
        else
            frame->known[pending[--depth] - frame->start] = evaluate(prover, frame, term);
    }
    return known_forms(frame, wanted);
}

/* Makes a frame that begins with the live terms, unless they are not uniformly masked. */
static int cut(Prover *prover, int start)
{
    Frame *old = prover->frames[prover->frame_count - 1];
    Arena *scratch = &prover->scratch;
    int count = BITS * prover->live_count, older = 0;
    Form *forms = allocate(scratch, count * sizeof *forms);
    for (int at = 0; at < prover->live_count; at++) {
        memcpy(forms + BITS * at, forms_of(prover, old, prover->live[at]), BITS * sizeof *forms);
        older += BITS * (prover->live[at] < old->start);
    }
    if (absorb(&old->algebra, scratch, forms + older, count - older) ||
        absorb(&old->algebra, scratch, forms, count))
        return 0;

    Frame *frame = add_frame(prover, start);
    if (!frame)
        longjmp(prover->full, 1);
    Form *rewritten = allocate(&frame->kept, count * sizeof *rewritten);
    Echelon masks = new_echelon(scratch, count), secrets = new_echelon(scratch, count);
    for (int at = 0; at < count; at++)
        rewritten[at] = (Form){copy(&frame->kept, coordinates(&masks, forms[at].masks)),
                               copy(&frame->kept, coordinates(&secrets, forms[at].secrets)), NULL,
                               forms[at].constant};
    frame->algebra.masks = frame->first_masks = masks.rank;
    frame->algebra.secrets = frame->first_secrets = secrets.rank;
    size_t bytes = prover->live_count * sizeof *prover->live;
    frame->live = memcpy(allocate(&frame->kept, bytes), prover->live, bytes);
    frame->live_forms = allocate(&frame->kept, prover->live_count * sizeof *frame->live_forms);
    for (int at = 0; at < prover->live_count; at++)
        frame->live_forms[at] = rewritten + BITS * at;
    frame->live_count = prover->live_count;
    return 1;
}

static void try_cut(Prover *prover, int start)
{
    int count = 0;
    for (int at = 0; at < prover->live_count; at++)
        if (prover->terms[prover->live[at]].last_use >= start)
            prover->live[count++] = prover->live[at];
    prover->live_count = count;
    if (cut(prover, start)) {
        if (prover->frame_count > KEPT_FRAMES)
            forget(prover->frames[prover->frame_count - KEPT_FRAMES - 1]);
        prover->products = 0;
        prover->scratch.work = prover->spare.work = 0;
        prover->due = BITS * count / FORMS_PER_PRODUCT;
        prover->due = prover->due < FEWEST_PRODUCTS ? FEWEST_PRODUCTS : prover->due;
    } else if (prover->products > PATIENCE) {
        prover->due = prover->products * 5 / 4;
    }
    empty(&prover->scratch);
}

Frame *frame_holding(Prover *prover, const int32_t *terms, int count)
{
    int newest = 0, oldest = prover->term_count;
    for (int i = 0; i < count; i++) {
        newest = terms[i] > newest ? terms[i] : newest;
        oldest =
            prover->terms[terms[i]].last_use < oldest ? prover->terms[terms[i]].last_use : oldest;
    }
    for (; prover->next <= newest; prover->next++) {
        const Term *term = &prover->terms[prover->next];
        if (term->is_nonlinear && prover->gap >= GAP && prover->products >= prover->due)
            try_cut(prover, prover->next);
        if (prover->products > MOST_PRODUCTS)
            return NULL;
        prover->gap = term->is_nonlinear ? 0 : prover->gap + 1;
        prover->products += term->is_nonlinear;
        if (term->operation != OTHER)
            prover->live[prover->live_count++] = prover->next;
    }
    int at = prover->frame_count - 1;
    while (prover->frames[at]->start > oldest)
        at--;
    return prover->frames[at];
}
