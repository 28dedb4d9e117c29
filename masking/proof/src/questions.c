/* What the verifier asks about terms. ../checks/by_bits.py asks the same, with more patience. */
#include <string.h>

#include "prover.h"

/* How many operations of a word are undone before it is given up. */
enum { MOST_UNDONE = 24 };
/* The work between two cuts, which is about a second. A round of masked AES takes a hundredth. */
static const uint64_t MOST_WORK = (uint64_t)1 << 32;

/* Some terms, and the bits of each that are meant. */
typedef struct {
    int32_t *terms;
    uint32_t *chosen;
    int count;
} Words;

static int is_xor_harmless(Prover *prover, Frame *frame, const Words *words)
{
    const Form **forms = allocate(&prover->scratch, words->count * sizeof *forms);
    for (int i = 0; i < words->count; i++)
        forms[i] = forms_of(prover, frame, words->terms[i]);
    for (int bit = 0; bit < BITS; bit++) {
        Form form = forms[0][bit];
        for (int i = 1; i < words->count; i++)
            form = form_sum(&prover->scratch, form, forms[i][bit]);
        if (!is_bit_harmless(&frame->algebra, &prover->scratch, form))
            return 0;
    }
    return 1;
}

static const Form *chosen_forms(Prover *prover, Frame *frame, const Words *words, int *count)
{
    Form *forms = allocate(&prover->scratch, BITS * words->count * sizeof *forms);
    *count = 0;
    for (int i = 0; i < words->count; i++) {
        const Form *all = forms_of(prover, frame, words->terms[i]);
        for (int bit = 0; bit < BITS; bit++)
            if (words->chosen[i] >> bit & 1)
                forms[(*count)++] = all[bit];
    }
    return forms;
}

static void choose(Words *words, int term, uint32_t bits)
{
    int at = 0;
    while (at < words->count && words->terms[at] != term)
        at++;
    if (at == words->count)
        words->terms[at] = term, words->chosen[at] = 0, words->count++;
    words->chosen[at] |= bits;
}

/* Puts in place of the newest word the bits that it is a function of, but for public ones. */
static int undo_newest(const Prover *prover, const Frame *frame, Words *words)
{
    int newest = 0;
    for (int i = 1; i < words->count; i++)
        newest = words->terms[i] > words->terms[newest] ? i : newest;
    const Term *term = &prover->terms[words->terms[newest]];
    if (words->terms[newest] < frame->start || term->operation == MASK || term->operation == SECRET)
        return 0;
    uint32_t bits = words->chosen[newest] & term->varying, needed = bits;
    if (term->operation == ROUTE) {
        needed = 0;
        for (int bit = 0; bit < BITS; bit++)
            if (bits >> bit & 1 && prover->routes[term->route][bit] != NONE)
                needed |= (uint32_t)1 << prover->routes[term->route][bit];
    }
    words->count--;
    words->terms[newest] = words->terms[words->count];
    words->chosen[newest] = words->chosen[words->count];
    for (int i = 0; i < 2; i++)
        if (term->inputs[i] != NONE && !prover->terms[term->inputs[i]].is_public)
            choose(words, term->inputs[i], needed);
    return words->count > 0;
}

/* A function of bits that show nothing together shows nothing either. */
static int are_words_harmless(Prover *prover, Frame *frame, Words *words)
{
    for (int undone = 0;; undone++) {
        int count;
        const Form *forms = chosen_forms(prover, frame, words, &count);
        if (are_harmless_together(&frame->algebra, &prover->scratch, forms, count))
            return 1;
        if (undone == MOST_UNDONE || !undo_newest(prover, frame, words))
            return 0;
    }
}

static int answer_in(Prover *prover, Frame *frame, Question question, Words *words)
{
    if (question == IS_XOR_HARMLESS && is_xor_harmless(prover, frame, words))
        return 1;
    if (question == IS_XOR_HARMLESS || question == ARE_WORDS_HARMLESS)
        return are_words_harmless(prover, frame, words);
    int count;
    const Form *forms = chosen_forms(prover, frame, words, &count);
    if (question == UNIFORM_BITS)
        return uniform_bits(&frame->algebra, &prover->scratch, forms, count);
    for (int i = 0; i < count; i++)
        if (forms[i].masks || forms[i].products)
            return 0;
    return 1;
}

/* Once anything has outgrown its limits, every answer is 0. */
int answer(Prover *prover, Question question, const int32_t *terms, const uint32_t *chosen,
           int count)
{
    if (prover->has_given_up || prover->scratch.work + prover->spare.work > MOST_WORK)
        return 0;
    if (setjmp(prover->full)) {
        prover->has_given_up = 1;
        return 0;
    }
    empty(&prover->scratch);
    Frame *frame = frame_holding(prover, terms, count);
    if (!frame)
        return 0;
    Words words = {allocate(&prover->scratch, (count + MOST_UNDONE) * sizeof *terms),
                   allocate(&prover->scratch, (count + MOST_UNDONE) * sizeof *chosen), count};
    memcpy(words.terms, terms, count * sizeof *terms);
    memcpy(words.chosen, chosen, count * sizeof *chosen);
    return answer_in(prover, frame, question, &words);
}
