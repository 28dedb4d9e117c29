/*
 * The scheduler's beam search, for one stage. ../schedule.py says what it does.
 *
 * A step is one instruction of the stage, on temporaries. A location is a register or a stack slot.
 * A value is the number by which the hazards know a word. What an instruction leaks comes as a list
 * of events, so this code knows no leakage model.
 *
 * ../tables.py fills in the structs that hold only fixed-width integers, and has the same fields.
 */
#ifndef SCHEDULE_H
#define SCHEDULE_H

#include <stddef.h>
#include <stdint.h>

enum { NONE = -1 };
/* Values. What an earlier stage left is UNKNOWN or below. */
enum { PUBLIC = -1, UNKNOWN = -2 };
/* In place of a register: any may be meant, since an earlier stage decided it. */
enum { ANY_REGISTER = -2 };
enum { RESULT, FIRST, SECOND, MOVED, ROLES };
/* The latches begin with A and B under each set of operand rules. Those of the effects follow. */
enum { MOST_RULES = 4, RESULT_LATCH = 2 * MOST_RULES, SHIFTER_LATCH, CARRY_LATCH, LATCHES = 32 };

/* Where an event takes its word from. FROM_READ is followed by one source for each role. */
typedef enum {
    KEEP,
    FROM_PUBLIC,
    FROM_FIRST,
    FROM_SECOND,
    FROM_OLD,
    FROM_NEW,
    FROM_SHIFTED,
    FROM_CARRY,
    FROM_READ,
    SOURCES = FROM_READ + ROLES
} Source;
enum { SHOWS = 1, HOLDS = 2, IF_WRITTEN = 4, SETS_ZERO_FLAG = 8 };
/* What must be overwritten to cure a leak. Any clear reaches the data path. */
enum {
    DATA_PATH = 1,
    LOAD_BUS = 2,
    STORE_BUS = 4,
    READ_PORTS = 8,
    WRITE_PORT = 16,
    STORE_STATE = 32,
    MOVE_STATE = 64,
};

/* A word meets that in a latch, or with no latch the one that it replaces. */
typedef struct {
    int32_t source, latch, action, cures;
} Event;

typedef struct {
    int32_t size, first_event, events, ports[MOST_RULES][2];
} Encoding;

enum {
    LOADS = 1,
    STORES = 2,
    COMMUTES = 4,
    SPILLS = 8,
    IS_BINARY = 16,
    IS_AND_NOT = 32,
    ROTATES = 64,
    ADVANCES = 128,
    RELOADS = 256,
    USES_SHIFTER = 512,
    IS_SLOW_LOAD = 1024,
};

/* The short encoding needs the result to be the operand `tied`, and the roles in `low` to be low.
 */
typedef struct {
    int32_t traits, has_short, tied, low;
    Encoding encodings[2]; /* the short one, then the wide one */
} Form;

/*
 * Bit i of `needs` stands for the step 64 - i before this one. Its run is the unbroken stretch of
 * loads and stores that it lies in. `number` is a rotation, or the words that a pointer advances.
 */
typedef struct {
    uint64_t needs;
    int32_t form, temps[ROLES], target, overwritten, shifted, carry, number;
    int32_t run_start, run_stop, is_quick, unused;
} Step;

/* Bit 63 of `users` stands for the step `last_user`. */
typedef struct {
    uint64_t users;
    int32_t last_user, value, is_in_slot, exit_register;
} Temp;

/* What a placed instruction is to its step. Each but the first two has a form of its own. */
typedef enum {
    ITSELF,
    WIPE_WORD,
    CLEAR,
    REWRITE,
    DUMMY_LOAD,
    DUMMY_STORE,
    EXIT_MOVE,
    CLEAR_SHIFTER,
    WIPE_REGISTER,
    COPY,
    COMPLEMENT,
    AND,
    SMALL_NUMBER,
    LARGE_NUMBER,
    ADVANCE_BY_REGISTER,
    HIGH_MOVE,
    PARTS
} Part;

