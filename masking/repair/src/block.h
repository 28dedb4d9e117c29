/*
 * One block of straight code under repair.
 *
 * Registers, flags, stack slots and the leakage model's hidden latches are all "latches" here, and
 * each holds a value. An instruction is a list of events that move values between latches, and
 * that show the XOR of an old and a new one. So this code knows no processor and no model.
 *
 * The structs hold only int32_t. search/tables.py fills them in, and has the same fields.
 */
#ifndef BLOCK_H
#define BLOCK_H

#include <stdint.h>

enum { LATCHES = 128, REGISTERS = 50 };
/* An operand is a latch, or FIRST_ROLE plus a role, for which each instruction names a latch. */
enum { FIRST_ROLE = LATCHES };
enum { ROLE_D, ROLE_N, ROLE_M, ROLE_A, ROLE_PUBLIC, ROLE_SLOT, ROLES };
/* The register that was just written, as its number plus one, and the value that it had. Then what
 * the cycle model and the count of changes must know of the instruction before. */
enum { STALE_REGISTER = 56, STALE_VALUE, STORED_REGISTER, LAST_TIMING, LAST_ORIGIN };
/* Value 0 is any public word that the block makes. The next are what the latches hold on entry. */
enum { CLEARED = 0, FIRST_OWN_VALUE = 1 + LATCHES, MAX_VALUES = 16384, MAX_SUMMANDS = 8 };
enum { NONE = -1 };
/* Effects are numbered by name. This is the only one that needs a cure of its own. */
enum { OVERWRITE = 0 };

typedef enum { FROM_LATCH, FROM_PORT, FROM_OWN, FROM_RESULT, FROM_VALUE, FROM_NUMBER } Source;
enum {
    SHOWS = 1,
    HOLDS = 2,
    SIGN = 4,         /* only the top bit shows */
    ZERO = 8,         /* only whether each word is zero shows */
    CROSSES = 16,     /* every XOR of four latches shows */
    WIPES = 32,       /* the latch must hold nothing secret */
    IF_STORED = 64,   /* it applies only if role D is the register that was stored last */
    AFTER_EXIT = 128, /* it belongs to the code that follows the block */
};

typedef struct {
    int32_t source, argument, action, latch, effect;
} Event;

enum {
    COMMUTES = 1, /* N and M may be swapped */
    IS_XOR = 2,
    IS_COPY = 4,
    TRANSFERS = 8,
    LOADS_ONE = 16,
    OVERLAPS = 32,
    COMPUTES = 64,
    IS_PAID = 128, /* a form of an instruction that has a clear in front of it */
};

/* One way to encode an instruction. `allowed` has each role's registers as two words of bits. */
typedef struct {
    int32_t first_event, events, cycles, traits;
    int32_t roles_read, roles_written, tied_to_d, slot;
    int32_t allowed[ROLES][2], written[2];
} Form;

/* What a latch must hold when an instruction runs, if that is to compute what it did. */
typedef struct {
    int32_t latch, value;
} Need;

/*
 * `origin` is its place in the block as it was given, or NONE for a clear or a copy. It may take
 * any of `forms` forms from `first_form`. Its own values are numbered from `own`. `doubted` has a
 * bit for each effect in which the verifier would not let its words meet the older ones.
 */
typedef struct {
    int32_t origin, first_form, forms, form, result, own, first_need, needs, doubted;
    int32_t at[ROLES], need[ROLES];
} Instruction;

/* The XOR of some of the values that have samples. */
typedef struct {
    int32_t count, summands[MAX_SUMMANDS];
} Sum;

typedef struct {
    uint16_t held[LATCHES];
} State;

typedef struct {
    uint64_t words[2];
} LatchSet;

/* What one instruction costs where it stands. `leaks` counts each leaking instruction heavily, and
 * its further effects lightly, since one clear often mends them all. */
