/*
 * The lock-step engine: one Thumb or RV32 instruction stream applied to many traces, its lanes, at
 * once.
 *
 * A Word is either the same in every lane, like an address or a loop counter, or points to a
 * shared, immutable Vector. So moves, loads, stores and latches copy a pointer, public arithmetic
 * is scalar, and only arithmetic on secrets and the leakage itself loop over lanes.
 *
 * Lanes that branch apart become separate Groups, which take turns, and join again where they meet
 * (groups.c). A lane's trace never depends on what the other lanes hold.
 */
#ifndef MACHINE_H
#define MACHINE_H

#include <setjmp.h>

#include "instruction.h"
#include "kernels.h"
#include "tracking.h"
#include "wiring.h"

/* One 32-bit value for each lane. A doubtful one may have no holder left, and sweep() finds out. */
typedef struct Vector {
    uint32_t lane[MAX_LANES];
    struct Vector *next; /* in the list of free or of doubtful vectors */
    uint64_t released;   /* the instruction during which a holder last let go */
    uint32_t holders, doubtful;
    Taint taint;      /* all zero unless secrets are being tracked */
    char padding[20]; /* to a whole number of cache lines */
} Vector;

typedef struct {
    Vector *vector; /* NULL if every lane holds `value` */
    uint32_t value;
    uint32_t writer; /* the address of the instruction that put it where it is */
} Word;

enum { FLAG_N, FLAG_Z, FLAG_C, FLAG_V, FLAG_COUNT };
/* A flag is kept as up to this many words: see flags.c. */
enum { WORDS_PER_FLAG = 3 };

/* A group's words: the registers, then these. */
enum {
    SLOT_LATCHES = REGISTER_SLOTS,
    SLOT_OPERANDS = SLOT_LATCHES + MAX_LATCHES, /* A and B, for the effects that combine them */
    SLOT_STALE = SLOT_OPERANDS + 2,             /* the old value of register `stale` */
    SLOT_FLAGS,
    SLOT_Q = SLOT_FLAGS + WORDS_PER_FLAG * FLAG_COUNT,
    SLOT_GE,
    SLOT_MONITOR, /* 1 between an exclusive load and its store */
    SLOT_TARGET,  /* the next instruction's address, with the Thumb bit even on RISC-V */
    SLOT_MEMBERS, /* all ones in the group's lanes */
    SLOT_COUNT
};

/* Some lanes that have taken the same path so far, and their processor's state. */
typedef struct {
    Word slot[SLOT_COUNT];
    uint8_t flag_rule[FLAG_COUNT];
    uint8_t member[MAX_LANES];
    int size, first; /* how many lanes belong, and the lowest */
    uint32_t address, if_then;
    uint64_t computed, loaded;  /* registers that the last instruction set, as bit masks */
    uint32_t arriving, arrival; /* the register that it loaded, and the wait for that */
    int overlaps;               /* the last instruction was a single transfer without writeback */
    int has_branched; /* the last instruction was a taken branch, if that can stall this one */
    /* The register that the last instruction wrote, which the decoder has not yet seen change, and
     * the one that was stored last. Each is ABSENT unless an effect needs it. */
    uint32_t stale, last_stored;
    int recording;
    int in_setup;            /* from MARK_SETUP to MARK_SETUP_END, where no window opens */
    uint32_t cursor, rounds; /* the cycles recorded, and the round marks passed */
    int has_lags;            /* whether some lanes have recorded more: see Machine.lag */
    int depth;               /* calls less returns, counted while other groups wait */
    uint32_t position;       /* while it waits, the target that it goes on from, or 0 */
    /* While a call of a function with MARK_FUNCTION is recorded: its return address and stack. */
    uint32_t returns_to, entry_stack;
    uint32_t accesses; /* to peripherals, in a replay */
    uint64_t steps;
} Group;

/* clang-format off */
#define FAULTS(X)                                                                                  \
    X(NONE) X(HOST) X(NO_MEMORY) X(ENDLESS) X(BAD_JUMP) X(BAD_READ) X(BAD_WRITE) X(GUARD_READ)     \
    X(GUARD_WRITE) X(UNALIGNED) X(STACK_OVERFLOW) X(TOO_MANY_CHECKS)
/* clang-format on */
#define AS_FAULT(name) FAULT_##name,
enum { FAULTS(AS_FAULT) };