/* `temp` is what it writes. `number` is what it puts in the public register. */
typedef struct {
    int32_t part, step, at[ROLES], is_wide, temp, number;
} Placed;

typedef struct {
    int64_t slot_base, low_registers, low_slots, high_registers;
    int64_t overlap, interlock, load_use, transfer_stall;
    int64_t is_two_address, prefers_second, has_two_widths;
    int64_t rules, crosses_ports, has_store_state, is_hardened, is_clean;
    int64_t public_register, first_spill_slot, most_locations, beam, window;
    int64_t part_forms[PARTS];
} Machine;

/*
 * A partial schedule, and the processor at its end. Bit i of `done` stands for the step base + i,
 * where the base lies HALF_MASK before the number of steps that are done.
 */
enum { HALF_MASK = 32 };
typedef struct {
    int64_t cost;
    uint64_t done;
    int32_t in_registers, runs_left, emitted;
    /* The last instruction's traits and destination, and what that held before. */
    int32_t last_traits, last_result, stale_register, stale_value;
    int32_t last_stored, scratch, latches[LATCHES];
    int32_t locations, holds[]; /* a temporary, or a value below 0 */
} State;
/* A cost is cycles times this, plus bytes. */
enum { CYCLE = 1 << 24 };

/* Whether the XOR of up to four values is harmless, or whether two may follow each other in Z. */
typedef enum { IS_HARMLESS, HIDES_FROM_ZERO_FLAG } Question;
enum { MOST_VALUES = 4 };
typedef struct {
    int32_t values[MOST_VALUES], question, answer;
} Answer;
typedef struct {
    int (*ask)(void *asked, Question question, const int32_t *values, int count); /* -1 fails */
    void *asked;
    Answer *answers;
    size_t room, used;
    int has_failed;
} Oracle;

typedef struct {
    Machine machine;
    const Event *events;
    const Form *forms;
    const Step *steps;
    const Temp *temps;
    const int32_t *registers, *entries, *exits; /* the last two by location */
    int step_count, register_count, base;
    Oracle oracle;
    State *trials[3]; /* for each depth at which something is tried out */
    /* While the best schedule is replayed, its instructions. */
    Placed *log;
    int log_room;
} Search;

/* oracle.c */
int are_harmless(Oracle *oracle, const int32_t *values, int count);
int may_meet(Oracle *oracle, int32_t old, int32_t fresh);
int hide_from_zero_flag(Oracle *oracle, int32_t old, int32_t fresh);

/* effects.c. `in_memory` is what a store to a buffer overwrites. */
const Form *form_of(const Search *search, const Placed *placed);
int32_t value_at(const Search *search, const State *state, int location);
int32_t value_of(const Search *search, int temp);
/* The cures that it would need. */
int leaks_of(Search *search, const State *state, const Placed *placed, int32_t in_memory);
void append(Search *search, State *state, const Placed *placed, int32_t in_memory);

/* clearing.c and two_address.c append an instruction, after whatever must come before it. */
void issue_alone(Search *search, State *state, Placed placed, int32_t in_memory);
void issue_extra(Search *search, State *state, Placed placed, int32_t in_memory);
void issue_in_two_addresses(Search *search, State *state, Placed placed, int32_t in_memory);
void clear_in_two_addresses(Search *search, State *state, const Placed *placed, int cures);
Placed extra(Part part, int result, int first, int second, int moved);
Placed word_wipe(const Search *search, const Placed *store);
int reads(const Placed *placed, int location);

/* placing.c. A choice is a set of these bits. */
enum { SWAPS_OPERANDS = 1, OTHER_DESTINATION = 2, CHOICES = 4 };
int is_needed(const Search *search, int temp, uint64_t done);
/* Returns 0 if the step has no such choice. The state's `done` must hold the step already. */
int place(Search *search, State *state, int step, int choice);
void finish(Search *search, State *state);
size_t state_bytes(int locations);
void copy_state(State *to, const State *from);

/* beam.c. It returns the number of instructions in the log, or NONE if something failed. */
int run_search(Search *search);

#endif