typedef struct {
    int32_t price, leaks;
    LatchSet touched;
} Cost;
enum { CYCLE = 1000, CHANGE = 8, FIRST_LEAK = 8, FURTHER_LEAK = 1 };

/* Two values that meet. `writer` is the position of the instruction that left the old one. */
typedef struct {
    int32_t without, position, writer, effect, latch, old, fresh, leaks;
} Meeting;

typedef struct {
    /* samples[rows[value][visit]] has the value in `groups` groups of `lanes` lanes. */
    const uint32_t *samples;
    const int32_t *rows;
    int groups, lanes, visits, recorded_visits;
    int sampled_values, values;
    Sum *sums;
    uint64_t keys[MAX_VALUES], *answers;
    uint32_t *scratch;
} Oracle;
enum { PUBLIC_ROW = -1, ABSENT_ROW = -2 };

typedef struct {
    const Event *events;
    const Form *forms;
    const Need *needs;
    const Instruction *original, *menu;
    const uint8_t *keeps_order; /* [origin][origin] */
    const uint8_t *is_usable;   /* whether a clear may take that value for a public one */
    int origins, menu_size, first_slot, slots;
    int overlap, interlock, load_use;
    Oracle oracle;

    /* The last `tail` instructions stay last. states[i] is the state before code[i]. */
    Instruction *code;
    State *states;
    Cost *costs;
    int length, room, tail;
    int64_t price, leaks;

    uint64_t random;
    Meeting *log;
    int logged, log_room, logged_position, logged_without;
    int16_t writers[LATCHES];
} Block;

/* oracle.c */
int open_oracle(Oracle *oracle);
void close_oracle(Oracle *oracle);
int leaks(Oracle *oracle, const int *values, int count, int action);
/* The value that is the XOR of two, or NONE if there is no room for it. */
int sum_of(Oracle *oracle, int a, int b);

/* evaluate.c */
int run_all(Block *block);
/* How the price and the leaks would change if `count` instructions took the place of those from
 * `start` up to `stop`. It returns 0 if the block would then compute something else. */
int try_edit(Block *block, int start, int stop, const Instruction *with, int count, Cost *change);
void make_edit(Block *block, int start, int stop, const Instruction *with, int count);
void log_meetings(Block *block);

/* operands.c */
int reads(const Block *block, const Instruction *in, int latch);
int writes(const Block *block, const Instruction *in, int latch);
int allows(const Form *form, int role, int latch);
int is_dead(const Block *block, int position, int latch);
int is_usable(const Block *block, int value);
int fits(const Block *block, const Instruction *in);
void swap_operands(Instruction *in);
int settle(const Block *block, Instruction *in, int may_swap);

/* insertion.c */
void insert_clears(Block *block, int start, int stop);
void drop_idle_clears(Block *block, int start, int stop);
int without_payment(const Block *block, int position, Instruction *with);
Instruction copy_of(const Block *block, const Instruction *in, int from);

/* moves.c: a random edit near `position`. */
enum { LONGEST_EDIT = 96 };
typedef struct {
    int start, stop, count;
    Instruction with[LONGEST_EDIT + 1];
} Edit;
int propose(Block *block, int position, int may_regroup, Edit *edit);
uint32_t below(Block *block, uint32_t bound);

/* anneal.c. Temperatures and the price of a leak are in thousandths of a cycle. */
typedef struct {
    int32_t width, moves, hottest, coldest, first_leak_price, last_leak_price;
    int32_t may_regroup, focus;
} Schedule;
/* A window lies about each leak, or also about each clear, or about each change. */
enum { ON_LEAKS, ON_CLEARS, ON_CHANGES };
int anneal(Block *block, const Schedule *schedule);

static inline int is_inserted(const Instruction *in)
{
    return in->origin == NONE;
}

static inline int is_paid(const Block *block, const Instruction *in)
{
    return is_inserted(in) || block->forms[in->form].traits & IS_PAID;
}

#endif