/* Ways in which an instruction in the window was seen to treat lanes differently. Only a tracked
 * run notes the last two: the condition of a slow instruction, and a factor of a long product. */
enum {
    SEEN_BRANCH = 1,
    SEEN_DURATION = 2,
    SEEN_ADDRESS = 4,
    SEEN_CONDITION = 8,
    SEEN_LONG_PRODUCT = 16
};

typedef struct {
    Instruction instruction;
    uint32_t seen;
} Decoded;

/* For each sample of the followed lane: the address, the round marks passed, whether the cycle
 * leaks anything, and who wrote the older word of each of the first effects. */
enum { PATH_ADDRESS, PATH_ROUNDS, PATH_LEAKS, PATH_WRITERS };

/*
 * Recording address by address. Each halfword of flash has a place, and place p owns the entries of
 * `samples` from starts[p] up to starts[p + 1]. In each lane, the cycles that leak at a place are
 * added to those samples in turn, and then to the first again.
 */
typedef struct {
    const uint32_t *places, *starts, *samples;
    uint32_t *visits; /* [place][lane]: which of the place's samples comes next */
    int16_t *sums;    /* [sample][effect][lane] */
} ByAddress;

/*
 * A look at the words behind some samples. `words` is indexed [slot][effect][lane], and gets the
 * bits that flip. `published` is indexed [row][lane]: its first row counts the results that each
 * lane declares public, and the others get them. The first of those results are replaced by the
 * words in `held`.
 */
typedef struct {
    const int32_t *slots; /* for each sample, or -1 */
    uint32_t *words, *published;
    const uint32_t *held;
    uint32_t room, held_count, counts[MAX_LANES];
} Probe;

/*
 * The endless stream of random words: SplitMix64, with a state for each lane. `registers` are the
 * addresses of a chip's generator, or 0.
 */
enum { RANDOM_PORT, RANDOM_DATA, RANDOM_STATUS, RANDOM_CONTROL, RANDOM_REGISTERS };
typedef struct {
    uint32_t registers[RANDOM_REGISTERS];
    uint64_t state[MAX_LANES];
    uint32_t drawn[MAX_LANES]; /* in this call */
    int is_off;                /* every word is zero */
} Stream;

/*
 * What one call records. Samples are indexed [cycle][lane], or [cycle][effect][lane]. The sums must
 * start as zeros. They have each effect at its lag, and `effects` has it in its instruction's
 * cycle.
 */
typedef struct {
    uint32_t opening_marks, closing_marks, first_round, last_round;
    Wiring wiring;
    uint32_t capacity; /* in cycles */
    int16_t *sums;
    uint8_t *effects;
    Tally *tallies; /* in place of `effects`: [cycle][effect][cell], added to */
    Cells cells;
    ByAddress by_address; /* if its sums are not NULL. `capacity` then counts its samples */
    Probe probe;
    uint32_t *path, path_width;
    int followed;
    int32_t *lengths;
    /* If not NULL: [lane][REGISTER_SLOTS] at the end, with the APSR in place of the PC. */
    uint32_t *registers;
} Recording;

/*
 * A trigger pulse that the board model has already run. Each lane's accesses to peripherals get, in
 * turn, the values that the board's did. The lane ends with its last, which lowered the trigger.
 */
typedef struct {
    const uint32_t *values; /* [access][lane], or NULL if this is no replay */
    const uint32_t *counts; /* [lane] */
} Replay;

/* The stalls, as core/isa/timing.py explains them. */
typedef struct {
    uint32_t taken_branch, register_branch, loaded_branch, unaligned_target, overlap, interlock,
        load_use, first_load, literal, is_pipelined;
} Timing;

enum { TRIGGER_REGISTERS = 3 };

