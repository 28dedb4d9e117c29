/*
 * The quick prover: steps 2 to 6 of the argument in docs/verify.md, for words that logic and moves
 * alone have made. It answers only "harmless" or "not shown", and ../checks/ then looks closer.
 *
 * It takes a public bit for a secret, which can only make it prove less.
 */
#ifndef PROVER_H
#define PROVER_H

#include "vectors.h"

enum { BITS = 32 };

/* A bit, as an XOR of variables of three kinds and a constant. Each kind is numbered from 0. */
typedef struct {
    const Vector *masks, *secrets, *products;
    int constant;
} Form;

/* What one factor has been multiplied by, in echelon form: it times `reduced` is `product`. */
typedef struct Partner {
    Form given, reduced, product;
    struct Partner *next;
} Partner;

/*
 * Each factor has only secrets, or else none. If the product is a variable of its own, that has a
 * number among the products, or among the secrets if both factors are such. `inside` are then all
 * the masks behind it. An entry whose second factor is zero holds the `partners` of the first.
 */
typedef struct {
    Form factors[2], form;
    const Vector *inside;
    Partner *partners;
    uint64_t hash;
    int variable;
} Product;

typedef struct {
    Arena arena;
    int has_two_shares, masks, secrets, products;
    Product **by_number, **table; /* the second is a hash table of all, by their factors */
    int numbered_room, table_slots, table_used;
} Algebra;

/* algebra.c */
Form form_sum(Arena *arena, Form a, Form b);
Form multiply(Algebra *algebra, Form x, Form y);
/* NULL if those two have not been multiplied. */
const Product *product_of(const Algebra *algebra, Form p, Form q);
/* The products that remain once masks have absorbed all that they can. */
const Vector *absorb(const Algebra *algebra, Arena *scratch, const Form *forms, int count);
/* The masks that lie in any product of the forms. */
const Vector *masks_inside(const Algebra *algebra, Arena *scratch, const Form *forms, int count);

/* checks.c */
int is_bit_harmless(const Algebra *algebra, Arena *scratch, Form form);
int are_harmless_together(const Algebra *algebra, Arena *scratch, const Form *forms, int count);
/* At least how many of them are jointly uniform, whatever the secrets are. */
int uniform_bits(const Algebra *algebra, Arena *scratch, const Form *forms, int count);

/* A term of ../expressions/terms.py. An input is an earlier term, or NONE and then a constant. */
typedef enum { MASK, SECRET, ROUTE, XOR, AND, OTHER } Operation;
typedef struct {
    uint32_t operation, varying, constant, is_nonlinear, is_public, route, constants[2];
    int32_t inputs[2], last_use;
} Term;

/* Every term from `start` on, in an algebra of its own, and the `live` ones that passed its cut. */
typedef struct {
    Algebra algebra;
    Arena kept;
    int start, first_masks, first_secrets, live_count, known_room;
    const int32_t *live;
    const Form **live_forms, **known;
} Frame;

typedef struct {
    const Term *terms;
    const int8_t (*routes)[BITS]; /* for each bit, the one that it comes from, or NONE for zero */
    int term_count, has_two_shares;
    Frame **frames;
    int frame_count;
    /* The terms before `next` that may still be needed, and when to try the next cut. */
    int32_t *live;
    int live_count, next, gap, products, due;
    Arena scratch, spare;
    jmp_buf full;
    int has_given_up;
} Prover;

/* frames.c */
int open_prover(Prover *prover);
void close_prover(Prover *prover);
/* The latest frame that can express all the terms, or NULL. */
Frame *frame_holding(Prover *prover, const int32_t *terms, int count);
/* A term's form for each bit. */
const Form *forms_of(Prover *prover, Frame *frame, int term);
void forget(Frame *frame);

/* questions.c. `chosen` has the bits of each term that are meant. */
typedef enum { IS_XOR_HARMLESS, ARE_WORDS_HARMLESS, UNIFORM_BITS, HOLDS_NO_MASK } Question;
int answer(Prover *prover, Question question, const int32_t *terms, const uint32_t *chosen,
           int count);

#endif
