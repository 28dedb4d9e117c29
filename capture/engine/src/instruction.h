/*
 * A decoded instruction, as a decoder in core/ hands it over. Python reads these names and numbers
 * from the module, so they are defined only here.
 */
#ifndef INSTRUCTION_H
#define INSTRUCTION_H

#include <stdint.h>

/* clang-format off */
#define KINDS(X)                                                                                   \
    X(DATA)            /* rd = rn (operation) the immediate, or rm shifted by amount or by ra */   \
    X(MOVE_TOP)        /* MOVT */                                                                  \
    X(MOVE_PAIR)       /* rd = rn and ra = rm */                                                   \
    X(EXTRACT)         /* rd = width bits of rm rotated by amount, plus rn; or those bits of rn */ \
    X(INSERT)          /* width bits of rn go into rd, from bit amount */                          \
    X(REVERSE)         /* rd = rm's bytes reversed, then shifted */                                \
    X(MULTIPLY)        /* rd = ra + rn * rm, or minus */                                           \
    X(SCALAR)          /* see scalar.c */                                                          \
    X(LOAD)            /* rd, and ra if DUAL, from rn plus the immediate or rm << amount */        \
    X(STORE)           /* likewise; if EXCLUSIVE, ra takes the status */                           \
    X(LOAD_MULTIPLE)   /* the immediate is the register list, whose bit 0 is register amount */    \
    X(STORE_MULTIPLE)                                                                              \
    X(BRANCH)          /* to the immediate, if condition holds */                                  \
    X(BRANCH_REGISTER) /* to rm */                                                                 \
    X(BRANCH_ZERO)     /* to the immediate if rn is zero, or with NEGATE if it is not */           \
    X(BRANCH_COMPARE)  /* to the immediate if rn and rm meet the condition in amount */            \
    X(JUMP)            /* to rm plus the immediate, leaving the next address in rd */              \
    X(BRANCH_TABLE)                                                                                \
    X(IF_THEN)                                                                                     \
    X(READ_STATUS)                                                                                 \
    X(WRITE_STATUS)    /* the immediate holds STATUS_NZCVQ, STATUS_GE or both */                     \
    X(CLEAR_EXCLUSIVE)                                                                             \
    X(NOTHING)

#define OPERATIONS(X)                                                                              \
    X(AND) X(BIC) X(ORR) X(ORN) X(EOR) X(MOV) X(MVN) X(ADD) X(ADC) X(SUB) X(SBC) X(RSB)            \
    X(MUL_LONG) X(MLA_LONG) X(UMAAL) X(MUL_HALVES) X(MUL_WORD_HALF) X(MUL_DUAL) X(MUL_TOP)         \
    X(SUM_DIFFERENCES) X(DIVIDE) X(CLZ) X(RBIT) X(SEL) X(PARALLEL) X(SATURATING_ADD) X(SATURATE)   \
    X(SATURATE16) X(PACK) X(EXTEND16) X(LESS) X(MUL_HIGH) X(QUOTIENT) X(REMAINDER)

#define SHIFTS(X) X(NONE) X(LSL) X(LSR) X(ASR) X(ROR) X(RRX)

#define TRAITS(X)                                                                                  \
    X(SETS_FLAGS)                                                                                  \
    X(SETS_FLAGS_OUTSIDE_IT)                                                                       \
    X(IMMEDIATE_CARRY) /* a rotated immediate: its top bit is the shifter's carry */               \
    X(SIGNED)                                                                                      \
    X(NEGATE)          /* subtract instead of add, count down, or invert the test */               \
    X(POST_INDEX)                                                                                  \
    X(WRITEBACK)                                                                                   \
    X(DUAL)            /* two registers are transferred or written */                              \
    X(EXCLUSIVE)                                                                                   \
    X(LINK)                                                                                        \
    X(BRANCHES)        /* it may write the program counter */                                      \
    X(VARIABLE_TIME)   /* its cycles depend on rn and rm */                                        \
    X(ALIGNED)         /* the processor has no unaligned access */

#define FIELDS(X)                                                                                  \
    X(kind) X(operation) X(size) X(traits) X(condition) X(rd) X(rn) X(rm) X(ra) X(immediate)       \
    X(shift) X(amount) X(width) X(latch_a) X(latch_b) X(word_a) X(word_b) X(cycles) X(marks)       \
    X(read_1) X(read_2) X(read_3)
/* clang-format on */

#define AS_KIND(name) KIND_##name,
#define AS_OPERATION(name) OP_##name,
#define AS_SHIFT(name) SHIFT_##name,
#define AS_TRAIT_NUMBER(name) TRAIT_NUMBER_##name,
#define AS_TRAIT(name) name = 1 << TRAIT_NUMBER_##name,
#define AS_FIELD(name) uint32_t name;
enum { KINDS(AS_KIND) };
enum { OPERATIONS(AS_OPERATION) };
enum { SHIFTS(AS_SHIFT) };
enum { TRAITS(AS_TRAIT_NUMBER) };
enum { TRAITS(AS_TRAIT) };

/* Register numbers go on past 15: an absent operand reads as zero, and KEEP leaves a latch alone.
 * RISC-V's further registers follow, or on Arm those of the FPU. */
enum { SP = 13, LR = 14, PC = 15, ABSENT = 16, KEEP = 17, REGISTER_SLOTS = 50 };
/* What word_a and word_b may be, besides KEEP: a transfer's register or its memory, as they were.
 */
enum { OLD_REGISTER, OLD_MEMORY };
/* Arm's condition codes. Each odd one is the opposite of the even one before it. */
enum { IF_EQ = 0, IF_HS = 2, IF_LO = 3, IF_HI = 8, IF_GT = 12, ALWAYS = 14 };
/* The parts of the APSR that WRITE_STATUS can set. */
enum { STATUS_GE = 1, STATUS_NZCVQ = 2 };
/* What a PARALLEL operation does with each result, as its amount says. */
enum { PARALLEL_WRAPS, PARALLEL_SATURATES, PARALLEL_HALVES };
/* The marks whose meaning the engine knows. The others only open and close windows. */
enum {
    MARK_ROUND = 1,
    MARK_PUBLIC = 64,
    MARK_FUNCTION = 128,
    MARK_SETUP = 256,
    MARK_SETUP_END = 512
};

typedef struct {
    FIELDS(AS_FIELD)
} Instruction;

#endif