typedef struct Machine {
    const Kernels *kernels;
    int lanes;

    uint32_t flash_start, flash_size, ram_start, ram_size, stack_limit;
    uint32_t first_peripheral, last_peripheral;
    /* Outside a replay these are the only peripherals, and can only be written. */
    uint32_t trigger[TRIGGER_REGISTERS];
    uint8_t *flash, *guard; /* guard is non-zero for each byte of RAM that is out of bounds */
    uint32_t *initial_ram;
    Word *ram;
    Decoded **decoded; /* for each halfword of flash */
    Timing timing;
    uint64_t step_limit;

    /* Calls back to the host. Each returns 0 on failure. */
    int (*decode)(struct Machine *, uint32_t address, Instruction *);
    int (*poll)(struct Machine *);

    Vector *free, *doubtful;
    void *chunks;
    uint64_t clock; /* instructions begun, in any group */

    Group group, waiting[MAX_LANES];
    int waiting_count;
    uint16_t
        order[MAX_LANES]; /* indexes of `waiting`: the next to run comes last, then unused ones */
    uint32_t lag[MAX_LANES]; /* the cycles that each lane has recorded beyond its group's cursor */
    Stream stream;
    Decoded *current;

    /* An instruction in an IT block is applied where `predicate` is all ones. */
    int predicated;
    Word predicate;

    Recording recording;
    Replay replay;
    Tracker *tracker;
    int is_sampling; /* whether this cycle gives a sample */
    Distance terms[MAX_TERMS];
    int has_leaked; /* in this cycle */
    int term_count, constants[MAX_EFFECTS];
    uint32_t writers[MAX_EFFECTS];

    jmp_buf escape;
    int fault;
    uint32_t fault_address;
} Machine;

/* machine.c. Those that return an int return the fault, after which only a reset makes sense. */
_Noreturn void fail(Machine *m, int fault, uint32_t address);
void note(Machine *m, uint32_t seen);
void machine_reset(Machine *m);
int machine_run(Machine *m, const uint32_t *start, int for_each_lane, uint32_t stop);

/* groups.c */
uint32_t agree(Machine *m, Word word, uint32_t seen);
int take_turns(Machine *m, uint32_t target);
void count_depth(Machine *m, const Instruction *in);
void resume(Machine *m);

/* stream.c */
int is_random_register(const Machine *m, uint32_t address);
Word read_random_register(Machine *m, uint32_t address);

/* by_address.c */
void add_by_address(Machine *m, const uint8_t *counts);
void probe_distance(Machine *m, int effect, Word old, Word new_word);
Word probe_published(Machine *m, Word word);

/* words.c */
Vector *new_vector(Machine *m);
void sweep(Machine *m);
void free_all_vectors(Machine *m);
Word apply_to_lanes(Machine *m, LaneOperation operation, Word a, Word b);
Word blend(Machine *m, Word mask, Word chosen, Word other);
Word collapse_if_uniform(const Machine *m, Word word);

/* flags.c */
void set_flag(Machine *m, int flag, Word source, unsigned position);
void set_zero_and_negative(Machine *m, Word result);
void set_carry_and_overflow(Machine *m, Word a, Word b, Word result, int subtracted);
Word get_flag(Machine *m, int flag);
Word holds(Machine *m, uint32_t condition);
Word get_status(Machine *m);
void emit_flags(Machine *m);
void set_status(Machine *m, Word status, uint32_t parts);

/* leakage.c */
void reach_effects(Machine *m, int signal, Word replaced, Word word);
void drive_operands(Machine *m, const Word *a, const Word *b);
void read_ports(Machine *m, const Instruction *in);

/* samples.c */
void add_distance(Machine *m, int effect, Word old, Word new_word);
void update_sampling(Machine *m);
void end_cycle(Machine *m);
void pad_samples(Machine *m);

/* memory.c */
Word load(Machine *m, Word address, uint32_t width, uint32_t alignment);
Word store(Machine *m, Word address, uint32_t width, uint32_t alignment, Word data);

/* host.c */
int machine_write(Machine *m, uint32_t address, const uint8_t *rows, size_t count);
int machine_expand(Machine *m, uint32_t address, size_t count, const uint8_t *seeds);
void machine_read(const Machine *m, uint32_t address, uint8_t *rows, size_t count);

/* stalls.c */
void stall_before(Machine *m, const Instruction *in);
uint32_t cycles_of_taken_branch(const Machine *m, const Instruction *in);

/* execute.c */
void execute(Machine *m, const Instruction *in, int in_it_block, uint32_t extra_cycles);
Word compare(Machine *m, const Instruction *in);
void skip_branch(Machine *m, const Instruction *in);

/* tracking.c */
int start_tracking(Machine *m, const uint32_t *sources, uint32_t term_limit);
void stop_tracking(Machine *m);
Word track_operation(Machine *m, LaneOperation operation, Word a, Word b, Vector *result);
Word track_function(Machine *m, uint32_t kind, const Word *operands, int count, uint32_t bits,
                    Vector *result);
void track_scatter(Machine *m, Vector *written, Taint old, uint32_t bits, Word address, Word data);
Word track_register(Machine *m, Word word);
Word track_random(Machine *m, Vector *words);
Word declassify(Machine *m, Word word);
void track_check(Machine *m, Word word, uint32_t seen);
uint32_t track_decision(Machine *m, Word word, uint32_t seen);
Word track_address(Machine *m, Word address);
void track_access(Machine *m, uint32_t address, uint32_t width, int write);
void track_end_of_call(Machine *m);
void track_step(Machine *m, const Instruction *in, uint32_t target, int taken);

/* scalar.c */
typedef struct {
    uint32_t low, high, ge, q;
} ScalarState;
void scalar_operation(const Instruction *in, uint32_t n, uint32_t m, ScalarState *state);
uint32_t variable_cycles(const Instruction *in, uint32_t n, uint32_t m);

#define EACH_LANE(m, i) for (int i = 0; i < (m)->lanes; i++)

/* The lanes that belong to the running group and pass the instruction's condition. */
#define EACH_LIVE_LANE(m, i)                                                                       \
    for (int i = (m)->group.first; i < (m)->lanes; i++)                                            \
        if ((m)->group.member[i] && (!(m)->predicated || in_lane((m)->predicate, i)))

static inline int is_writable(uint32_t number)
{
    return number < PC || number > KEEP;
}

/* A word that is the same in every lane. */
static inline Word uniform(uint32_t value)
{
    return (Word){NULL, value, 0};
}

static inline Word varying(Vector *vector)
{
    return (Word){vector, 0, 0};
}

static inline uint32_t in_lane(Word word, int lane)
{
    return word.vector ? word.vector->lane[lane] : word.value;
}

/* A vector that loses its last holder lives on until sweep(), at the end of the instruction. */
static inline void put(Machine *m, Word *place, Word word)
{
    Vector *old = place->vector;
    if (word.vector)
        word.vector->holders++;
    place->vector = word.vector;
    place->value = word.value;
    place->writer = m->group.address;
    if (old) {
        old->released = m->clock;
        if (--old->holders == 0 && !old->doubtful) {
            old->doubtful = 1;
            old->next = m->doubtful;
            m->doubtful = old;
        }
    }
}

/* An operation in every lane, which is done only once if both operands are uniform. */
ALWAYS_INLINE Word apply(Machine *m, LaneOperation operation, Word left, Word right)
{
    if (left.vector || right.vector)
        return apply_to_lanes(m, operation, left, right);
    uint32_t a = left.value, b = right.value;
    switch (operation) {
#define AS_CASE(name, expression)                                                                  \
    case LANE_##name:                                                                              \
        return uniform(expression);
        LANE_OPERATIONS(AS_CASE)
    default:
        return left;
    }
}

ALWAYS_INLINE Word apply_constant(Machine *m, LaneOperation operation, Word a, uint32_t b)
{
    return apply(m, operation, a, uniform(b));
}

/* The new word where the instruction applies, and the old one where its condition failed. */
static inline Word gated(Machine *m, Word new_word, Word old)
{
    return m->predicated ? blend(m, m->predicate, new_word, old) : new_word;
}

static inline uint64_t bit(uint32_t number)
{
    return (uint64_t)1 << number;
}

static inline int is_transfer(const Instruction *in)
{
    return in->kind >= KIND_LOAD && in->kind <= KIND_STORE_MULTIPLE;
}

/* The registers from which a transfer makes its address, as a bit mask. */
static inline uint64_t addressing(const Instruction *in)
{
    return (bit(in->rn) | bit(in->rm)) & ~bit(ABSENT);
}

static inline void idle(Machine *m, uint32_t cycles)
{
    while (cycles--)
        end_cycle(m);
}

/* Gives a word to the effects that count or latch that signal. It takes the place of `replaced`. */
static inline void emit_over(Machine *m, int signal, Word replaced, Word word)
{
    if (m->recording.wiring.reached[signal])
        reach_effects(m, signal, replaced, word);
}

static inline void emit(Machine *m, int signal, Word word)
{
    emit_over(m, signal, uniform(0), word);
}

static inline int is_wired(const Machine *m, int signal)
{
    return m->recording.wiring.reached[signal] != 0;
}

#endif
